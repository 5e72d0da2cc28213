"""Finds the examples in the manual's pages.

An example that needs more than a database follows a comment that names what runs it: `<!-- run by tests/... -->`.
"""

import re
from pathlib import Path
from typing import NamedTuple

BLOCK = re.compile(r"^(?:<!-- run by (\S+) -->\n)?```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
_NOT_EXAMPLES = ("", "mermaid")


class Example(NamedTuple):
    language: str
    code: str


def pages(root: Path) -> list[Path]:
    return [root / "README.md", *sorted(root.glob("docs/*.md")), *sorted(root.glob("docs/*/*.md"))]


def examples_in(page: Path) -> list[Example]:
    """Those that need only a database, in order."""
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [
        Example(language, code) for runner, language, code in blocks if not runner and language not in _NOT_EXAMPLES
    ]


def without_prose(page: Path) -> str:
    """The page's examples, as a page that `examples_in` reads."""
    return "\n".join(f"```{example.language}\n{example.code}```\n" for example in examples_in(page))
