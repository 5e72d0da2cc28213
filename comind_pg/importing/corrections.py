"""Correct what an earlier import stored from the same file, when it read the file in another way.

Another reading gives a row another identity, so storing it would double the old row and bring back an erased one.
So the file is also read in the earlier way, and the two readings are lined up by where their rows start.
"""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace

from comind_pg import Mind
from comind_pg.importing.identity import SeenRows
from comind_pg.importing.items import Item
from comind_pg.importing.rows import Row, in_batches
from comind_pg.importing.spool import Spool

_ADDRESS = ("context", "thread", "source_scope", "source_id")


@dataclass(frozen=True)
class _Known:
    """A row, and what is at its address."""

    row: Row
    status: str
    is_old: bool

    @property
    def address(self) -> Item:
        return {name: self.row.item.get(name) for name in _ADDRESS}


@dataclass
class _Stretch:
    """A part of the file, and the rows that each reading makes of it."""

    old: list[_Known] = field(default_factory=list)
    new: list[_Known] = field(default_factory=list)


def corrected(mind: Mind, rows: Iterable[Row], earlier: Iterable[Row], *, restore_erased: bool) -> Iterator[Row]:
    """The same rows, each knowing what it replaces, or why it must be left out."""
    with Spool[_Known].open() as old_rows, Spool[_Known].open() as new_rows, closing(SeenRows()) as new_addresses:
        was_imported = False
        for old in _with_status(mind, earlier, is_old=True):
            old_rows.append(old)
            was_imported |= old.status != "new"
        if not was_imported:
            yield from rows
            return
        for new in _with_status(mind, rows, is_old=False):
            new_rows.append(new)
            new_addresses.count(repr(new.address))
        for stretch in _stretches(old_rows, new_rows):
            # What today's reading writes to is no leftover.
            left = [old for old in stretch.old if old.status == "stored" and not new_addresses.has(repr(old.address))]
            own = {repr(new.address) for new in stretch.new}
            was_erased = any(old.status == "erased" and repr(old.address) not in own for old in stretch.old)
            if was_erased and not restore_erased:
                yield from (replace(new.row, left_out_as="erased") for new in stretch.new)
            elif left and any(new.row.problem or new.row.left_out_as for new in stretch.new):
                # The old rows may be the only copy of what cannot be stored now.
                yield from (replace(new.row, left_out_as=new.row.left_out_as or "unchanged") for new in stretch.new)
            else:
                yield from _replacing(stretch.new, left)


def _with_status(mind: Mind, rows: Iterable[Row], *, is_old: bool) -> Iterator[_Known]:
    """A bad row counts as new. It stays, to mark where a stretch starts."""
    for batch in in_batches(rows):
        # The text is left out, since only the address counts.
        addresses = [{"content": "-", **{name: row.item.get(name) for name in _ADDRESS}} for row in batch]
        invalid = {problem.index for problem in mind.validate(addresses)}
        valid = [index for index, row in enumerate(batch) if index not in invalid and not row.problem]
        statuses = dict(zip(valid, mind.source_status([addresses[index] for index in valid]), strict=True))
        for index, row in enumerate(batch):
            yield _Known(row=row, status=statuses.get(index, "new"), is_old=is_old)


def _stretches(old_rows: Iterable[_Known], new_rows: Iterable[_Known]) -> Iterator[_Stretch]:
    """A stretch ends where a row starts in both readings."""
    stretch = _Stretch()
    for known in heapq.merge(old_rows, new_rows, key=lambda known: known.row.position):
        if known.is_old:
            stretch.old.append(known)
        elif stretch.new and len(stretch.old) > 1 and stretch.old[-1].row.position == known.row.position:
            following = _Stretch(old=[stretch.old.pop()], new=[known])
            yield stretch
            stretch = following
        else:
            stretch.new.append(known)
    if stretch.new:
        yield stretch


def _replacing(new_rows: list[_Known], old_rows: list[_Known]) -> list[Row]:
    rows = [new.row for new in new_rows]
    if not old_rows:
        return rows
    if len(new_rows) == len(old_rows) == 1 and _can_update(old_rows[0], new_rows[0]):
        return [replace(rows[0], item=rows[0].item | old_rows[0].address)]
    *first, last = (replace(row, is_correction=True) for row in rows)
    # Two earlier readings may have given the same address.
    addresses = [old.address for old in old_rows if old.address not in last.replaces]
    return [*first, replace(last, replaces=(*last.replaces, *addresses))]


def _can_update(old: _Known, new: _Known) -> bool:
    """A memory cannot move. Nor may a row give up its own id, by which a later edit is known."""
    is_same_place = all(old.address[name] == new.address[name] for name in ("context", "thread"))
    loses_id = new.row.has_own_id and not old.row.has_own_id
    return new.status == "new" and is_same_place and not loses_id
