"""The table of releases. Run as a script, it freezes what the checked-out commit promises, as a new release."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import TypedDict

import psycopg

from benchmarks.scratch import scratch_database
from comind_pg.store.migrations.revisions import numbers
from scripts import ROOT
from scripts.examples import pages, without_prose
from scripts.schema.released import checksum, released
from scripts.surface import current_surface
from scripts.surface.contract import dumps

FOLDER = "tests/released"
TABLE = f"{FOLDER}/releases.json"


class Release(TypedDict):
    commit: str
    revision: str
    checksums: dict[str, str]


def unpack(commit: str, folder: Path) -> Path:
    """Writes the commit's files into the folder. Raises if git lacks the commit, as in a shallow clone."""
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
    folder.mkdir(exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def releases(root: Path = ROOT) -> dict[str, Release]:
    return json.loads((root / TABLE).read_text(encoding="utf-8"))


def checksums(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): checksum(path) for path in files}


def altered(root: Path = ROOT) -> list[str]:
    """The files in the folders of releases that have been changed, removed or added."""
    names = set()
    for version, release in releases(root).items():
        differences = checksums(root / FOLDER / version).items() ^ release["checksums"].items()
        names |= {f"{version}/{name}" for name, _ in differences}
    return sorted(names)


def frozen_manual(root: Path) -> dict[str, str]:
    """The examples of each page that has any. They are kept as .txt, which no formatter touches."""
    return {f"{page.stem}.txt": text for page in pages(root) if (text := without_prose(page))}


def _git(root: Path, *arguments: str) -> str:
    return subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=True).stdout.strip()


def freeze(url: str, root: Path = ROOT) -> str:
    """`url` is a superuser's, of a database at head."""
    version = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    table, revision = releases(root), numbers()[-1]
    if version in table:
        sys.exit(f"Version {version} has been released. Raise the version in pyproject.toml.")
    if revision not in released(root):
        sys.exit(f"Revision {revision} is not released yet. Run `make release-revision`, and commit.")
    if _git(root, "status", "--porcelain"):
        sys.exit("A release is a commit, and there are changes that are not committed.")
    with psycopg.connect(url) as admin:
        surface = dumps(current_surface(admin))

    folder = root / FOLDER / version
    (folder / "manual").mkdir(parents=True)
    (folder / "surface.json").write_text(surface + "\n", encoding="utf-8")
    for name, text in frozen_manual(root).items():
        (folder / "manual" / name).write_text(text, encoding="utf-8")
    table[version] = Release(commit=_git(root, "rev-parse", "HEAD"), revision=revision, checksums=checksums(folder))
    (root / TABLE).write_text(json.dumps(table, indent=2) + "\n", encoding="utf-8")
    return version


if __name__ == "__main__":
    with scratch_database() as db:
        print(f"Version {freeze(db.url)} is frozen. Commit {FOLDER}/, and never rewrite the commit before it.")
