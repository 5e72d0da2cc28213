"""The facts in force that a new one may repeat or replace."""

from functools import partial

from comind_pg.client.session import Session, unless_down
from comind_pg.effects import Plan
from comind_pg.errors import EmbedderMismatchError
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.types.trace import Note


def nearest_facts(
    session: Session, text: str, key: str | None, *, context: str, scratch: str | None = None
) -> Plan[list[Note]]:
    def search(embedder: Embedder | None) -> Plan[list[Note]]:
        embedding = (yield from unless_down(partial(embedder.query, text))) if embedder else None
        place = {"context": context, "scratch": scratch, "model": embedder and embedder.name}
        return (yield from session.all(Note, "nearest_facts", query=text, key=key, embedding=embedding, **place))

    try:
        return (yield from session.with_embedder(search))
    except EmbedderMismatchError:
        # A worker may extract for a tenant whose embedder it lacks.
        return (yield from search(None))
