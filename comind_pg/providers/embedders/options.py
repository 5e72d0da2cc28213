"""The options that change an embedder's vectors, and so its name."""

from typing import Literal, get_args
from urllib.parse import urlencode

from comind_pg.errors import ConfigurationError

Pooling = Literal["mean", "cls"]


def check_pooling(pooling: str) -> None:
    if pooling not in get_args(Pooling):
        raise ConfigurationError(f"pooling must be 'mean' or 'cls', not {pooling!r}")


def named(model: str, **options: object) -> str:
    """An option that is None is left out."""
    chosen = urlencode({option: value for option, value in options.items() if value is not None})
    return f"{model}?{chosen}" if chosen else model
