"""Import memories from tables, JSON, text and notes, and from the exports of chat and memory products."""

from comind_pg.importing.formats import Format
from comind_pg.importing.importer import import_file
from comind_pg.importing.report import BadRow, BadRowsError, ImportReport
from comind_pg.importing.times import DateOrder

__all__ = ["BadRow", "BadRowsError", "DateOrder", "Format", "ImportReport", "import_file"]
