"""Import memories from tables, JSON, text and notes, and from the exports of chat and memory products."""

from comind_pg.importing.formats import Format
from comind_pg.importing.importer import import_file
from comind_pg.importing.report import BadRow, BadRowsError, ImportReport
from comind_pg.importing.times import DateOrder
from comind_pg.types.memory import Embed

__all__ = ["BadRow", "BadRowsError", "DateOrder", "Embed", "Format", "ImportReport", "import_file"]
