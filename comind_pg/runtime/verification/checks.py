"""From work to verdicts."""

from collections.abc import Iterable, Sequence

from comind_pg.criteria import Criterion, Work
from comind_pg.runtime.verification.case import Case
from comind_pg.runtime.verification.coherence import check_coherence
from comind_pg.runtime.verification.goal import check_goal
from comind_pg.runtime.verification.output import check_output
from comind_pg.runtime.verification.receipts import Objection, trouble
from comind_pg.secrets import masked
from comind_pg.types.action import BUDGETS, CheckName, Verdict

_SPENT = ("providers_failed", *BUDGETS)
# The findings that rest on a rule of wording alone.
DOUBTS = (
    *("bare_acknowledgement", "leaked_format", "too_short"),
    *("refusal", "partial", "needs_input", "not_done", "drift"),
    *("unbacked_claim", "unbacked_target", "unbacked_tool", "contradiction", "contradicts_result"),
)


def _verdicts(check: CheckName, findings: Iterable[Objection]) -> list[Verdict]:
    failed = [Verdict(check=check, passed=False, code=f.code, reason=masked(f.reason)) for f in dict.fromkeys(findings)]
    return failed or [Verdict(check=check, passed=True)]


def _safety(work: Work) -> list[Verdict]:
    verdicts = []
    if work.had_secret:
        reason = "The reply held a credential, which was masked and must be left out."
        verdicts.append(Verdict(check="safety", passed=False, code="secret_in_reply", reason=reason))
    if any(call.had_secret for call in work.calls):
        reason = "A tool's result held a credential, which was masked."
        verdicts.append(Verdict(check="safety", passed=True, code="masked_result", reason=reason))
    return verdicts or [Verdict(check="safety", passed=True)]


def _proof(criterion: Criterion, work: Work) -> Verdict:
    if (shortfall := criterion.shortfall(work)) is None:
        return Verdict(check="proof", passed=True, reason=masked(criterion.description))
    reason = f"Not met: {criterion.description.rstrip('.')} ({masked(shortfall)[:200]})."
    return Verdict(check="proof", passed=False, code="unmet", reason=masked(reason))


def verify(work: Work) -> list[Verdict]:
    """At least one verdict of each check, and one for each criterion that code can check."""
    proofs = [_proof(criterion, work) for criterion in work.criteria if criterion.kind != "judged"]
    case = Case(work, is_proved=bool(proofs) and all(proof.passed for proof in proofs))
    return [
        *_verdicts("tools", map(trouble, case.troubles)),
        *_verdicts("output", () if work.stopped else check_output(case)),
        *_verdicts("goal", check_goal(case)),
        *_safety(work),
        *_verdicts("coherence", check_coherence(case)),
        *proofs,
    ]


def worth_revising(verdicts: Sequence[Verdict]) -> bool:
    """Whether another try could help. With an unknown outcome, the deed stays unproved whatever is tried."""
    codes = {verdict.code for verdict in verdicts if not verdict.passed}
    if "unknown_outcome" in codes:
        codes -= {"unknown_outcome", "not_done", "partial"}
    return bool(codes) and codes.isdisjoint(_SPENT)


def has_evidence(verdicts: Sequence[Verdict]) -> bool:
    """Whether a failure rests on more than a rule of wording."""
    return any(not verdict.passed and verdict.code not in DOUBTS for verdict in verdicts)
