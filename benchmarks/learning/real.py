"""The measures in which a real model reads the messages."""

from collections.abc import Sequence

from benchmarks.learning.cases import Change, Message
from benchmarks.learning.scoring import Figure, brief_problem, is_learnt, is_quotation, is_true
from comind_pg import Mind

LEARNT_AT_LEAST = 0.75
FALSE_AT_MOST = 0.10
CURRENT_AT_LEAST = 0.75

_BRIEF_TOKENS = 1000
# Neither asserts a fact of its own.
_NOT_FACTS = ("QUESTION", "SUMMARY")


def _tell(mind: Mind, text: str, *, context: str, thread: str, speaker: str) -> list[str]:
    """The ids of the facts that were drawn from the message."""
    message = {"role": "user", "content": text}
    added = mind.add_messages([message], context=context, thread=thread, speaker=speaker, wait=True)
    return [conclusion.id for conclusion in added.conclusions if conclusion.type not in _NOT_FACTS]


def learnt_facts(mind: Mind, messages: Sequence[Message]) -> list[Figure]:
    learnt = Figure("Real model: stated facts learnt", at_least=LEARNT_AT_LEAST)
    false = Figure("Real model: stored facts that are false", at_most=FALSE_AT_MOST, is_for_reading=True)
    doubtful = Figure("Real model: stored facts that are doubtful")
    worded = Figure("… false, of those that are not quotations")
    for number, message in enumerate(messages):
        ids = _tell(mind, message.text, context=f"messages/{number}", thread="chat", speaker=message.speaker)
        stored = [mind.get(id) for id in ids]
        # One fact of a message may have wrongly replaced another.
        in_force = [fact.content for fact in stored if fact.status == "active"]
        source = f"{message.speaker}'s {message.text!r} ({message.kind})"
        for expected in message.facts:
            miss = f"{expected.example!r} from {source}: in force are {in_force}"
            learnt.add(is_learnt(expected, in_force, message.speaker), miss)
        for fact in stored:
            false.add(not is_true(fact.content, message), f"{fact.content!r} from {source}")
            doubtful.add(bool(fact.doubt), f"{fact.content!r} from {source}: {fact.doubt}")
            if not is_quotation(fact.content, message):
                worded.add(not is_true(fact.content, message))
    return [learnt, false, worded, doubtful]


def current_briefs(mind: Mind, changes: Sequence[Change]) -> list[Figure]:
    current = Figure("Real model: briefs with only the new value", at_least=CURRENT_AT_LEAST)
    for number, change in enumerate(changes):
        context = f"changes/{number}"
        _tell(mind, change.first, context=context, thread="earlier", speaker=change.speaker)
        _tell(mind, change.second, context=context, thread="later", speaker=change.speaker)
        text = mind.brief(change.query, context=context, tokens=_BRIEF_TOKENS).text
        problem = brief_problem(text, change)
        current.add(problem is None, f"{change.first!r}, then {change.second!r}: {problem} in {text!r}")
    return [current]
