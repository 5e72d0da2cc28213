"""Splits the schema into statements, and writes those that turn one version's routines into another's."""

import re

# What a semicolon, comma or bracket means nothing inside of.
_OPAQUE = re.compile(r"--[^\n]*|'[^']*'|\"[^\"]*\"|(\$\w*\$).*?\1|\bBEGIN ATOMIC\b.*?^END\b", re.DOTALL | re.MULTILINE)
_ROUTINE = re.compile(r"CREATE (?:FUNCTION|PROCEDURE) ([\w.]+)\(.*?(?=\bLANGUAGE\b)", re.DOTALL)
_COMMENT = re.compile(r"COMMENT ON (?:FUNCTION|PROCEDURE) ([\w.]+)")


def _masked(sql: str) -> str:
    return _OPAQUE.sub(lambda found: (" " if found[0].startswith("--") else "_") * len(found[0]), sql)


def split(sql: str) -> list[str]:
    return [sql[found.start() : found.end()] for found in re.finditer(r"[^;\s][^;]*;", _masked(sql))]


def _routines(statements: list[str]) -> dict[str, tuple[str, str]]:
    """The name and the statement of each, by its heading: all that CREATE OR REPLACE may be unable to change."""
    return {" ".join(found[0].split()): (found[1], text) for text in statements if (found := _ROUTINE.match(text))}


def _drop(name: str, statement: str) -> str:
    masked, parameters, depth = _masked(statement), [""], 0
    for character in masked[masked.index("(") + 1 :]:
        depth += (character in "([") - (character in ")]")
        if depth < 0:
            break
        if character == "," and depth == 0:
            parameters.append("")
        else:
            parameters[-1] += character
    signature = ", ".join(" ".join(parameter.split()).partition(" DEFAULT ")[0] for parameter in parameters)
    return f"DROP ROUTINE IF EXISTS {name}({signature});"


def changes(old_schema: str, new_schema: str) -> str:
    """SQL for the changed routines, after a comment for each other change, which must be written by hand."""
    old, new = split(old_schema), split(new_schema)
    before, after = _routines(old), _routines(new)
    changed = [routine for heading, routine in after.items() if before.get(heading) != routine]
    gone = [routine for heading, routine in reversed(before.items()) if heading not in after]
    names = {name for name, _ in changed}
    by_hand = [
        f"-- To write by hand, {kind}: {text.splitlines()[0][:90]}"
        for kind, these, others in (("old", old, new), ("new", new, old))
        for text in these
        if text not in others and not _ROUTINE.match(text) and not _COMMENT.match(text)
    ]
    return "\n".join(
        [
            *by_hand,
            *(_drop(name, text) for name, text in gone if name in names),
            *(text.replace("CREATE ", "CREATE OR REPLACE ", 1) for _, text in changed),
            *(text for text in new if (found := _COMMENT.match(text)) and (found[1] in names or text not in old)),
            *(_drop(name, text) for name, text in gone if name not in names),
            "CALL comind_private.keep_plans_light();",
        ]
    )
