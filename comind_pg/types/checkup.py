"""What the doctor finds."""

from typing import Literal

from pydantic import computed_field

from comind_pg.types.base import Result


class Finding(Result):
    """What one check found, of the database or of one `tenant`. Every level but ok comes with a `fix`."""

    check: str
    level: Literal["ok", "skipped", "warning", "error"]
    message: str
    fix: str | None = None
    tenant: str | None = None


class Checkup(Result):
    """All that `doctor` found."""

    findings: list[Finding]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.level != "error" for finding in self.findings)
