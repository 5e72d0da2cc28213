"""Streamed replies for a stand-in, and a listener that records them."""

import json
import socket
import threading
from contextlib import contextmanager

from tests.support.stand_in import Reply


class Heard:
    """Keeps the pieces of each request, and raises `error` at the first that has text."""

    def __init__(self, error=None):
        self.requests = []
        self._error = error

    def begin(self):
        self.requests.append([])

    def hear(self, text):
        self.requests[-1].append(text)
        if text and self._error:
            raise self._error

    @property
    def texts(self):
        return [piece for piece in self.requests[-1] if piece]


def events(*items, **headers):
    """Server-sent events. A text goes as it is, and an object with a "type" is named for it."""
    lines = []
    for item in items:
        name = f"event: {item['type']}\r\n" if isinstance(item, dict) and "type" in item else ""
        lines.append(f"{name}data: {item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)}\r\n\r\n")
    return Reply("".join(lines).encode(), headers={"Content-Type": "text/event-stream", **headers})


@contextmanager
def unfinished(reply):
    """Serves a reply's body once, but never ends it. Gives the URL, and an event that the client has hung up."""
    hung_up = threading.Event()

    def serve():
        connection, _ = server.accept()
        with connection:
            connection.recv(65536)
            head = f"HTTP/1.1 200 OK\r\nContent-Type: {reply.headers['Content-Type']}\r\nTransfer-Encoding: chunked"
            connection.sendall(f"{head}\r\n\r\n{len(reply.body):x}\r\n".encode() + reply.body + b"\r\n")
            try:
                while connection.recv(65536):
                    pass
            except ConnectionResetError:
                pass
            hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{server.getsockname()[1]}", hung_up
