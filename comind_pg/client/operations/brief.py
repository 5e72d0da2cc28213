"""The brief: memory as a block of text for any prompt."""

from functools import partial

from comind_pg.client.session import Session, unless_down
from comind_pg.effects import Plan
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.types.brief import Brief
from comind_pg.types.values import Ids, Limit, Moment, Name, Text, utc_offset_of


def brief(
    session: Session,
    query: Text | None = None,
    *,
    context: Name = "",
    tokens: Limit = 1000,
    speaker: Text | None = None,
    now: Moment | None = None,
    exclude: Ids | None = None,
) -> Plan[Brief]:
    """Give what a model should know, as a block of text for its prompt. It needs no language model.

    The text has the standing constraints, the main facts in force and the open tasks, and then what the query recalls.

    Args:
        query: What to recall for, such as the user's message, in up to 64 KiB. With none, or a blank one, the brief is
            its standing part alone.
        context: Whose brief it is. Its ancestors are read too, and never its siblings.
        tokens: The most tokens that the text may take, from 1 to 100,000. Constraints are the last to be left out.
        speaker: The name of the user, where several people speak in the context. Only the user's words can stand.
        now: The time that freshness, expiry and words such as "yesterday" count from, in the asker's time zone. The
            default is the present.
        exclude: Memories not to recall, such as the messages that the prompt has already. The standing part is the
            same with it and without.

    Raises:
        InvalidInputError: An argument is out of range, or the context has an empty part.
        EmbedderMismatchError: The tenant's vectors come from another model than this client's.

    Example:
        said = mind.remember("No shellfish for me, ever", context="users/ida", role="user")
        mind.conclude("CONSTRAINT", "Ida must not be served shellfish", sources=said.id)
        assert "shellfish" in mind.brief("Suggest a paella recipe", context="users/ida").text
    """
    arguments: dict[str, object] = {"query": query, "context": context, "tokens": tokens, "speaker": speaker}
    arguments |= {"now": now, "utc_offset": utc_offset_of(now), "exclude": exclude or None}
    if query is None or not query.strip():
        return (yield from session.one(Brief, "brief", **arguments))

    def search(embedder: Embedder | None) -> Plan[Brief]:
        if embedder is None:
            return (yield from session.one(Brief, "brief", **arguments))
        embedding = yield from unless_down(partial(embedder.query, query))
        return (yield from session.one(Brief, "brief", embedding=embedding, model=embedder.name, **arguments))

    return (yield from session.with_embedder(search))
