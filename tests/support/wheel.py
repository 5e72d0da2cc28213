"""Builds the package."""

import subprocess
import sys
import zipfile

from scripts import ROOT


def unpacked_wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(installed := folder / "installed")
    return installed
