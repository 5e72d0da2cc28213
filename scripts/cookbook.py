"""Reads the queries of docs/guides/cookbook.md, for its test and its benchmark."""

import re

from psycopg import sql

from scripts import ROOT

PAGE = ROOT / "docs" / "guides" / "cookbook.md"


def queries(**variables: str) -> dict[str, str]:
    """Each question's query, with its psql variables filled in."""
    found = {}
    for section in PAGE.read_text(encoding="utf-8").split("\n## ")[1:]:
        [query] = re.findall(r"^```sql\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
        found[section.splitlines()[0]] = re.sub(r":'(\w+)'", lambda name: sql.quote(variables[name[1]]), query)
    return found
