"""What the critic reads, and a proposal once its evidence has been found there."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, Self

from comind_pg.runtime.english.change import tells_of_change
from comind_pg.runtime.english.clauses import Clause, clauses, is_english
from comind_pg.runtime.english.dates import RelativeDate, replaced
from comind_pg.runtime.english.people import USER, Subject, introduced_names, subject_of, without_subject
from comind_pg.runtime.english.words import folded, stems, words
from comind_pg.runtime.prompt.compiler import goal_labels
from comind_pg.types.lens import Lens
from comind_pg.types.trace import Note, Packet

# The types that say how things are. The others ask, intend or deduce.
STATEMENTS = ("FACT", "DECISION", "CONSTRAINT")

_MOST_MEMORIES = 24
_MOST_GOALS = 12
_MOST_RECENT = 3
_MESSAGE, _REPLY = "u", "a"
# Words with which a conclusion frames what was said.
_FRAMING = stems("decided chose prefers wants plans needs named called currently recently")


def name_words(name: str | None) -> set[str]:
    return {folded(word) for word in words(name or "")}


@dataclass(frozen=True, kw_only=True)
class Reading:
    """New messages and some memories, each by the label that a prompt gives it."""

    context: str
    new: Mapping[str, Note]
    memories: Mapping[str, Note]
    lens: Lens
    # The messages before the new ones in their thread, oldest first.
    earlier: Sequence[Note] = ()
    # All that the assistant had before it.
    shown: Sequence[Note] = ()

    @classmethod
    def of_turn(cls, packet: Packet, message: Note, reply: Note) -> Self:
        # The last exchange gives the new one its sense; after it, what was recalled matters most.
        recent = [shown for shown in packet.shown if shown.section == "recent"]
        others = [shown for shown in packet.shown if shown.section != "recent"]
        nearest = (recent[:_MOST_RECENT] + others + recent[_MOST_RECENT:])[:_MOST_MEMORIES]
        return cls(
            context=packet.context,
            new={_MESSAGE: message, _REPLY: reply},
            memories={str(shown.label): shown.memory for shown in nearest},
            lens=packet.lens,
            earlier=sorted((shown.memory for shown in recent), key=lambda note: (note.at, note.id)),
            shown=[message, *(shown.memory for shown in packet.shown)],
        )

    @classmethod
    def of_episode(cls, context: str, notes: list[Note], *, earlier: list[Note], known: list[Note], lens: Lens) -> Self:
        return cls(
            context=context,
            new={f"n{number}": note for number, note in enumerate(notes, 1)},
            memories={f"m{number}": note for number, note in enumerate(known + earlier, 1)},
            lens=lens,
            earlier=earlier,
            shown=[note for note in notes + earlier + known if note.role != "assistant"],
        )

    @cached_property
    def goals(self) -> dict[str, str]:
        return dict(list(goal_labels(self.lens).items())[:_MOST_GOALS])

    @cached_property
    def participants(self) -> set[str]:
        return {word for note in (*self.earlier, *self.new.values()) for word in name_words(note.speaker)}

    def own_names(self, note: Note) -> set[str]:
        """What the one who said it may be called."""
        if note.speaker:
            return name_words(note.speaker)
        said = " ".join(other.text for other in (*self.new.values(), *self.memories.values()) if other.role == "user")
        return (name_words(self.context) | name_words(" ".join(introduced_names(said)))) - self.participants

    def before(self, note: Note) -> list[Note]:
        """The last messages before it, which it may answer or refer to."""
        thread = [*self.earlier, *self.new.values()]
        place = next((place for place, other in enumerate(thread) if other.id == note.id), 0)
        return thread[:place][-_MOST_RECENT:]


def find_quote(quote: str, text: str) -> str | None:
    """The span of the text that is quoted, whatever the model did to case, spacing and punctuation."""
    quoted = words(quote.replace(",", " "))
    pattern = r"[\W_]*".join(map(re.escape, quoted))
    match = re.search(rf"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])", text, re.IGNORECASE) if quoted else None
    return match[0] if match else None


def overlaps(quote: str, part: str) -> bool:
    """Whether a part of a text lies in a quote from it, or the quote in the part."""
    quoted, bare = (f" {' '.join(words(text))} " for text in (quote, part))
    return bare in quoted or quoted in bare


@dataclass(frozen=True)
class Cited:
    note: Note
    quote: str
    is_new: bool


@dataclass(frozen=True)
class Objection:
    """A `certain` one rejects a claim. A `doubt` needs a judge. An `unread` claim is one that code cannot check."""

    kind: Literal["certain", "doubt", "unread"]
    reason: str
    # A wrong subject contradicts nothing, so for this doubt it is not enough that the judge finds no contradiction.
    needs_entailment: bool = False


@dataclass(frozen=True, kw_only=True)
class Claim:
    reading: Reading
    type: str
    text: str
    # New messages come first.
    evidence: list[Cited]
    stated_subject: str | None = None
    key: str | None = None
    modality: str | None = None
    # The facts in force that are nearest to it.
    known: list[Note] = field(default_factory=list)
    # Phrases such as "yesterday" in its text, and in its sources.
    dates: Sequence[RelativeDate] = ()
    source_dates: Sequence[RelativeDate] = ()

    @property
    def source(self) -> Note:
        return self.evidence[0].note

    @cached_property
    def own_names(self) -> set[str]:
        return self.reading.own_names(self.source)

    @cached_property
    def subject(self) -> Subject:
        inferred = subject_of(self.text, self.own_names)
        if inferred.owner is None and self.stated_subject:
            return subject_of(self.stated_subject, self.own_names)
        return inferred

    @property
    def is_about_speaker(self) -> bool:
        return self.subject.owner == USER and not self.subject.is_possessive

    @cached_property
    def predicate(self) -> str:
        return without_subject(self.text, self.own_names)

    @cached_property
    def undated(self) -> str:
        return replaced(self.text, self.dates, lambda _: "then")

    @cached_property
    def substance(self) -> set[str]:
        """The stems of what it says, without those of the participants."""
        names = stems(" ".join(self.own_names | self.reading.participants))
        found = stems(self.undated) - names
        return found - _FRAMING or found

    @cached_property
    def source_text(self) -> str:
        return "\n".join(cited.note.text for cited in self.evidence)

    @cached_property
    def source_clauses(self) -> list[Clause]:
        return [clause for cited in self.evidence for clause in clauses(cited.note.text)]

    @cached_property
    def quoted_clauses(self) -> list[Clause]:
        quotes = [cited.quote for cited in self.evidence]
        quoted = [clause for clause in self.source_clauses if any(overlaps(quote, clause.text) for quote in quotes)]
        return quoted or [Clause(text=quote, sentence=quote) for quote in quotes]

    @cached_property
    def bearing(self) -> list[Clause]:
        """The clauses that have most of its words. A quote can leave out a "not", so these may lie outside it."""
        most = max((len(clause.stems & self.substance) for clause in self.source_clauses), default=0)
        if not most:
            return self.quoted_clauses
        best = [clause for clause in self.source_clauses if len(clause.stems & self.substance) == most]
        return [clause for clause in best if clause in self.quoted_clauses] or best

    @cached_property
    def matched(self) -> set[str]:
        return self.substance & {found for clause in self.bearing for found in clause.stems}

    @cached_property
    def passage(self) -> str:
        """The sentences that bear on it."""
        return " ".join(dict.fromkeys(clause.sentence for clause in self.bearing))

    @cached_property
    def background(self) -> str:
        """What its source may refer to without naming it."""
        return "\n".join(note.text for note in (*self.reading.before(self.source), *self.known))

    @cached_property
    def keyed(self) -> Note | None:
        """The fact in force that holds its key."""
        return next((note for note in self.known if note.key and note.key == self.key), None)

    @cached_property
    def wording(self) -> str:
        """All the words in which it was said and proposed."""
        return " ".join([self.text, self.passage, *(cited.quote for cited in self.evidence)])

    @cached_property
    def tells_of_change(self) -> bool:
        return tells_of_change(self.wording)

    @cached_property
    def has_english_source(self) -> bool:
        return is_english(self.source_text)
