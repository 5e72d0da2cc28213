"""A loopback proxy before the scratch server, on which one connection can go silent."""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from psycopg.conninfo import conninfo_to_dict, make_conninfo

_HOST = "127.0.0.1"
_CHUNK_BYTES = 65_536


class Proxy:
    """A request for which `goes_silent` is true still reaches the server. After it, nothing passes either way."""

    def __init__(self, url: str, goes_silent: Callable[[bytes], bool]) -> None:
        self._server_port = int(conninfo_to_dict(url)["port"] or 0)
        self._goes_silent = goes_silent
        self._listener = socket.create_server((_HOST, 0))
        # In the clear, so that requests can be told apart.
        self.url = make_conninfo(url, port=self._listener.getsockname()[1], sslmode="disable", gssencmode="disable")
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            client, _ = self._listener.accept()
            threading.Thread(target=self._forward, args=[client], daemon=True).start()

    def _forward(self, client: socket.socket) -> None:
        # An outage reaches the client as a closed connection.
        with client, suppress(OSError), socket.create_connection((_HOST, self._server_port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                [sender, *_], _, _ = select.select([client, server], [], [])
                if not (data := sender.recv(_CHUNK_BYTES)):
                    return
                if sender is server:
                    client.sendall(data)
                    continue
                server.sendall(data)
                if self._goes_silent(data):
                    break
            while client.recv(_CHUNK_BYTES):
                pass
