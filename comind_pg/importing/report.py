"""What an import tells its caller."""

from dataclasses import dataclass, field
from typing import Any

from comind_pg.errors import InvalidInputError

MAX_LISTED_BAD_ROWS = 20
MAX_LISTED_FILES = 20


@dataclass(frozen=True)
class BadRow:
    """A row that cannot be stored, and the line where it starts.

    Args:
        line: The line's number in the file, counted from 1.
        message: What is wrong with the row.
        file: The file that it is in, if the import has several.
    """

    line: int
    message: str
    file: str | None = None

    def __str__(self) -> str:
        place = f"line {self.line}" if self.file is None else f"{self.file}, line {self.line}"
        return f"{place}: {self.message}"


@dataclass
class ImportReport:
    """How the files were read, and what became of their rows.

    After a dry run it says what would become of them, and every row that is already stored counts as unchanged.

    Args:
        format: The format that the file was read in, such as "csv" or "chatgpt". Several are joined by commas.
        encoding: The encoding that it was read in, such as "utf-8", "utf-16-le" or "windows-1252".
        created: Rows that became new memories.
        updated: Rows that changed a memory from an earlier import.
        unchanged: Rows that were already stored, or that repeat an earlier row with the same id.
        erased: Rows whose memories were erased earlier, and so were not brought back.
        skipped: Messages with no text, and what is no part of a conversation: tool calls, notices, discarded replies.
        unembedded: Created or updated memories that have no vector yet.
        bad: Rows that cannot be stored.
        bad_rows: The first 20 of the bad rows, in the order of their files and lines.
        files: How many files were read.
        unread: Files in a folder or an archive that were not read, such as media and account details.
        unread_files: The names of the first 20 of those.
        users: End users whose rows got a context of their own.
        no_speaker: Rows that got neither a speaker nor a role.
        no_time: Rows that got no time, and so count from their import.
        unused_fields: For "speaker", "at" and "user", the file's fields that look like one and only went to metadata.
        replaced: Memories from an earlier reading of the file, which were removed in favour of its new rows.
        preview: After a dry run, the first 10 memories, each as the arguments of `remember`.
        has_local_times: Whether some times of day named no zone, and so were read in `timezone`.
        possible_formats: Formats that a file resembles, though it was read plainly. Give one as `format` to use it.
        left_shared: The ids of conclusions that stayed in a shared context when a source moved to a user's own.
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
    files: int = 0
    unread: int = 0
    unread_files: list[str] = field(default_factory=list)
    users: int = 0
    no_speaker: int = 0
    no_time: int = 0
    unused_fields: dict[str, list[str]] = field(default_factory=dict)
    replaced: int = 0
    preview: list[dict[str, Any]] = field(default_factory=list)
    has_local_times: bool = False
    possible_formats: list[str] = field(default_factory=list)
    left_shared: list[str] = field(default_factory=list)

    def describe_bad_rows(self) -> str:
        """The listed bad rows, one on each line, and how many more there are."""
        lines = [str(row) for row in self.bad_rows]
        if unlisted := self.bad - len(self.bad_rows):
            lines.append(f"and {unlisted:,} more")
        return "\n".join(f"  {line}" for line in lines)


def add_bad_row(report: ImportReport, row: BadRow) -> None:
    report.bad += 1
    report.bad_rows = sorted([*report.bad_rows, row], key=lambda bad: (bad.file or "", bad.line))[:MAX_LISTED_BAD_ROWS]


def add_unread_file(report: ImportReport, name: str) -> None:
    report.unread += 1
    if len(report.unread_files) < MAX_LISTED_FILES:
        report.unread_files.append(name)


class BadRowsError(InvalidInputError):
    """The file has bad rows, which `report` counts and lists. Nothing was stored.

    Args:
        name: What the message calls the file.
        report: The result of checking the file.
        advice: A last line for the message.
    """

    def __init__(self, name: str, report: ImportReport, advice: str = "") -> None:
        super().__init__(
            f"{name} has {report.bad:,} bad {'row' if report.bad == 1 else 'rows'}, so nothing was stored. "
            f"Fix the file, or pass --skip-bad to import the rest.\n{report.describe_bad_rows()}\n{advice}".rstrip()
        )
        self.report = report
