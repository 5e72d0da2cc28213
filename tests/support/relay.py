"""A relay on loopback between a client and the test's server, which can go silent and counts round trips."""

import socket
import threading
from contextlib import contextmanager, suppress

from psycopg.conninfo import conninfo_to_dict, make_conninfo


class Relay:
    def __init__(self, url, listener):
        self._place, self._listener = conninfo_to_dict(url), listener
        self.url = make_conninfo(url, host="127.0.0.1", port=listener.getsockname()[1], sslmode="disable")
        self.sent = []
        self.is_answering = threading.Event()
        self.is_answering.set()
        # Once the client sends these bytes, the server's answers are held back.
        self.silent_after = None

    def _to_server(self):
        host, port = self._place["host"], int(self._place["port"])
        if not host.startswith("/"):
            return socket.create_connection((host, port))
        server = socket.socket(socket.AF_UNIX)
        server.connect(f"{host}/.s.PGSQL.{port}")
        return server

    def serve(self):
        with suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], self._to_server()
                threading.Thread(target=self._requests, args=[client, server], daemon=True).start()
                threading.Thread(target=self._answers, args=[server, client], daemon=True).start()

    def _requests(self, client, server):
        with suppress(OSError):
            while data := client.recv(1 << 16):
                self.sent.append(data)
                if self.silent_after and self.silent_after in data:
                    self.silent_after = None
                    self.is_answering.clear()
                server.sendall(data)
            server.shutdown(socket.SHUT_WR)

    def _answers(self, server, client):
        with suppress(OSError), server, client:
            while data := server.recv(1 << 16):
                self.is_answering.wait()
                client.sendall(data)
            client.shutdown(socket.SHUT_RDWR)


@contextmanager
def relay_to(url):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        relay = Relay(url, listener)
        threading.Thread(target=relay.serve, daemon=True).start()
        try:
            yield relay
        finally:
            relay.is_answering.set()
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
