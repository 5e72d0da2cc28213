"""Correct what an earlier import stored from the same file, when it read the file more plainly.

A better reading gives a row another identity, so storing it would double the old row and bring back an erased one.
So the file is also read the plain way, and the two readings are lined up by where their rows start.
"""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace

from comind_pg import Mind
from comind_pg.errors import InvalidInputError
from comind_pg.importing.field_names import FieldNames
from comind_pg.importing.formats import READERS
from comind_pg.importing.identity import SeenRows
from comind_pg.importing.items import Item
from comind_pg.importing.options import Options
from comind_pg.importing.report import ImportReport
from comind_pg.importing.rows import Row, in_batches, read_rows
from comind_pg.importing.selection import Selected
from comind_pg.importing.spool import Spool
from comind_pg.importing.users import Users

_ADDRESS = ("context", "thread", "source_scope", "source_id")


@dataclass(frozen=True)
class _OldRow:
    row: Row
    status: str


@dataclass
class _Stretch:
    """A part of the file, and the rows that each reading makes of it."""

    old: list[_OldRow] = field(default_factory=list)
    new: list[Row] = field(default_factory=list)


def earlier_readings(file: Selected, options: Options, users: Users) -> Iterator[Iterator[Row]]:
    """The other ways in which this file may have been imported."""
    unmapped = replace(options, names=FieldNames({}))
    reader = READERS.get(file.format)
    is_divided = users.divides(file.source.name)
    if options.names.mapped and (reader or is_divided):
        yield map(users.place, _quietly(file, unmapped))
    if reader and reader.has_plain_reading:
        yield _quietly(replace(file, format=file.text_file(unmapped.names).plain_format), unmapped)
    elif not reader and (options.names.mapped or is_divided):
        yield _quietly(file, unmapped)


def corrected(
    mind: Mind, rows: Iterable[Row], earlier: Iterable[Row], *, report: ImportReport, restore_erased: bool
) -> Iterator[Row]:
    """The rows to store, each knowing what it replaces."""
    with Spool[_OldRow].open() as old_rows, Spool[Row].open() as new_rows, closing(SeenRows()) as new_addresses:
        was_imported = False
        for old in _with_status(mind, earlier):
            old_rows.append(old)
            was_imported |= old.status != "new"
        if not was_imported:
            yield from rows
            return
        for row in rows:
            new_rows.append(row)
            new_addresses.count(repr(address_of(row.item)))
        for stretch in _stretches(old_rows, new_rows):
            # What today's reading writes to is no leftover.
            left = [old for old in stretch.old if not new_addresses.has(repr(address_of(old.row.item)))]
            stored = [old.row for old in left if old.status == "stored"]
            if any(row.problem for row in stretch.new):
                # The old rows may be the only copy of what cannot be read now.
                yield from _withheld(stretch.new, report, outcome="unchanged") if stored else stretch.new
            elif any(old.status == "erased" for old in left) and not restore_erased:
                yield from _withheld(stretch.new, report, outcome="erased")
            else:
                yield from _replacing(stretch.new, stored)


def remove_replaced(mind: Mind, address: Item) -> bool:
    """Let a memory expire. Unlike an erasure, that takes no reply that used it, and bars nothing."""
    memory = mind.find(**address)
    if memory is None:
        return False
    conclusions = [node for node in mind.impact(memory.id).nodes if node.sources == [memory.id]]
    mind.update(memory.id, expires_at=memory.recorded_at)
    # They would expire with it.
    for conclusion in conclusions:
        mind.update(conclusion.id, expires_at=conclusion.expires_at)
    return True


def address_of(item: Item) -> Item:
    return {name: item.get(name) for name in _ADDRESS}


def _quietly(file: Selected, options: Options) -> Iterator[Row]:
    # What cannot be read in this way was not stored in this way.
    with suppress(InvalidInputError):
        yield from read_rows(file, options, ImportReport(format=file.format, encoding=file.encoding))


def _with_status(mind: Mind, rows: Iterable[Row]) -> Iterator[_OldRow]:
    # The text is left out, since only the address counts.
    addressed = (replace(row, item={"content": "-", **address_of(row.item)}) for row in rows if not row.problem)
    for batch in in_batches(addressed):
        invalid = {problem.index for problem in mind.validate([row.item for row in batch])}
        valid = [row for index, row in enumerate(batch) if index not in invalid]
        for row, status in zip(valid, mind.source_status([row.item for row in valid]), strict=True):
            yield _OldRow(row=row, status=status)


def _stretches(old_rows: Iterable[_OldRow], new_rows: Iterable[Row]) -> Iterator[_Stretch]:
    """A stretch ends where a row starts in both readings."""
    stretch = _Stretch()
    both: Iterable[_OldRow | Row] = heapq.merge(old_rows, new_rows, key=_position)
    for row in both:
        if isinstance(row, _OldRow):
            stretch.old.append(row)
        elif stretch.new and len(stretch.old) > 1 and _position(stretch.old[-1]) == row.position:
            following = _Stretch(old=[stretch.old.pop()], new=[row])
            yield stretch
            stretch = following
        else:
            stretch.new.append(row)
    if stretch.new:
        yield stretch


def _position(row: _OldRow | Row) -> tuple[int, int]:
    return row.row.position if isinstance(row, _OldRow) else row.position


def _withheld(rows: list[Row], report: ImportReport, outcome: str) -> list[Row]:
    """Count the good rows, and pass on only the bad ones."""
    bad = [row for row in rows if row.problem]
    if outcome == "erased":
        report.erased += len(rows) - len(bad)
    else:
        report.unchanged += len(rows) - len(bad)
    return bad


def _replacing(rows: list[Row], stored: list[Row]) -> list[Row]:
    if not stored:
        return rows
    if len(rows) == len(stored) == 1 and _can_update(stored[0], rows[0]):
        return [replace(rows[0], item=rows[0].item | address_of(stored[0].item))]
    *first, last = (replace(row, is_correction=True) for row in rows)
    return [*first, replace(last, replaces=(*last.replaces, *(address_of(old.item) for old in stored)))]


def _can_update(old: Row, new: Row) -> bool:
    """A memory cannot move. Nor may a row give up its own id, by which a later edit is known."""
    is_same_place = all(old.item.get(name) == new.item.get(name) for name in ("context", "thread"))
    return is_same_place and (old.has_own_id or not new.has_own_id)
