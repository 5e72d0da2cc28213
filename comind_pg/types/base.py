"""What every value is built on. The two errors that values raise are here, so that `errors` can import the values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError


class ComindError(Exception):
    """The base of all comind-pg errors."""


class ConfigurationError(ComindError):
    """A setting is missing, unknown or impossible."""


class Result(BaseModel):
    """A value read from the database. Columns that a newer schema adds are ignored."""

    model_config = ConfigDict(frozen=True, defer_build=True)


def describe(error: ValidationError, positions: Sequence[str] = ()) -> str:
    """One line that names each bad argument and its fault. `positions` names the positional ones."""
    return describe_problems(error.errors(include_input=False), positions)


def describe_problems(found: Iterable[Mapping[str, Any]], positions: Sequence[str] = ()) -> str:
    problems = []
    for problem in found:
        place = list(problem["loc"])
        if problem["type"] == "unexpected_positional_argument":
            problems.append("too many arguments are given without their names")
            continue
        if place and isinstance(place[0], int):
            place[0] = positions[place[0]]
        name = ".".join(map(str, place))
        if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            problems.append(f"{name!r} is unknown here")
        elif problem["type"].startswith("missing"):
            problems.append(f"{name} is missing")
        else:
            problems.append(f"{name}: {problem['msg'].removeprefix('Value error, ')}".removeprefix(": "))
    return "; ".join(problems)


class Configuration(BaseModel):
    """A part of the settings. It refuses a key that it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise ConfigurationError(f"{type(self).__name__}: {describe(error)}") from None

    # Pydantic then validates a nested part without calling this, and its error keeps the whole path.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]
