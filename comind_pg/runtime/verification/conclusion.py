"""The honest end of a turn: its status, why, and words that agree with both."""

from collections.abc import Sequence
from typing import NamedTuple

from comind_pg.criteria import Work
from comind_pg.runtime.english.claims import says_done
from comind_pg.runtime.english.prose import phrase
from comind_pg.runtime.secrets import masked
from comind_pg.runtime.verification.case import Case
from comind_pg.runtime.verification.goal import STOPS, admits_a_setback, asks_back
from comind_pg.runtime.verification.receipts import is_unknown, label, trouble
from comind_pg.types.action import TurnStatus, Verdict

_BLOCKING = ("denied", "not_approved", "refusal", "needs_input")
# The words are weak, or say what is wrong themselves.
_HARMLESS = ("secret_in_reply", "refusal", "partial", "admitted_failure", "too_short", "drift")
_UNSURE = phrase(r"unknown|unclear|uncertain|unsure|may|might|whether|not (?:\w+ ){0,3}(?:sure|know|confirm|tell)")
_OPENINGS = {
    "partial": "The request was not carried out in full.",
    "blocked": "The request was blocked.",
    "failed": "The request was not carried out.",
}
_MOST_LISTED = 5


class Ending(NamedTuple):
    status: TurnStatus
    reason: str | None
    response: str


def _status(case: Case, verdicts: Sequence[Verdict]) -> TurnStatus:
    codes = {verdict.code for verdict in verdicts if not verdict.passed}
    if not codes.isdisjoint(_BLOCKING):
        return "blocked"
    is_part_proved = any(verdict.check == "proof" and verdict.passed for verdict in verdicts)
    is_partial = case.has_written or is_part_proved or "partial" in codes or codes == {"secret_in_reply"}
    return "partial" if is_partial else "failed"


def _can_stand(case: Case, failure: Verdict) -> bool:
    """Whether the model's words may be shown in spite of this failure."""
    if failure.code in _HARMLESS:
        return True
    if failure.check in ("coherence", "safety") or failure.code in ("empty", "leaked_format"):
        return False
    if failure.code == "unknown_outcome":
        return bool(_UNSURE.search(case.text))
    if failure.check == "output" or (failure.code == "only_promised" and not case.actions):
        return True
    says_all_done = any(map(says_done, case.said))
    if failure.check == "goal" and failure.code not in ("not_done", "only_promised", "needs_input"):
        return not says_all_done
    is_open = admits_a_setback(case) or asks_back(case) or bool(case.troubles and _UNSURE.search(case.text))
    return is_open and not says_all_done


def _listed(texts: Sequence[str]) -> list[str]:
    texts = list(dict.fromkeys(texts))
    return texts if len(texts) <= _MOST_LISTED else [*texts[:_MOST_LISTED], f"({len(texts) - _MOST_LISTED} more)"]


def _reason(failure: Verdict) -> str:
    return failure.reason or f"The {failure.check} check failed ({failure.code})."


def _account(case: Case, status: TurnStatus, failures: Sequence[Verdict]) -> str:
    """It never quotes the reply, since a quoted claim still reads as one."""
    has_unknown = any(map(is_unknown, case.work.calls))
    lines = ["The request could not be confirmed as carried out." if has_unknown else _OPENINGS[status]]
    if ran := [label(call) for call in case.work.calls if call.succeeded]:
        lines.append(f"Calls that ran: {', '.join(_listed(ran))}.")
    problems = [trouble(call).reason for call in case.troubles]
    for failure in failures:
        if failure.check == "coherence":
            problems.append("The model's reply was withheld, as its claims did not hold up.")
        elif failure.code == "leaked_format":
            problems.append("The model's reply was withheld, as it showed internal format.")
        elif failure.code != "admitted_failure":
            problems.append(_reason(failure))
    return masked("\n".join(lines + _listed(problems)))


def conclude(work: Work, verdicts: Sequence[Verdict]) -> Ending:
    """The verdicts may be another verifier's, with codes of its own."""
    failures = [verdict for verdict in verdicts if not verdict.passed]
    if work.stopped and not any(failure.code == work.stopped for failure in failures):
        failures.append(Verdict(check="goal", passed=False, code=work.stopped, reason=STOPS.get(work.stopped, "")))
    if not failures:
        return Ending("completed", None, work.response)
    case = Case(work, is_proved=all(verdict.passed for verdict in verdicts if verdict.check == "tools"))
    status = _status(case, [*verdicts, *failures])
    failures.sort(key=lambda failure: (failure.code not in _BLOCKING, failure.code not in STOPS))
    can_stand = work.response.strip() and all(_can_stand(case, failure) for failure in failures)
    response = work.response if can_stand else _account(case, status, failures)
    return Ending(status, masked(" ".join(_listed([_reason(failure) for failure in failures]))), response)
