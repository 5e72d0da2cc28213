"""Turn a file's records into rows that are ready to store, and group them in batches."""

import itertools
import json
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from comind_pg.importing.field_names import FieldNames
from comind_pg.importing.formats import READERS, read_records
from comind_pg.importing.identity import Identities, SeenRows
from comind_pg.importing.items import Item, ItemReader
from comind_pg.importing.options import Options
from comind_pg.importing.records import FileRecord, Record, RowError, Skipped
from comind_pg.importing.report import BadRow, ImportReport
from comind_pg.importing.selection import Selected
from comind_pg.importing.times import TimeReader, find_zone

_BATCH_ROWS = 250
_BATCH_CHARS = 1_000_000


@dataclass(frozen=True)
class Row:
    file: str
    position: tuple[int, int]
    """Its line, and its number among the records that start on that line."""
    item: Item = field(default_factory=dict)
    problem: str | None = None
    """Why it cannot be stored."""
    user: str | None = None
    has_own_id: bool = False
    conversation_id: str | None = None
    is_correction: bool = False
    """Whether an earlier import stored its text in another form."""
    replaces: tuple[Item, ...] = ()
    """What that import stored, to be removed once this row is in."""
    left_out_as: Literal["erased", "unchanged"] | None = None
    """Its outcome, if what that import stored keeps it from being stored."""


def read_rows(file: Selected, options: Options, report: ImportReport) -> Iterator[Row]:
    """Good and bad rows, in the file's order. Records that give neither are counted in the report."""
    records = partial(read_records, file.text_file(options), file.format)
    times = TimeReader(
        zone=find_zone(options.timezone),
        order=options.date_order,
        all_times=lambda: _written_times(records(), options.names),
    )
    reader = READERS.get(file.format)
    items = ItemReader(names=options.names, times=times, has_titles=reader is not None)
    defaults: Item = {"attribution": "imported"}
    scope = file.source.scope
    if reader:
        defaults |= {"source_type": file.format, **reader.defaults}
        if reader.has_lasting_ids:
            scope = options.source_scope or file.format
    with closing(SeenRows()) as seen:
        identities = Identities(seen=seen, scope=scope, context=options.context, thread=options.thread)
        conversation = None
        inherited = defaults
        for position, record in _with_positions(records()):
            row = Row(file=file.source.name, position=position)
            if isinstance(record, Skipped):
                report.skipped += 1
                continue
            if isinstance(record, BadRow):
                yield replace(row, problem=record.message)
                continue
            try:
                if record.conversation is not conversation:
                    inherited = defaults | _inherited(record, items, identities)
                    conversation = record.conversation
                if (own := items.of_record(record)) is None:
                    report.skipped += 1
                elif (item := identities.identify(own, inherited=inherited, line=record.line)) is None:
                    report.unchanged += 1
                else:
                    user = item.pop("user", None)
                    id = None if "thread" in options.names.mapped else record.conversation_id
                    yield replace(row, item=item, user=user, has_own_id="source_id" in own, conversation_id=id)
            except RowError as error:
                yield replace(row, problem=str(error))
    report.has_local_times |= times.has_local_times


def in_batches(rows: Iterable[Row]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    size = 0
    for row in rows:
        batch.append(row)
        size += len(json.dumps(row.item, default=str, ensure_ascii=False))
        if len(batch) >= _BATCH_ROWS or size >= _BATCH_CHARS:
            yield batch
            batch = []
            size = 0
    if batch:
        yield batch


def _with_positions(records: Iterable[Record]) -> Iterator[tuple[tuple[int, int], Record]]:
    for line, on_line in itertools.groupby(records, key=lambda record: record.line):
        for number, record in enumerate(on_line):
            yield (line, number), record


def _written_times(records: Iterable[Record], names: FieldNames) -> Iterator[tuple[int, str]]:
    for record in records:
        if isinstance(record, FileRecord):
            inherited = record.conversation.fields if record.conversation else {}
            for fields in (record.fields, inherited):
                if isinstance(at := names.sort(fields).known.get("at"), str):
                    yield record.line, at


def _inherited(record: FileRecord, items: ItemReader, identities: Identities) -> Item:
    conversation = record.conversation
    if conversation is None:
        return {}
    inherited = items.of_conversation(conversation, line=record.line)
    if "thread" not in inherited:
        opening = []
        for message in conversation.opening:
            # A bad message is reported in its own turn.
            with suppress(RowError):
                if item := items.of_record(replace(message, conversation=conversation)):
                    opening.append(item)
        inherited["thread"] = identities.thread_for(conversation.number, opening)
    return inherited
