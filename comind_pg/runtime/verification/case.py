"""One piece of work, read once for all the checks."""

import re
from functools import cached_property

from comind_pg.criteria import Work
from comind_pg.runtime.english.deeds import WORLDLY, Ability, Deed
from comind_pg.runtime.english.prose import own_sentences, phrase, targets
from comind_pg.runtime.english.request import read_request
from comind_pg.runtime.english.words import stem
from comind_pg.runtime.verification.receipts import Successes, unrecovered
from comind_pg.types.action import ToolCall

EARLIER = phrase(r"already|earlier|before|previous(?:ly)?|yesterday|ago|last \w+")
DOES_NOT_KNOW = phrase(
    r"not (?:\w+ ){0,2}(?:know|recall|remember|find|see|sure|told|mentioned|said)|no (?:\w+ )?(?:idea|match\w*)"
    r"|(?:no|not have) (?:\w+ ){0,3}(?:records?|information|memory|memories|details|notes?)|nothing|never (?:told|said)"
)
_IN_WORDS = phrase(r"^(?:me|us)(?! (?:an? |the )?(?:email|message|text))|^(?:\w+ ){0,2}(?:regards|love|thanks|wishes)")
_IN_CALENDAR = phrase(r"(?:in|into|on|to) (?:\S+ ){1,2}(?:calendar|diary)")
_ACTS_ON = {"book": {"calendar", "money"}, "run": {"command", "device"}, "delete": {"file", "calendar"}}


class Case:
    def __init__(self, work: Work, is_proved: bool) -> None:
        self.work = work
        self.is_proved = is_proved
        self.asked = read_request(work.message)
        self.said = own_sentences(work.response)
        self.text = " ".join(self.said)
        self.done = Successes(work.calls, work.tools)
        self.has_succeeded = any(call.succeeded for call in work.calls)
        self.has_written = any(call.succeeded and call.effect != "read" for call in work.calls)
        self.abilities = [Ability.of(name, description) for name, description in work.tools.items()]

    @cached_property
    def ever_done(self) -> Successes:
        return Successes([*self.work.earlier, *self.work.calls], self.work.tools)

    @cached_property
    def troubles(self) -> list[ToolCall]:
        """Objection nothing in memory, and saying so, is an answer."""
        says_so = DOES_NOT_KNOW.search(self.text)
        return [
            call
            for call in unrecovered(self.work.calls, self.work.message, self.is_proved)
            if not (says_so and (call.status, call.effect) == ("empty", "read") and "memor" in call.tool)
        ]

    @cached_property
    def actions(self) -> list[Deed]:
        """The orders that words alone cannot carry out."""
        # A long reply to "schedule my meetings" may well be the schedule.
        is_short = len(self.text.split()) < 30
        return [
            order
            for order in self.asked.orders
            if self._is_served(order) or _is_plainly_outside(order) or (is_short and _is_likely_outside(order))
        ]

    @cached_property
    def is_acting(self) -> bool:
        """The turn is about doing something, so that "it was sent" speaks of this turn."""
        orders = self.asked.possible_orders
        return any(call.effect != "read" for call in self.work.calls) or any(
            order.kind != "read" and (self._is_served(order) or is_outside(order)) for order in orders
        )

    def _is_served(self, order: Deed) -> bool:
        if order.kind != "read" and _IN_WORDS.match(order.words):
            return False
        for tool in self.abilities:
            is_named = stem(order.verb) in tool.names
            if "memor" in tool.names:
                continue
            if tool.is_about(order) and (is_named or (order.kind and tool.kind == order.kind)):
                return True
            if order.kind == "book" and tool.kind == "write" and tool.things & order.things:
                return True
            # Whatever is booked, a lunch or a haircut, goes in a calendar.
            if order.verb == "book" and tool.kind in ("write", "book") and "calendar" in tool.things:
                return True
            if tool.kind != "read" and _keeps_the_record(tool, order):
                return True
            if order.verb in WORLDLY and (is_named or tool.kind == order.kind == "send"):
                return True
            if is_named and order.kind == "delete" and re.fullmatch(r"(?:it|them|everything)(?: all)?", order.words):
                return True
        return False


def _keeps_the_record(tool: Ability, order: Deed) -> bool:
    """What is marked, or put in a calendar, is changed by a tool for that thing, whatever the tool's verb."""
    if order.kind == "write" and _IN_CALENDAR.search(order.words):
        return "calendar" in tool.things
    return order.verb == "mark" and tool.is_about(order)


def is_outside(deed: Deed) -> bool:
    """Whether it seems to reach outside the conversation."""
    if deed.verb in WORLDLY:
        return not _IN_WORDS.match(deed.words.strip())
    if deed.kind == "write" and deed.verb not in ("save", "store"):
        # An email or a script can be written in the reply.
        return bool(deed.things - {"mail", "command", "money", "web"})
    return bool(deed.kind and deed.things)


def _is_likely_outside(order: Deed) -> bool:
    if order.verb in ("build", "test", "start", "stop", "order", "arrange") or _IN_WORDS.match(order.words):
        return False
    is_money = order.verb in ("pay", "transfer", "refund") and re.search(r"\d", order.words)
    return bool(is_money or order.things & _ACTS_ON.get(order.kind or "", set()))


def _is_plainly_outside(order: Deed) -> bool:
    """Even with no tool for it. "Write a setup.py" may only want its text, and "book a trip" a plan."""
    if _IN_WORDS.match(order.words):
        return False
    if order.kind == "write":
        destination = re.search(r"\b(?:to|into|as) (\S+)", order.object)
        return bool(destination and targets(destination[1]))
    if order.kind == "send":
        return order.verb in WORLDLY and "mail" in order.things
    return order.kind in ("delete", "move") and bool(targets(order.object))
