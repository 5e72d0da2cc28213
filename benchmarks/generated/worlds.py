"""Builds the tenants of the set, each with its memories and its labelled questions."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from benchmarks.generated.wording import PEOPLE, PROJECTS, SURROUNDINGS, Dice

NOW = datetime(2025, 6, 1, 12, tzinfo=UTC)
NEWER, PAST, STANDING = "newer beats outdated", "the past", "still true"
GOAL, IDENTIFIER, NOTE = "goal steers", "identifier", "note"
KINDS = (NEWER, PAST, STANDING, GOAL, IDENTIFIER, NOTE)
GAPS_IN_DAYS = {"hours": (0.1, 0.9), "days": (1, 14), "weeks": (14, 90), "months": (90, 365)}
FIRST_PERSON = {"does {s}": "do I", "did {s}": "did I", "{s}'s": "my", "is {s}": "am I"}


@dataclass(frozen=True)
class Question:
    """It is passed if `wanted` is among the hits, ahead of all its `rivals`. Those are source ids."""

    kind: str
    text: str
    wanted: str
    rivals: tuple[str, ...]
    traits: tuple[str, ...] = ()
    goal: str | None = None


@dataclass
class World:
    name: str
    memories: list[dict[str, Any]] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)

    def add(self, content: str, days_ago: float, **fields: str | None) -> str:
        source_id = str(len(self.memories))
        at = NOW - timedelta(seconds=round(days_ago * 86400))
        self.memories.append({"content": content, "at": at, "source_id": source_id, **fields})
        return source_id


@dataclass
class Chat:
    """A world in which people talk, either of their own lives or of projects."""

    dice: Dice
    world: World
    speakers: list[str]
    projects: list[str]

    def chatter(self) -> str:
        chatter = SURROUNDINGS["chatter"]["projects" if self.projects else "people"]
        return self.dice.choice(chatter["lines"]).format(v=self.dice.choice(self.projects or chatter["fillers"]))

    def say(self, content: str, days_ago: float, speaker: str | None = None) -> str:
        """Two times in three it is in a thread, with chatter around it."""
        thread = f"thread {len(self.world.memories)}" if self.dice.random() < 2 / 3 else None
        for minutes in self.dice.sample((-2, -1, 1, 2), self.dice.randint(1, 3)) if thread else ():
            self.world.add(self.chatter(), days_ago + minutes / 1440, speaker=self.anyone(), thread=thread)
        return self.world.add(content, days_ago, speaker=speaker or self.anyone(), thread=thread)

    def anyone(self) -> str:
        return self.dice.choice(self.speakers)

    def ask(self, wordings: list[str], subject: str) -> str:
        if len(self.speakers) == 1:
            for third, first in FIRST_PERSON.items():
                wordings = [wording.replace(third, first) for wording in wordings]
        return self.dice.word(wordings, subject)

    def tell(self, matter: dict[str, list[str]], subject: str) -> None:
        """A statement and what follows it: one time in four an aside, and otherwise an update."""
        dice, questions = self.dice, self.world.questions
        speaker = None if self.projects else subject
        old_value, new_value = dice.sample(matter["values"], 2)
        gap = dice.choice(list(GAPS_IN_DAYS))
        later = dice.uniform(0.1, 120)
        earlier = later + dice.uniform(*GAPS_IN_DAYS[gap])
        first = self.say(dice.word(matter["stated"], subject, old_value), earlier, speaker)
        asked = self.ask(matter["asked"], subject)
        if dice.random() < 1 / 4:
            aside = self.say(dice.word(matter["aside"], subject, old_value), later, speaker)
            questions.append(Question(STANDING, asked, first, (aside,)))
            return
        manner = "stated" if dice.random() < 1 / 4 else "updated"
        second = self.say(dice.word(matter[manner], subject, new_value), later, speaker)
        traits = (f"{gap} apart", "in the same words" if manner == "stated" else "in other words")
        questions.append(Question(NEWER, asked, second, (first,), traits))
        questions.append(Question(PAST, self.ask(matter["past"], subject), first, (second,)))


def _chat(dice: Dice, name: str, speakers: int, projects: int = 0) -> World:
    cast = dice.sample(SURROUNDINGS["people"], speakers), dice.sample(SURROUNDINGS["projects"], projects)
    chat = Chat(dice, World(name), *cast)
    for subject in chat.projects or chat.speakers:
        for matter in (PROJECTS if projects else PEOPLE).values():
            chat.tell(matter, subject)
    for _ in range(20):
        chat.say(chat.chatter(), dice.uniform(0.1, 480))
    return chat.world


def _goals(dice: Dice) -> World:
    chat = Chat(dice, World("goals"), ["Ann"], [])
    serving = {
        goal: [chat.world.add(text, dice.uniform(1, 90)) for text in dice.half(texts)]
        for goal, texts in SURROUNDINGS["goals"].items()
    }
    for _ in range(30):
        chat.say(chat.chatter(), dice.uniform(0.1, 90))
    for goal, own in serving.items():
        others = tuple(id for ids in serving.values() for id in ids if id not in own)
        for text in dice.half(SURROUNDINGS["vague"]):
            chat.world.questions += [Question(GOAL, text, wanted, others, goal=goal) for wanted in own]
    return chat.world


def _identifiers(dice: Dice) -> World:
    world = World("identifiers")
    for family in SURROUNDINGS["identifiers"]:
        a, b, c, d = dice.sample("123456789", 4)
        numbers = (a + b + c, a + c + b, b + a + c, a + b + d, d + b + c, a + b + c + d, a + b, c + b + a)
        twins = {
            name: world.add(dice.word(family["stated"], name, part), dice.uniform(0.1, 480))
            for number, part in zip(numbers, SURROUNDINGS["parts"]["names"], strict=True)
            for name in [family["shape"].format(n=number)]
        }
        for name, own in twins.items():
            others = tuple(id for id in twins.values() if id != own)
            world.questions.append(Question(IDENTIFIER, dice.word(family["asked"], name), own, others))
    return world


def _notes(dice: Dice) -> World:
    """Half stand alone, and half are the paragraphs of two documents."""
    world = World("notes")
    texts = dice.sample(list(SURROUNDINGS["notes"]), len(SURROUNDINGS["notes"]))
    groups = [texts[:5], texts[5:10], *([text] for text in texts[10:])]
    ids = [world.add("\n\n".join(group), dice.uniform(0.1, 480)) for group in groups]
    for own, group in zip(ids, groups, strict=True):
        others = tuple(id for id in ids if id != own)
        world.questions += [Question(NOTE, dice.word(SURROUNDINGS["notes"][text]), own, others) for text in group]
    return world


def generate(seed: int) -> list[World]:
    dice = Dice(seed)
    worlds = [
        *(_chat(dice, f"friends {number}", speakers=3) for number in range(2)),
        *(_chat(dice, f"diary {number}", speakers=1) for number in range(3)),
        *(_chat(dice, f"team {number}", speakers=4, projects=3) for number in range(3)),
        _goals(dice),
        _identifiers(dice),
        _notes(dice),
    ]
    for world in worlds:
        # The order of arrival must say nothing of the order in time.
        dice.shuffle(world.memories)
    return worlds
