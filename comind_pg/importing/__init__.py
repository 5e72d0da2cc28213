"""Import memories from JSON Lines, JSON, CSV, TSV, text and Markdown files."""

from comind_pg.importing.date_order import DateOrder
from comind_pg.importing.formats import Format
from comind_pg.importing.importer import import_file
from comind_pg.importing.report import BadRow, BadRowsError, ImportReport

__all__ = ["BadRow", "BadRowsError", "DateOrder", "Format", "ImportReport", "import_file"]
