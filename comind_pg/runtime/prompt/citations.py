"""The short ids by which a prompt names memories and steps. They mean nothing to a reader."""

import re
from collections.abc import Collection

# Code is matched only to be passed over, and so is `cost[s1]`, which is a subscript.
_CITATION = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`?| ?\[(m\d+)\]| ?(?<!\w)\[(s\d+)\]", re.DOTALL)


def citations(text: str) -> list[str]:
    return [label for match in _CITATION.finditer(text) if (label := match[1] or match[2])]


def without_citations(text: str, labels: Collection[str]) -> str:
    return _CITATION.sub(lambda match: "" if (match[1] or match[2]) in labels else match[0], text)
