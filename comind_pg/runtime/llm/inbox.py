"""Carries a reply's pieces from the thread that waits on the model to the plan that shows them."""

import threading
from concurrent.futures import Future


class AbandonedError(Exception):
    """Raised in a provider whose reply nobody waits for any more, so that it ends its request."""


class Inbox:
    """A `Listener`. Among its pieces, None stands for the start of a request."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pieces: list[str | None] = []
        self._is_closed = False
        self.news: Future[None] = Future()
        # The current request's reply so far.
        self.heard = ""

    def begin(self) -> None:
        self._put(None)

    def hear(self, text: str) -> None:
        self._put(text)

    def _put(self, piece: str | None) -> None:
        if self._is_closed:
            raise AbandonedError
        if piece != "":
            with self._lock:
                self._pieces.append(piece)
            self.wake()

    def wake(self) -> None:
        with self._lock:
            if not self.news.done():
                self.news.set_result(None)

    def take(self) -> list[str | None]:
        with self._lock:
            pieces, self._pieces, self.news = self._pieces, [], Future()
        for piece in pieces:
            self.heard = "" if piece is None else self.heard + piece
        return pieces

    def close(self) -> None:
        self._is_closed = True
