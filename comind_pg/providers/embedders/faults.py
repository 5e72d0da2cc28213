"""Failures of an embedding server that the client can do something about."""

from collections.abc import Callable
from contextlib import suppress

from comind_pg.errors import EmbedderUnavailableError, EmbeddingError

Vector = list[float]

# Pieces shorter than this say too little of their passage to stand for it.
_SHORTEST_PIECE_BYTES = 60
_MOST_HALVINGS = 4


class RateLimitedError(EmbedderUnavailableError):
    """The server is up, and asks for a pause. `seconds` is None if it does not say how long."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class SuspectInputError(EmbeddingError):
    """An answer that one text of a batch may have caused. Unless a harmless text passes, it is a lasting fault."""


class SuspectOutageError(SuspectInputError, EmbedderUnavailableError):
    """The same for HTTP 500, which some servers give for a text that is too long. Otherwise it is an outage."""


class PassagesRejectedError(EmbeddingError):
    """The server works, but not for some of the passages. `vectors` has None in their places."""

    def __init__(self, message: str, vectors: list[Vector | None]) -> None:
        super().__init__(message)
        self.vectors = vectors


def isolated(texts: list[str], embed: Callable[[list[str]], list[Vector]]) -> list[Vector | None]:
    """Embed what the server takes of a batch, by halving the batch, and then the text at fault."""
    with suppress(SuspectInputError):
        return list(embed(texts))
    if len(texts) == 1:
        return [_from_pieces(texts[0], embed)]
    middle = len(texts) // 2
    return isolated(texts[:middle], embed) + isolated(texts[middle:], embed)


def _from_pieces(text: str, embed: Callable[[list[str]], list[Vector]]) -> Vector | None:
    """The mean of its pieces' directions, by their length. None unless they make up at least a third of it."""
    import numpy as np

    pieces = _accepted_pieces(text, embed, _MOST_HALVINGS)
    lengths = [length for length, _ in pieces]
    if not pieces or sum(lengths) < len(text) / 3:
        return None
    if len({len(vector) for _, vector in pieces}) > 1:
        raise EmbeddingError("the embedder gave vectors of different sizes")
    directions = [np.array(vector) / (np.linalg.norm(vector) or 1) for _, vector in pieces]
    mean: Vector = np.average(directions, axis=0, weights=lengths).tolist()
    return mean


def _accepted_pieces(text: str, embed: Callable[[list[str]], list[Vector]], halvings: int) -> list[tuple[int, Vector]]:
    if not halvings or len(text.encode()) < 2 * _SHORTEST_PIECE_BYTES:
        return []
    middle = len(text) // 2
    space = text.find(" ", middle, middle + 20)
    cut = space if space > 0 else middle
    pieces = []
    for piece in (text[:cut], text[cut:]):
        try:
            pieces.append((len(piece), embed([piece])[0]))
        except SuspectInputError:
            pieces += _accepted_pieces(piece, embed, halvings - 1)
    return pieces
