"""Each release, taken from git and run in a process of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

import scripts.releases
from scripts.releases import releases

STORY = Path(__file__).with_name("story.py")


@dataclass
class ReleasedPackage:
    version: str
    revision: str
    folder: Path

    def run(self, *steps):
        """Each step is a function of story.py and its arguments. They share one process, and it gives their results."""
        finished = subprocess.run(
            [sys.executable, "-P", STORY, self.folder],
            input=json.dumps([[function.__name__, *arguments] for function, *arguments in steps], default=str),
            env=os.environ | {"PYTHONPATH": str(self.folder)},
            capture_output=True,
            text=True,
        )
        assert finished.returncode == 0, f"Version {self.version} failed:\n{finished.stderr}"
        return json.loads(finished.stdout)


def unpack(commit, folder):
    try:
        scripts.releases.unpack(commit, folder)
    except (FileNotFoundError, subprocess.CalledProcessError):
        reason = f"git cannot give the released commit {commit:.7}: use a clone with its whole history"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason)


@pytest.fixture(scope="session", params=releases())
def release(request, tmp_path_factory):
    record, folder = releases()[request.param], tmp_path_factory.mktemp("release")
    unpack(record["commit"], folder)
    return ReleasedPackage(version=request.param, revision=record["revision"], folder=folder)
