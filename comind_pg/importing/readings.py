"""The ways in which a file has been read. Each import records its own, so that the next can read the file so again."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import BaseModel

from comind_pg import Mind
from comind_pg.errors import InvalidInputError
from comind_pg.importing.encoding import choose_encoding
from comind_pg.importing.field_names import FieldNames
from comind_pg.importing.formats import READERS, Format, read_records
from comind_pg.importing.identity import digest
from comind_pg.importing.options import Options
from comind_pg.importing.records import FileRecord
from comind_pg.importing.report import ImportReport
from comind_pg.importing.rows import Row, read_rows
from comind_pg.importing.selection import Selected
from comind_pg.importing.threads import Threads
from comind_pg.importing.times import DateOrder
from comind_pg.importing.users import in_own_context


class Reading(BaseModel):
    """What decides a row's identity, besides the context, the thread and the source. Stored ones must stay valid."""

    format: Format
    encoding: str | None
    date_order: DateOrder | None
    timezone: str
    fields: dict[str, str | None]
    is_divided: bool
    """Whether users got contexts of their own."""


@dataclass(frozen=True)
class Readings:
    """Those of one file."""

    file: Selected
    options: Options
    names: list[str]
    current: Reading
    recorded: list[Reading]

    @classmethod
    def find(cls, mind: Mind, file: Selected, options: Options, *, is_divided: bool) -> "Readings":
        names = [f"source {file.source.scope}", f"export {_name_when_moved(file, options)}"]
        current = Reading(
            format=file.format,
            encoding=options.encoding,
            date_order=options.date_order,
            timezone=options.timezone,
            fields=options.names.mapped,
            is_divided=is_divided,
        )
        records = mind.import_records(names, context=options.context.strip("/"))
        recorded = [Reading.model_validate(record) for record in records]
        return cls(file=file, options=options, names=names, current=current, recorded=recorded)

    def record(self, mind: Mind) -> None:
        mind.add_import_record(self.names, self.current.model_dump(), context=self.options.context.strip("/"))

    def require_user_field(self) -> None:
        """Leaving out the option must not move the users' rows back into one context."""
        if self.current.is_divided or "user" in self.current.fields:
            return
        for reading in self.recorded:
            if reading.is_divided and (name := reading.fields.get("user")):
                raise InvalidInputError(
                    f"{self.file.source.name} was imported with --field user={name}, which kept its users apart. "
                    "Pass that again, or --field user= to put all its rows in one context."
                )

    def earlier_rows(self, threads: Threads) -> Iterator[Iterator[Row]]:
        """The file's rows in each of its other readings."""
        readings = [*self._of_first_release(), *self.recorded]
        # A row's own context may have stayed whole while another was divided.
        readings += [reading.model_copy(update={"is_divided": False}) for reading in readings if reading.is_divided]
        for number, reading in enumerate(readings):
            if reading != self.current and reading not in readings[:number]:
                yield self._rows(reading, threads)

    def _of_first_release(self) -> Iterator[Reading]:
        """Version 0.1 recorded nothing. It read every file plainly, mapped no field, and knew no users."""
        reader = READERS.get(self.file.format)
        if reader and not reader.has_plain_reading:
            return
        format = self.file.format
        if reader or not self.options.format:
            format = self.file.text_file(replace(self.options, names=FieldNames({}))).plain_format
        yield self.current.model_copy(update={"format": format, "fields": {}, "is_divided": False})

    def _rows(self, reading: Reading, threads: Threads) -> Iterator[Row]:
        options = replace(
            self.options, date_order=reading.date_order, timezone=reading.timezone, names=FieldNames(reading.fields)
        )
        file = replace(self.file, format=reading.format)
        # What cannot be read in this way was not stored in this way.
        with suppress(InvalidInputError):
            if reading.encoding != self.current.encoding:
                file = replace(file, encoding=choose_encoding(file.source.path, named=reading.encoding))
            unused_report = ImportReport(format=file.format, encoding=file.encoding)
            rows = map(threads.place, read_rows(file, options, unused_report))
            yield from map(in_own_context, rows) if reading.is_divided else rows


def _name_when_moved(file: Selected, options: Options) -> str:
    """A later export is saved elsewhere, but has the same ids or the same first row."""
    reader = READERS.get(file.format)
    if reader and reader.has_lasting_ids:
        return file.format
    for record in read_records(file.text_file(options), file.format):
        if isinstance(record, FileRecord):
            # A product's reader may already have applied the date order.
            return digest({name: value for name, value in record.fields.items() if name != "at" or not reader})
    return file.source.scope
