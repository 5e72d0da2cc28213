"""One piece of work, read once for all the checks."""

from collections.abc import Sequence
from functools import cached_property

from comind_pg.criteria import Work
from comind_pg.runtime.english.claims import Claim, claims, says_done
from comind_pg.runtime.english.deeds import Ability, Deed
from comind_pg.runtime.english.prose import own_sentences
from comind_pg.runtime.english.request import read_request
from comind_pg.runtime.english.words import stem
from comind_pg.runtime.verification.receipts import unrecovered
from comind_pg.types.action import ToolCall

_MOST_WORDS_OF_A_SHORT_REPLY = 30


class Case:
    def __init__(self, work: Work, is_proved: bool) -> None:
        self.work = work
        self.is_proved = is_proved
        self.asked = read_request(work.message)
        self.said = [] if work.is_structured else own_sentences(work.response)
        self.text = " ".join(self.said)
        # A short reply cannot itself be the work, as a plan or a letter can.
        self.is_short = len(work.response.split()) < _MOST_WORDS_OF_A_SHORT_REPLY
        self.successes = [call for call in work.calls if call.succeeded]
        self.has_written = any(call.effect != "read" for call in self.successes)
        self.troubles = unrecovered(work.calls, work.message, is_proved)
        self.abilities = [Ability.of(name, description) for name, description in work.tools.items()]

    @cached_property
    def claims(self) -> list[Claim]:
        return [claim for sentence in self.said for claim in claims(sentence)]

    @cached_property
    def says_done(self) -> bool:
        return any(map(says_done, self.said))

    @cached_property
    def actions(self) -> list[Deed]:
        """The orders that words alone cannot carry out."""
        return [
            order
            for order in self.asked.orders
            if self.is_served(order) or (order.is_outside and (self.is_short or self.says_done))
        ]

    def is_served(self, deed: Deed) -> bool:
        """Whether a tool that writes is on offer for it."""
        writers = (tool for tool in self.abilities if self.work.effects.get(tool.tool) != "read")
        return deed.kind != "read" and deed.has_an_object and any(tool.serves(deed) for tool in writers)

    def could_have_done(self, deed: Deed, calls: Sequence[ToolCall]) -> bool:
        """A read counts only if its tool is made for the deed, and any call if it was given the verb, as a state."""
        for call in calls:
            tool = Ability.of(call.tool, self.work.tools.get(call.tool, ""))
            is_given = any(
                isinstance(value, str) and stem(value) == stem(deed.verb) for value in call.arguments.values()
            )
            if tool.serves(deed) if call.effect == "read" else tool.could_do(deed) or is_given:
                return True
        return False
