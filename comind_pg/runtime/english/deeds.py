"""The kinds of deed that requests, replies and tools speak of, so that "emailed" can meet `send_message`."""

import re
from dataclasses import dataclass

from comind_pg.runtime.english.prose import targets, without_targets
from comind_pg.runtime.english.words import stem, stems

# The verbs before the bar act on the world. Those after it are also said of words and ideas ("I added a verse").
_VERBS = {
    "send": "send email mail text message notify forward publish tweet submit dispatch invite ping contact post upload"
    " | share reply deliver inform alert call phone",
    "write": "| write save create store append add update edit modify change record put export overwrite replace insert"
    " generate make set log place fix patch apply dump persist jot mark",
    "delete": "purge wipe uninstall trash shred | delete remove erase clear drop discard destroy clean",
    "move": "| move rename copy archive back merge combine",
    "run": "execute install deploy restart reboot | run rerun launch start stop kill commit push build compile"
    " test trigger turn switch lock unlock enable disable close reset",
    "book": "book reserve pay purchase buy refund cancel reschedule | schedule order transfer charge arrange",
    "read": "download | read open search list fetch check look browse query scan inspect get find show view retrieve",
}
_IRREGULAR = (
    "send:sent write:wrote write:written overwrite:overwrote overwrite:overwritten put:put set:set reset:reset"
    " make:made run:ran run:run rerun:reran rerun:rerun build:built pay:paid buy:bought read:read"
)
_THINGS = {
    "file": "file folder directory log disk workspace",
    "mail": "email mail message inbox sms notification invitation invite channel slack",
    "calendar": "calendar meeting appointment event reservation booking flight hotel",
    "command": "command script test suite build migration shell server service package branch",
    "data": "database ticket account",
    "money": "payment money invoice order subscription",
    "web": "web internet online website url",
    "device": "light door alarm timer heating thermostat",
}

KINDS = {verb: kind for kind, verbs in _VERBS.items() for verb in verbs.split() if verb != "|"}
WORLDLY = {verb for verbs in _VERBS.values() for verb in verbs.partition("|")[0].split()}
PAST = {
    form: verb
    for verb in KINDS
    for form in (f"{verb.removesuffix('e')}ed", f"{verb}{verb[-1]}ed", f"{verb.removesuffix('y')}ied")
} | {pair.partition(":")[2]: pair.partition(":")[0] for pair in _IRREGULAR.split()}
_THING_OF = {noun + end: thing for thing, nouns in _THINGS.items() for noun in nouns.split() for end in ("", "s")}
_SOURCE = re.compile(
    r"\b(?:of|from|about|for|on(?! (?:disk|my|your)\b)|with|using|like|than|containing|saying)\b"
    r".*?(?= (?:to|into|as|called|named|on my|on your|(?:in|at)(?!.* (?:in)?to )) |$)",
    re.IGNORECASE,
)


def tokens(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.lower())


def base(word: str) -> str | None:
    """The known verb of which this is a form."""
    root = word.removesuffix("ing")
    forms = (word, PAST.get(word), word.removesuffix("s"), root, f"{root}e", root[:-1] if root != word else None)
    return next((form for form in forms if form in KINDS), None)


def things(text: str) -> set[str]:
    """The sorts of thing outside the conversation that it names."""
    named = {"mail" if "@" in target else "file" for target in targets(text)}
    return named | {_THING_OF[word] for word in tokens(without_targets(text)) if word in _THING_OF}


@dataclass(frozen=True)
class Deed:
    """A verb in its plain form, and the words for what it is done to."""

    verb: str
    words: str

    @property
    def kind(self) -> str | None:
        return KINDS.get(self.verb)

    @property
    def object(self) -> str:
        """In "a summary of a.txt to b.txt", nothing is done to a.txt."""
        return self.words if self.kind == "read" else _SOURCE.sub("", self.words)

    @property
    def things(self) -> set[str]:
        return things(self.object) | (things(self.verb) if self.kind == "send" else set())


@dataclass(frozen=True)
class Ability:
    """What a tool does, by its name and description. `kind` is None if they do not say."""

    kind: str | None
    names: set[str]
    nouns: set[str]
    things: set[str]

    @classmethod
    def of(cls, name: str, description: str) -> "Ability":
        parts = tokens(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
        description = description[:200].partition(". ")[0]
        verbs = [base(word) for word in [*parts[:1], *tokens(description)[:1], *parts[1:]]]
        kind = next((KINDS[verb] for verb in verbs if verb), None)
        nouns = stems(" ".join(parts[1:] if verbs and verbs[0] else parts))
        return cls(kind, {stem(part) for part in parts}, nouns, things(" ".join(parts)) or things(description))

    def is_about(self, deed: Deed) -> bool:
        return bool(self.things & deed.things or self.nouns & stems(without_targets(deed.object)))

    def could_do(self, deed: Deed) -> bool:
        """Generous: a command can do anything, and `update_event` can cancel a meeting."""
        if self.kind is None or deed.kind in (None, self.kind) or stem(deed.verb) in self.names:
            return True
        if self.kind == "run":
            return deed.kind != "send" and (not self.nouns & {"test"} or deed.kind == "read")
        if deed.kind == "delete":
            # Rewriting a file can remove a line from it, but not the file.
            return self.kind != "send" and self.kind != "read" and "file" not in deed.things
        if deed.kind == "send" or self.kind in ("read", "delete"):
            return self.kind != "read" and "file" not in self.things and (self.is_about(deed) or deed.verb == "cancel")
        if deed.kind in ("run", "book") and "file" in self.things:
            return False
        return self.is_about(deed) or not (deed.things and self.things)
