"""Storing the messages of a conversation."""

import logging
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field, SkipValidation

from comind_pg.autonomy.waiting import extract_now
from comind_pg.client.messages.formats import MessageReader, Said, UnreadableMessageError
from comind_pg.client.session import EmbeddedWrite, Session
from comind_pg.effects import Plan
from comind_pg.errors import InvalidInputError
from comind_pg.secrets import masked, masked_json
from comind_pg.store.calls import Jsonb
from comind_pg.text import storable
from comind_pg.types.memory import AddedMessages, Memory, Problem
from comind_pg.types.values import Json, Label, Moment, Name, Text, Texts, utc_offset_of

log = logging.getLogger("comind_pg")


def add_messages(
    session: Session,
    messages: SkipValidation[Iterable[Any]],
    *,
    context: Name | None = None,
    thread: Label | None = None,
    speaker: Text | None = None,
    at: Moment | None = None,
    tags: Texts | None = None,
    metadata: Json | None = None,
    mask_secrets: bool = True,
    wait: bool = False,
    timeout: Annotated[float, Field(gt=0, le=86_400)] = 600,
    append: bool = False,
    idempotency_key: Label | None = None,
) -> Plan[AddedMessages]:
    """Store the messages of a conversation, as your model library gives them.

    With a `thread`, you can send its whole history each time, or only its end: only what is new is stored.
    Within seconds a background job draws conclusions from it, if some process has a model.

    Args:
        messages: Up to 10,000 messages of OpenAI (chat or Responses), Anthropic, LangChain or pydantic-ai, as dicts or
            as objects. The user's and the assistant's words and the results of tools are stored. Images and files are
            only noted. System messages, reasoning and calls of tools are left out.
        context: Whose messages they are, such as "users/ann". It is required, except on a mind from `within`.
        thread: The conversation. Without one, no message counts as a repeat.
        speaker: The user's name, for those of the user's messages that have no `name`.
        at: When they were said, for those that have no time of their own. The default is now.
        tags: Labels for each new memory.
        metadata: A JSON object for each new memory.
        mask_secrets: Replace API keys, tokens and passwords in the text with a mark.
        wait: Draw the conclusions before returning, with this client's model, and give them in `conclusions`. That also
            covers the thread's earlier messages that still wait.
        timeout: The most seconds that `wait` may take.
        append: Store every message, because all of them were just said. None counts as sent before, so a retry stores
            them twice, unless it has an `idempotency_key`.
        idempotency_key: Your own id for this call. For at least 24 hours, a retry with the same key stores nothing, and
            returns what the first call stored.

    Raises:
        InvalidInputError: `messages` is not a list, the context is missing or has a blank part, or another argument is
            past its limit. No single message is a cause: one that cannot be read is listed in `skipped`.
        ConfigurationError: `wait` is set, and this client has no model. The messages are stored.
        ExtractionError: With `wait`, the model failed, the spend cap is reached, or the time ran out. The messages are
            stored, and wait for a background job.

    Example:
        history = [{"role": "user", "content": "I keep bees"}, {"role": "assistant", "content": "How many hives?"}]
        mind.add_messages(history, context="users/gus", thread="t1", speaker="Gus")
        history.append({"role": "user", "content": "Three"})
        added = mind.add_messages(history, context="users/gus", thread="t1", speaker="Gus")
        assert [memory.content for memory in added.memories] == ["Three"]
    """
    said, skipped = _read_all(messages)
    conversation = {
        "messages": Jsonb([_for_sql(message, masks=mask_secrets) for message in said]),
        "context": context,
        "thread": thread,
        "speaker": speaker,
        "append": append,
    }
    write = session.call(
        "add_messages",
        **conversation,
        at=at,
        utc_offset=utc_offset_of(at),
        tags=tags,
        metadata=None if metadata is None else Jsonb(metadata),
        language=session.services.settings.language,
        idempotency_key=idempotency_key,
    )
    texts = session.call("texts_to_embed_for_messages", **conversation)
    rows = yield from session.write_embedded(EmbeddedWrite(write=write, texts=texts))
    memories = [Memory.model_validate(row) for row in rows]
    conclusions: list[Memory] = []
    if wait:
        ids = [memory.id for memory in memories]
        if thread is not None:
            ids += yield from session.rows("unextracted_messages", context=context or "", thread=thread)
        conclusions = yield from extract_now(session, ids, timeout=timeout)
    return AddedMessages(memories=memories, conclusions=conclusions, skipped=skipped)


def _read_all(messages: object) -> tuple[list[Said], list[Problem]]:
    if isinstance(messages, str | bytes | Mapping | BaseModel | set) or not isinstance(messages, Iterable):
        raise InvalidInputError(
            f"messages must be a list, such as [{{'role': 'user', 'content': 'Hello'}}], "
            f"not a {type(messages).__name__}"
        )
    reader = MessageReader()
    said, skipped = [], []
    for index, item in enumerate(messages):
        try:
            said += reader.read(item)
        except UnreadableMessageError as error:
            skipped.append(Problem(index=index, message=str(error)))
        except Exception as error:  # Reading runs other libraries' code, on whatever the caller has put in the list.
            skipped.append(Problem(index=index, message=f"reading it raised {type(error).__name__}"))
    if skipped:
        first = skipped[0]
        log.warning("Skipped %s of the messages, first that at index %s: %s", len(skipped), first.index, first.message)
    return said, skipped


def _for_sql(said: Said, *, masks: bool) -> dict[str, object]:
    cleaned = masked if masks else storable
    attachments = [{key: cleaned(value) for key, value in note.items()} for note in said.attachments]
    text = said.text if said.text.strip() else " ".join(f"[{note['type']}]" for note in attachments)
    metadata = (masked_json if masks else _storable_json)(said.metadata or {})
    metadata |= {"attachments": attachments} if attachments else {}
    return {
        "role": storable(said.role),
        "content": cleaned(text),
        "name": said.name and storable(said.name),
        "id": said.id and storable(said.id),
        "at": said.at,
        "metadata": metadata or None,
    }


def _storable_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _storable_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable_json(item) for item in value]
    return storable(value) if isinstance(value, str) else value
