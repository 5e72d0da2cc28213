"""Options that several commands share."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from pydantic import BaseModel

from comind_pg import Comind, InvalidInputError, Mind

Tenant = Annotated[str, typer.Option("--tenant", help="Whose memory to use.")]
Within = Annotated[
    str | None,
    typer.Option("--within", help="Confine the command to this context, which is then the default one."),
]
Context = Annotated[
    str,
    typer.Option("--context", help="A path such as users/ann. The default is the root.", show_default=False),
]
MemoryId = Annotated[str, typer.Argument(help="The id of a memory.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with the fields of the Python result.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", help="Repeat it for several.")]
ExpiresAt = Annotated[str | None, typer.Option(help="When it stops being recalled, in ISO 8601.")]
Metadata = Annotated[str | None, typer.Option("--metadata", help="A JSON object.")]


@contextmanager
def open_mind(tenant: str, within: str | None = None) -> Iterator[Mind]:
    with Comind(autonomy=False) as db:
        mind = db.tenant(tenant)
        yield mind if within is None else mind.within(within)


def read_metadata(spelled: str | None, option: str = "--metadata") -> Any:
    try:
        return None if spelled is None else json.loads(spelled)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{option} is not JSON: {error}") from None


def print_json(result: BaseModel | Sequence[BaseModel]) -> None:
    """In ASCII, so that neither a terminal nor the locale has anything to interpret."""
    if isinstance(result, BaseModel):
        print(json.dumps(result.model_dump(mode="json"), indent=2))
    else:
        print(json.dumps([item.model_dump(mode="json") for item in result], indent=2))
