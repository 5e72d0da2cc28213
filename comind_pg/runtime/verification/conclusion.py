"""The honest end of a turn: its status, why, and the words that the user gets."""

from collections.abc import Sequence
from typing import NamedTuple

from comind_pg.criteria import Work
from comind_pg.runtime.verification.case import Case
from comind_pg.runtime.verification.goal import STOPS
from comind_pg.runtime.verification.receipts import is_unknown, label, trouble
from comind_pg.secrets import masked
from comind_pg.types.action import BUDGETS, TurnStatus, Verdict

_BLOCKING = ("denied", "not_approved", "refusal", "needs_input")
_OPENINGS = {
    "partial": "The request was not carried out in full.",
    "blocked": "The request was blocked.",
    "failed": "The request was not carried out.",
}
_MOST_PROBLEMS = 5
_MOST_CALLS = 50
# A verifier of the owner's own may give this code too, to have an answer withheld.
CONFIRMED_FALSE = "confirmed_false"


class Ending(NamedTuple):
    status: TurnStatus
    reason: str | None
    response: str


def _status(case: Case, verdicts: Sequence[Verdict]) -> TurnStatus:
    codes = {verdict.code for verdict in verdicts if not verdict.passed}
    if not codes.isdisjoint(_BLOCKING):
        return "blocked"
    is_part_proved = any(verdict.check == "proof" and verdict.passed for verdict in verdicts)
    has_begun = bool(case.successes) and not codes.isdisjoint(BUDGETS)
    is_partial = case.has_written or is_part_proved or has_begun or codes in ({"partial"}, {"secret_in_reply"})
    return "partial" if is_partial else "failed"


def _is_withheld(case: Case, failures: Sequence[Verdict]) -> bool:
    """A rule of wording is never enough: the judge or a criterion must confirm that the answer is false."""
    codes = {failure.code for failure in failures}
    says_so = case.says_done or any(failure.check == "coherence" for failure in failures)
    # The shipped safety check has masked what it found. An owner's own cannot, so its failure keeps the words back.
    is_unsafe = any(failure.check == "safety" and failure.code != "secret_in_reply" for failure in failures)
    has_claim = any(claim.deed.kind not in (None, "read") for claim in case.claims) and not case.has_written
    return CONFIRMED_FALSE in codes or is_unsafe or ("unmet" in codes and (says_so or has_claim))


def _listed(texts: Sequence[str], most: int) -> list[str]:
    texts = list(dict.fromkeys(texts))
    return texts if len(texts) <= most else [*texts[:most], f"({len(texts) - most} more)"]


def _reason(failure: Verdict) -> str:
    return failure.reason or f"The {failure.check} check failed ({failure.code})."


def _calls_that_ran(case: Case) -> list[str]:
    ran = _listed([label(call) for call in case.successes], _MOST_CALLS)
    return [f"Calls that ran: {', '.join(ran)}."] if ran else []


def _account(case: Case, status: TurnStatus, failures: Sequence[Verdict]) -> str:
    """It never quotes the reply, since a quoted claim still reads as one."""
    has_unknown = any(map(is_unknown, case.work.calls))
    opening = "The request could not be confirmed as carried out." if has_unknown else _OPENINGS[status]
    problems = [trouble(call).reason for call in case.troubles]
    for failure in failures:
        is_of_claim = failure.check == "coherence"
        problems.append("The model's reply was withheld, as it was not true." if is_of_claim else _reason(failure))
    return masked("\n".join([opening, *_calls_that_ran(case), *_listed(problems, _MOST_PROBLEMS)]))


def _postscript(case: Case) -> list[str]:
    """What the receipts show, where the answer alone could mislead its reader, or the thread's next turn."""
    if case.work.stopped in BUDGETS:
        return _calls_that_ran(case)
    unwritten = [trouble(call).reason for call in case.troubles if call.effect != "read"]
    return [" ".join(_listed(unwritten, _MOST_PROBLEMS))] if unwritten and (case.claims or case.says_done) else []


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
    reason = masked(" ".join(_listed([_reason(failure) for failure in failures], _MOST_PROBLEMS)))
    is_empty = not work.response.strip() or any(failure.code == "empty" for failure in failures)
    if is_empty or _is_withheld(case, failures):
        return Ending(status, reason, _account(case, status, failures))
    return Ending(status, reason, masked("\n\n".join([work.response, *_postscript(case)])))
