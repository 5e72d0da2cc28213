"""Extraction for a weak model: one message a call, a bare list, examples as earlier turns, and code for the rest."""

import json
import re
from collections.abc import Sequence

from comind_pg.effects import Plan
from comind_pg.runtime.critic.proposals import Proposals, Proposed, pieces
from comind_pg.runtime.critic.reading import Reading
from comind_pg.runtime.english.clauses import only_asks, speakers_words
from comind_pg.runtime.english.words import sentences, stems
from comind_pg.runtime.llm.model_calls import ModelCaller
from comind_pg.runtime.llm.schemas import MOST_FACTS, Conclusion, Facts, Quote, Succession, Topics
from comind_pg.runtime.prompt.quoting import quoted
from comind_pg.secrets import masked
from comind_pg.types.llm import Message
from comind_pg.types.trace import Note

_INSTRUCTIONS = (
    "List the facts that the user states about themselves, their people and their work in the message: what they are, "
    "have, do, like, dislike and plan. Write each as one short sentence in the message's own words, starting with "
    '"User". Small talk and general questions have no facts. Add nothing.'
)
_EXAMPLES = {
    "I teach history at a school in Tartu.": ["User teaches history at a school in Tartu."],
    "How far away is the moon?": [],
    "My uncle keeps bees, and I can't stand honey. Any gift ideas for him?": [
        "User's uncle keeps bees.",
        "User can't stand honey.",
    ],
    "Finally passed the sailing exam!": ["User passed the sailing exam."],
    "haha great, thanks a lot": [],
    "I'm colour-blind, which chart style should I pick?": ["User is colour-blind."],
    "thinking of taking up fencing": ["User is thinking of taking up fencing."],
    "Swapped my Nokia for a Fairphone, by the way.": ["User now has a Fairphone."],
    "Which oil does my Vespa need? Always give me amounts in litres.": [
        "User has a Vespa.",
        "User always wants amounts in litres.",
    ],
    "Translate this poem into Dutch, and make it rhyme.": [],
    "Suggest a few museums in Riga, where I study.": ["User studies in Riga."],
    "tbh I don't enjoy opera": ["User does not enjoy opera."],
}
_COMPARING = (
    "You are given an earlier fact and a later fact about one person. "
    "Say whether the later fact replaces the earlier one, or whether both are still true."
)
_COMPARISONS = {
    ("User teaches at a school in Tartu.", "User was hired by Nestle."): "replaces",
    ("User has a parrot.", "User has two goldfish."): "both true",
    ("User lives in Porto.", "User works in Porto."): "both true",
    ("User has a Nokia.", "User got a Fairphone."): "replaces",
    ("User is engaged to Lars.", "User is single."): "replaces",
    ("User enjoys opera.", "User enjoys chess."): "both true",
    ("User's bank is Monzo.", "User's dentist is Dr Rao."): "both true",
    ("User cycles to work.", "User takes the tram to work."): "replaces",
}
_NAMING = "You are given a fact about the user, and a later message from them. Name the topic of each."
_TOPICS = {
    ("User teaches at a school in Tartu.", "Got hired by Nestle, starting Monday."): ("job", "job"),
    ("User has a parrot.", "I have two goldfish."): ("bird", "fish"),
    ("User lives in Porto.", "I work in Porto."): ("home", "workplace"),
    ("User has a Nokia.", "Picked up a Fairphone at last."): ("phone", "phone"),
    ("User enjoys opera.", "I've got into chess lately."): ("music", "games"),
    ("User is engaged to Lars.", "We called it off."): ("relationship", "relationship"),
    ("User's bank is Monzo.", "My new dentist is Dr Rao."): ("bank", "dentist"),
    ("User cycles to work.", "I take the tram in these days."): ("commute", "commute"),
    ("User's team is called Otters.", "We go by Herons from this season."): ("team name", "team name"),
    ("User has hay fever.", "I broke my toe."): ("allergy", "injury"),
}
_MOST_MESSAGE_TOKENS = 250
_MOST_WANTED_CHARACTERS = 400
_RULE = re.compile(r"\b(?:always|never|allerg\w+|intoleran\w+|must)\b", re.IGNORECASE)


def _with_examples(instructions: str, examples: Sequence[tuple[str, object]], text: str) -> list[Message]:
    turns = [
        message
        for said, reply in examples
        for message in (
            Message(role="user", content=said),
            Message(role="assistant", content=json.dumps(reply)),
        )
    ]
    return [Message(role="system", content=instructions), *turns, Message(role="user", content=text)]


def _conclusion(fact: str, label: str, note: Note, text: str) -> Conclusion:
    """The quote is the sentence that has most of the fact's words."""
    claimed = stems(fact)
    quote = max(sentences(text), key=lambda said: len(stems(said) & claimed))
    content = re.sub(r"\b(?:[Tt]he [Uu]ser|User)\b", lambda _: note.speaker or "The user", fact.strip())
    return Conclusion(
        type="CONSTRAINT" if _RULE.search(fact) else "FACT",
        content=content,
        evidence=[Quote(source=label, quote=quote)],
    )


def _facts(text: str, instructions: str, caller: ModelCaller) -> Plan[list[str]]:
    examples = [(quoted(said), {"facts": facts}) for said, facts in _EXAMPLES.items()]
    reply = yield from caller.ask("critic", _with_examples(instructions, examples, quoted(text)), Facts)
    said = sentences(text)
    if len(set(reply.facts)) < MOST_FACTS or len(said) < 2:
        return reply.facts
    first = yield from _facts("\n".join(said[: len(said) // 2]), instructions, caller)
    return first + (yield from _facts("\n".join(said[len(said) // 2 :]), instructions, caller))


def propose_in_small_steps(reading: Reading, caller: ModelCaller) -> Plan[Proposals]:
    instructions = _INSTRUCTIONS
    if wanted := reading.lens.worth_keeping:
        instructions += f"\nKeep only what fits this: {masked(wanted)[:_MOST_WANTED_CHARACTERS]}"
    found = Proposals()
    for label, note in reading.new.items():
        if note.role == "assistant":
            continue
        # It would take a quotation, or a general question, for a fact about the speaker.
        for text in pieces(speakers_words(masked(note.text)), _MOST_MESSAGE_TOKENS, caller.count):
            if not stems(text) or only_asks(text):
                continue
            facts = yield from _facts(text, instructions, caller)
            stated = stems(" ".join(said for said in sentences(text) if not only_asks(said)))
            asked = stems(text) - stated
            # As above, for a general question beside other sentences.
            facts = [fact for fact in facts if stems(fact) and (stems(fact) & stated or not stems(fact) & asked)]
            conclusions = [_conclusion(fact, label, note, text) for fact in dict.fromkeys(facts)]
            found.items += [Proposed(conclusion, {label: note}) for conclusion in conclusions]
    return found


def says_replaces(earlier: str, later: str, caller: ModelCaller) -> Plan[bool]:
    def spelt(earlier: str, later: str) -> str:
        return f"Earlier: {quoted(earlier)}\nLater: {quoted(later)}"

    examples = [(spelt(*facts), {"answer": answer}) for facts, answer in _COMPARISONS.items()]
    prompt = _with_examples(_COMPARING, examples, masked(spelt(earlier, later)))
    return (yield from caller.ask("critic", prompt, Succession)).answer == "replaces"


def says_same_topic(fact: str, message: str, caller: ModelCaller) -> Plan[bool]:
    def spelt(fact: str, message: str) -> str:
        return f"Fact: {quoted(fact)}\nLater message: {quoted(message)}"

    examples = [(spelt(*texts), {"fact_topic": old, "message_topic": new}) for texts, (old, new) in _TOPICS.items()]
    topics = yield from caller.ask("critic", _with_examples(_NAMING, examples, masked(spelt(fact, message))), Topics)
    old, new = stems(topics.fact_topic), stems(topics.message_topic)
    return bool(old and new) and (old <= new or new <= old)
