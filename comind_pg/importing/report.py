"""What an import tells its caller."""

from dataclasses import dataclass, field

from comind_pg.errors import InvalidInputError

MAX_LISTED_BAD_ROWS = 20


@dataclass(frozen=True)
class BadRow:
    """A row that cannot be stored, and the line where it starts.

    Args:
        line: The line's number in the file, counted from 1.
        message: What is wrong with the row.
    """

    line: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}: {self.message}"


@dataclass
class ImportReport:
    """How a file was read, and what became of its rows.

    Args:
        format: The format that the file was read in, such as "csv".
        encoding: The encoding that it was read in, such as "utf-8", "utf-16-le" or "windows-1252".
        created: Rows that became new memories.
        updated: Rows that changed a memory from an earlier import.
        unchanged: Rows that were already stored, or that repeat an earlier row with the same id.
        erased: Rows whose memories were erased earlier, and so were not brought back.
        skipped: Messages with no text, such as tool calls.
        unembedded: Created or updated memories that have no vector yet.
        bad: Rows that cannot be stored.
        bad_rows: The first 20 of the bad rows, in the order of their lines.
    """

    format: str
    encoding: str
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    erased: int = 0
    skipped: int = 0
    unembedded: int = 0
    bad: int = 0
    bad_rows: list[BadRow] = field(default_factory=list)

    def describe_bad_rows(self) -> str:
        """The listed bad rows, one on each line, and how many more there are."""
        lines = [str(row) for row in self.bad_rows]
        if unlisted := self.bad - len(self.bad_rows):
            lines.append(f"and {unlisted:,} more")
        return "\n".join(f"  {line}" for line in lines)


def add_bad_row(report: ImportReport, row: BadRow) -> None:
    report.bad += 1
    report.bad_rows = sorted([*report.bad_rows, row], key=lambda bad: bad.line)[:MAX_LISTED_BAD_ROWS]


class BadRowsError(InvalidInputError):
    """The file has bad rows, which `report` counts and lists. Nothing was stored.

    Args:
        name: What the message calls the file.
        report: The result of checking the file.
    """

    def __init__(self, name: str, report: ImportReport) -> None:
        super().__init__(
            f"{name} has {report.bad:,} bad {'row' if report.bad == 1 else 'rows'}, so nothing was stored. "
            f"Fix the file, or pass --skip-bad to import the rest.\n{report.describe_bad_rows()}"
        )
        self.report = report
