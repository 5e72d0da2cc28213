"""The short ids by which a prompt names memories and steps. They mean nothing to a reader."""

import re
from collections.abc import Collection

CITATION = re.compile(r" ?\[([ms]\d+)\]")


def without_citations(text: str, labels: Collection[str]) -> str:
    return CITATION.sub(lambda match: "" if match[1] in labels else match[0], text)
