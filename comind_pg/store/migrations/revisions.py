"""The schema's history, as this version of the package ships it."""

from dataclasses import dataclass
from pathlib import Path

from comind_pg.errors import InvalidInputError

_PACKAGE = Path(__file__).resolve().parents[2]
# A wheel carries sql/ and alembic/ inside the package; a checkout has them beside it.
FILES = _PACKAGE if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent
BASE = "base"


@dataclass(frozen=True)
class Revision:
    number: str
    previous: str
    stub: Path

    @property
    def upgrade(self) -> Path:
        return self.stub.with_suffix(".sql")

    @property
    def downgrade(self) -> Path:
        return self.stub.with_suffix(".down.sql")


def read(name: str) -> str:
    return (FILES / name).read_text(encoding="utf-8")


def history() -> list[Revision]:
    """Oldest first."""
    # Alembic is slow to import, and most runs do not need it.
    from alembic.script import ScriptDirectory

    scripts = reversed(list(ScriptDirectory(FILES / "alembic").walk_revisions()))
    return [Revision(script.revision, str(script.down_revision or BASE), Path(script.path)) for script in scripts]


def numbers() -> list[str]:
    return sorted(stub.name.partition("_")[0] for stub in FILES.glob("alembic/versions/[0-9]*.py"))


def resolve(name: str) -> str:
    """A revision's number, or "base"."""
    known = numbers()
    if name == "head":
        return known[-1]
    if name != BASE and name not in known:
        raise InvalidInputError(f"this version of comind-pg has no revision {name!r}: it has base, {', '.join(known)}")
    return name


def rank(revision: str) -> str:
    """Sorts in the order of history."""
    return "0000" if revision == BASE else revision
