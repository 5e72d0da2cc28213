"""The contracts of the installed package: its extras, its programs, its Python, and variables that are no setting."""

import re
import tomllib

from scripts import ROOT
from scripts.examples import pages
from scripts.surface.contract import Contract, Entries

_VARIABLE = r"(?:COMIND|AUDIT|OPENAI|HF)_[A-Z_]*[A-Z]"


def _variables() -> set[str]:
    """Those that the manual names, and that the package has as a whole string."""
    manual = "".join(page.read_text(encoding="utf-8") for page in pages(ROOT))
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("comind_pg/**/*.py"))
    return set(re.findall(rf"\b{_VARIABLE}\b", manual)) & set(re.findall(f'"({_VARIABLE})"', source))


def contracts() -> Entries:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    yield from ((f"extra {extra}", Contract()) for extra in project["optional-dependencies"] if extra != "dev")
    yield from ((f"program {program}", Contract()) for program in project["scripts"])
    yield "minor version of Python 3", Contract(low=int(project["requires-python"].removeprefix(">=3.")))
    yield from ((f"variable {name}", Contract()) for name in _variables())
