"""What the caller says about how to read the files."""

from dataclasses import dataclass

from comind_pg.importing.field_names import FieldNames
from comind_pg.importing.formats import Format
from comind_pg.importing.times import DateOrder


@dataclass(frozen=True)
class Options:
    context: str
    thread: str | None
    format: Format | None
    encoding: str | None
    date_order: DateOrder | None
    timezone: str
    names: FieldNames
    source_scope: str | None
