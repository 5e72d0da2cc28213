"""What the critic asks of SQL: the facts that a new one may repeat or replace, and the dates in a text."""

from collections.abc import Sequence
from datetime import date
from functools import partial

from comind_pg.client.session import Session, unless_down
from comind_pg.effects import Plan
from comind_pg.errors import EmbedderMismatchError
from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.runtime.english.dates import RelativeDate
from comind_pg.store.calls import Jsonb
from comind_pg.text import storable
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


def relative_dates(session: Session, texts: Sequence[tuple[str, date]]) -> Plan[list[list[RelativeDate]]]:
    said = [{"text": storable(text), "day": day.isoformat()} for text, day in texts]
    rows = yield from session.rows("relative_dates", texts=Jsonb(said))
    return [[RelativeDate.model_validate(found) for found in row] for row in rows]
