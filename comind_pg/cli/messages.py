"""The add-messages command."""

import json
from typing import Annotated, Any

import typer

from comind_pg import InvalidInputError
from comind_pg.cli.options import AsJson, Metadata, Tags, Tenant, Within, open_mind, print_json, read_metadata


def _read_messages(data: bytes) -> Any:
    try:
        read = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"the messages are not JSON: {error}. `comind-pg import` reads other files") from None
    return read.get("messages", read) if isinstance(read, dict) else read


def add_messages(
    file: Annotated[
        typer.FileBinaryRead,
        typer.Argument(help="A JSON list of messages, or an object with `messages`. Write - for standard input."),
    ],
    tenant: Tenant = "default",
    within: Within = None,
    context: Annotated[
        str | None, typer.Option(help="Whose messages they are, such as users/ann. It or --within is required.")
    ] = None,
    thread: Annotated[str | None, typer.Option(help="The conversation. What it has had is not stored again.")] = None,
    speaker: Annotated[str | None, typer.Option(help="The user's name.")] = None,
    at: Annotated[str | None, typer.Option(help="For messages with no time of their own, in ISO 8601.")] = None,
    tags: Tags = None,
    metadata: Metadata = None,
    append: Annotated[
        bool, typer.Option("--append", help="All are new: store even those that the thread already has.")
    ] = False,
    mask_secrets: Annotated[bool, typer.Option(help="Mask credentials before storing.")] = True,
    wait: Annotated[bool, typer.Option("--wait", help="Draw conclusions now, and print their ids too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Store the messages of a conversation, and print the ids of those that are new."""
    messages = _read_messages(file.read())
    with open_mind(tenant, within) as mind:
        added = mind.add_messages(
            messages,
            context=context,
            thread=thread,
            speaker=speaker,
            at=at,
            tags=tags,
            metadata=read_metadata(metadata),
            append=append,
            mask_secrets=mask_secrets,
            wait=wait,
        )
    if as_json:
        print_json(added)
    else:
        for memory in [*added.memories, *added.conclusions]:
            print(memory.id)
