"""How stored text appears in a prompt: on one line, in quotes that it cannot close."""

import json
import re
from collections.abc import Callable

from comind_pg.runtime.english.dates import local_date
from comind_pg.secrets import masked
from comind_pg.types.lens import LensGoal
from comind_pg.types.trace import Note

_OTHER_LINE_BREAKS = re.compile("[\x85\u2028\u2029]")
_JSON = json.JSONEncoder(ensure_ascii=False)


def quoted(text: object) -> str:
    return _OTHER_LINE_BREAKS.sub(lambda match: f"\\u{ord(match[0]):04x}", _JSON.encode(text))


def memory_speller(label: str, note: Note) -> Callable[[str], str]:
    """Makes the note's line from its text, masked and perhaps cut."""
    parts = [f"[{label}]", str(local_date(note))]
    if note.type != "OBSERVATION":
        parts += [note.type, f"key={quoted(masked(note.key))}" if note.key else ""]
    else:
        parts.append(f"said by {quoted(masked(note.speaker))}" if note.speaker else "said" if note.role else "noted")
        if note.role:
            parts.append(f"({note.role if note.role in ('user', 'assistant') else quoted(masked(note.role))})")
    if note.modality not in (None, "actual"):
        parts.append(f"({note.modality})")
    marks = {
        "unconfirmed": note.doubt is not None,
        "outdated": note.outdated,
        "stale": note.stale,
        "closed": note.status == "closed",
    }
    parts += [f"({mark})" for mark, applies in marks.items() if applies]
    head = " ".join(filter(None, parts))
    return lambda text: f"{head}: {quoted(text)}"


def memory_text(note: Note) -> str:
    """For a tool's result, where a memory has no short id."""
    return memory_speller("", note)(masked(note.text)).removeprefix("[] ")


def goal_line(label: str, goal: LensGoal) -> str:
    return f"[{label}] {quoted(masked(goal.text))} (weight {goal.weight:g})"
