"""Import memories from JSON Lines, JSON, CSV, TSV, text and Markdown files."""

from comind_pg.importing.formats import Format
from comind_pg.importing.importer import import_file
from comind_pg.importing.report import BadRow, BadRowsError, ImportReport
from comind_pg.importing.times import DateOrder

__all__ = ["BadRow", "BadRowsError", "DateOrder", "Format", "ImportReport", "import_file"]
