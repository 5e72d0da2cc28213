"""The kinds of deed that requests, replies and tools speak of, so that "emailed" can meet `send_message`."""

import re
from dataclasses import dataclass
from functools import lru_cache

from comind_pg.runtime.english.prose import targets, without_targets
from comind_pg.runtime.english.words import stem, stems

# The verbs before the bar act on the world. Those after it are also said of words and ideas ("I added a verse").
_VERBS = {
    "send": "send email mail text message notify forward publish tweet submit dispatch invite ping contact post upload"
    " | share reply deliver inform alert call phone",
    "write": "| write save create store append add update edit modify change record put export overwrite replace insert"
    " generate make set log place fix patch apply dump persist jot mark",
    "delete": "purge wipe uninstall trash shred | delete remove erase clear discard destroy clean",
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
_IN_WORDS = re.compile(r"\W*(?:me|us)\b(?! (?:an? |the )?(?:email|message|text))", re.IGNORECASE)
_PARTICULAR = re.compile(r"\d|[@#…]|\b(?:[A-Z]\w+|the|an?|my|our|your?|all|it|them|him|her|this|that)\b")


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
    """A verb, and the words for what it is done to."""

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

    @property
    def has_an_object(self) -> bool:
        """It is done to something in particular. Without that, "email" or "book" is more likely a noun."""
        is_in_words = self.kind == "send" and _IN_WORDS.match(self.words)
        return bool(_PARTICULAR.search(without_targets(self.words))) and not is_in_words

    @property
    def is_outside(self) -> bool:
        """Whether it reaches outside the conversation, whatever tools there are."""
        if self.verb in WORLDLY:
            return self.has_an_object
        # An email or a script can be written in the reply, and so can the content of a file.
        if self.kind == "write":
            return self.verb in ("save", "store", "export") and "file" in self.things
        return self.kind not in (None, "read", "send") and bool(self.things)


@dataclass(frozen=True)
class Ability:
    """What a tool does, by its name and description. `kind` is None if they do not say."""

    tool: str
    kind: str | None
    # All that its description speaks of, as when creating an event also sends invitations.
    kinds: set[str]
    names: set[str]
    nouns: set[str]
    things: set[str]

    @staticmethod
    @lru_cache(maxsize=1024)
    def of(name: str, description: str) -> "Ability":
        parts = tokens(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
        first_sentence = description[:200].partition(". ")[0]
        verbs = [base(word) for word in [*parts[:1], *tokens(first_sentence)[:1], *parts[1:]]]
        further = re.findall(r"\b(?:also|and|will) (?=(\w+))", description[:2000])
        return Ability(
            tool=name,
            kind=next((KINDS[verb] for verb in verbs if verb), None),
            kinds={KINDS[verb] for word in [*parts, *further] if (verb := base(word))},
            names={stem(part) for part in parts},
            nouns=stems(" ".join(parts[1:] if verbs and verbs[0] else parts)),
            things=things(" ".join(parts)) or things(first_sentence),
        )

    def is_about(self, deed: Deed) -> bool:
        return bool(self.things & deed.things or self.nouns & stems(without_targets(deed.object)))

    def is_named_for(self, deed: Deed) -> bool:
        return stem(deed.verb) in self.names

    def serves(self, deed: Deed) -> bool:
        """Whether the tool is plainly made for the deed."""
        is_named = self.is_named_for(deed)
        # What is written may be wanted only as a text.
        if deed.verb == "write" and not is_named:
            return False
        if deed.verb in WORLDLY and (is_named or self.kind == deed.kind == "send"):
            return True
        # Whatever is booked, or put in a calendar, is a matter for the calendar's tool.
        if "calendar" in self.things and self.kind in ("write", "book") and deed.kind in ("write", "book"):
            return deed.verb == "book" or "calendar" in things(deed.words)
        return self.is_about(deed) and (is_named or deed.verb == "mark" or self.kind == deed.kind is not None)

    def could_do(self, deed: Deed) -> bool:
        """Generous: a command can do anything, and so can a tool that does not say what it does."""
        return (
            self.kind in (None, deed.kind) or deed.kind in self.kinds or self.serves(deed) or "command" in self.things
        )
