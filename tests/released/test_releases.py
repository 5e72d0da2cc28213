"""What a release froze stays as it is, and a new release is frozen beside it."""

import re
import shutil
import subprocess

import pytest

from scripts import ROOT
from scripts.releases import FOLDER, altered, freeze, frozen_manual, releases
from scripts.schema.released import RELEASED
from scripts.surface.contract import loads
from tests.released.conftest import unpack


@pytest.fixture
def copy(tmp_path):
    for folder in (FOLDER, "docs", "alembic"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    for file in ("README.md", "pyproject.toml"):
        shutil.copy(ROOT / file, tmp_path)
    return tmp_path


def test_the_files_of_releases_are_frozen():
    assert altered() == [], "Restore these files. If a test of them fails, it is the product that must change."
    assert {path.parent.name for path in (ROOT / FOLDER).glob("*/surface.json")} == set(releases())


def test_a_frozen_file_that_is_edited_removed_or_added_is_noticed(copy):
    manual = copy / FOLDER / "0.1.0" / "manual"
    (manual / "recall.txt").write_text("")
    (manual / "tools.txt").rename(manual / "skipped.txt")
    assert altered(copy) == ["0.1.0/manual/recall.txt", "0.1.0/manual/skipped.txt", "0.1.0/manual/tools.txt"]


def test_the_frozen_examples_are_those_of_the_released_commit(release):
    files = (ROOT / FOLDER / release.version / "manual").iterdir()
    assert {path.name: path.read_text(encoding="utf-8") for path in files} == frozen_manual(release.folder)


@pytest.mark.parametrize(("ci", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_a_missing_commit_fails_in_ci_and_is_skipped_elsewhere(ci, outcome, monkeypatch, tmp_path):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="whole history") as raised:
        unpack("0" * 40, tmp_path)
    assert raised.type is outcome


@pytest.mark.skipif(not shutil.which("git"), reason="git is not on the PATH")
def test_a_new_release_is_frozen_once(copy, url, monkeypatch):
    def git(*arguments):
        settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        return subprocess.run(["git", *settings, *arguments], cwd=copy, capture_output=True, text=True, check=True)

    project = copy / "pyproject.toml"
    project.write_text(re.sub(r'(?m)^version = ".*"', 'version = "99.0.0"', project.read_text()))
    monkeypatch.setattr("scripts.releases.numbers", lambda: ["9999"])
    with pytest.raises(SystemExit, match="make release-revision"):
        freeze(url, copy)
    (copy / RELEASED).write_text('{"9999": {}}')
    git("init")
    with pytest.raises(SystemExit, match="not committed"):
        freeze(url, copy)
    git("add", ".")
    git("commit", "--message", "Release")

    assert freeze(url, copy) == "99.0.0"
    new = releases(copy)["99.0.0"]
    assert (new["commit"], new["revision"]) == (git("rev-parse", "HEAD").stdout.strip(), "9999")
    assert "manual/quickstart.txt" in new["checksums"] and altered(copy) == []
    assert "python comind_pg.Comind" in loads((copy / FOLDER / "99.0.0" / "surface.json").read_text())
    with pytest.raises(SystemExit, match="has been released"):
        freeze(url, copy)
