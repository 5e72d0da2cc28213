"""Turn a file's records into rows that are ready to store, and group them in batches."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from comind_pg.importing.field_names import sort_fields
from comind_pg.importing.identity import Identities
from comind_pg.importing.items import Item, conversation_item, record_item
from comind_pg.importing.records import FileRecord, RowError
from comind_pg.importing.report import BadRow, ImportReport, add_bad_row
from comind_pg.importing.times import TimeReader

_BATCH_ROWS = 250
_BATCH_CHARS = 1_000_000


@dataclass(frozen=True)
class Row:
    line: int
    item: Item


def build_rows(
    records: Iterable[FileRecord | BadRow], *, times: TimeReader, identities: Identities, report: ImportReport
) -> Iterator[Row]:
    """Records that give no row are counted in the report."""
    conversation = None
    inherited: Item = {}
    for record in records:
        if isinstance(record, BadRow):
            add_bad_row(report, record)
            continue
        try:
            if record.conversation is not conversation:
                inherited = _inherited(record, times, identities)
                conversation = record.conversation
            if (own := record_item(record, times)) is None:
                report.skipped += 1
            elif (item := identities.identify(own, inherited=inherited, line=record.line)) is None:
                report.unchanged += 1
            else:
                yield Row(line=record.line, item=item)
        except RowError as error:
            add_bad_row(report, BadRow(line=record.line, message=str(error)))


def written_times(records: Iterable[FileRecord | BadRow]) -> Iterator[tuple[int, str]]:
    for record in records:
        if isinstance(record, FileRecord):
            inherited = record.conversation.fields if record.conversation else {}
            for fields in (record.fields, inherited):
                if isinstance(at := sort_fields(fields).known.get("at"), str):
                    yield record.line, at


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


def _inherited(record: FileRecord, times: TimeReader, identities: Identities) -> Item:
    conversation = record.conversation
    if conversation is None:
        return {}
    inherited = conversation_item(conversation, times, line=record.line)
    if "thread" not in inherited:
        opening = []
        for message in conversation.opening:
            # A bad message is reported in its own turn.
            with suppress(RowError):
                if item := record_item(replace(message, conversation=conversation), times):
                    opening.append(item)
        inherited["thread"] = identities.thread_for(conversation.number, opening)
    return inherited
