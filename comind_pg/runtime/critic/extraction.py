"""The memory critic: a model proposes conclusions, code and a judge check them, and each finds what it replaces."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import get_args

from comind_pg.effects import Plan
from comind_pg.errors import ModelReplyError
from comind_pg.providers.scorers.nli import Judge
from comind_pg.runtime.critic import evidence, judging, updates
from comind_pg.runtime.critic.doubts import doubts, intention_told_as_fact
from comind_pg.runtime.critic.proposals import Proposals, Proposed, Proposer
from comind_pg.runtime.critic.reading import STATEMENTS, Cited, Claim, Objection, Reading, find_quote
from comind_pg.runtime.critic.similarity import Similarity
from comind_pg.runtime.critic.small_steps import propose_in_small_steps
from comind_pg.runtime.english.clauses import intention_in
from comind_pg.runtime.english.dates import DateReader, local_date, with_absolute_dates
from comind_pg.runtime.english.lifetime import HALF_LIFE_DAYS, lifetime_of
from comind_pg.runtime.english.words import stems
from comind_pg.runtime.llm.model_calls import ModelCaller
from comind_pg.runtime.llm.schemas import CRITIC_TYPES, Conclusion
from comind_pg.secrets import MASK, masked
from comind_pg.types.memory import Modality
from comind_pg.types.trace import Artifact, Evidence, Note

_MOST_CLAIM_CHARACTERS = 1000
_MOST_QUOTE_CHARACTERS = 1000
_UNSURE = 0.8
_DOUBTFUL = 0.4

# Gives the facts in force that are nearest to a text, with the one that holds a key.
FactFinder = Callable[[str, str | None], Plan[list[Note]]]


def _share(value: float | None) -> float | None:
    return None if value is None or math.isnan(value) else min(max(value, 0), 1)


def _located(proposed: Proposed, reading: Reading) -> tuple[Claim, str | None]:
    """The claim with the evidence that was found, and what is wrong with its form, if anything."""
    proposal = proposed.conclusion
    kind, text = masked(proposal.type).strip().upper(), masked(proposal.content.strip())
    found: dict[str, Cited] = {}
    problem = None
    for item in proposal.evidence:
        label, quote = item.source.strip("[] "), masked(item.quote)[:_MOST_QUOTE_CHARACTERS]
        if (note := proposed.sources.get(label)) is None:
            problem = f"it cites {masked(label)[:40]!r}, which it was not shown"
        elif (span := find_quote(quote, note.text)) is None:
            problem = f"its quote is not in [{label}]"
        elif note.type != "OBSERVATION" and kind != "INSIGHT":
            problem = "only an insight can rest on another conclusion"
        else:
            found.setdefault(note.id, Cited(note, span, is_new=label in reading.new))
    claim = Claim(
        reading=reading,
        type=kind,
        text=text,
        evidence=sorted(found.values(), key=lambda cited: not cited.is_new),
        stated_subject=proposal.subject,
        key=masked(proposal.key or "").strip().lower() or None,
        modality=(proposal.modality or "").strip().lower() or None,
    )
    return claim, problem or _form_problem(claim)


def _form_problem(claim: Claim) -> str | None:
    if claim.type not in CRITIC_TYPES:
        return f"its type must be one of {', '.join(CRITIC_TYPES)}"
    if not claim.text.strip():
        return "it is blank"
    if not claim.evidence:
        return "it cites no source"
    if len(claim.text) > _MOST_CLAIM_CHARACTERS:
        return "it is too long to be one conclusion"
    if MASK in claim.text:
        return "it is about a secret"
    return None


def _as_proposed(claim: Claim, proposal: Conclusion, *, rejected: str | None) -> Artifact:
    confidence, goals = _share(proposal.confidence), claim.reading.goals
    is_told = claim.type != "INSIGHT" and all(cited.note.role != "assistant" for cited in claim.evidence)
    return Artifact(
        type=claim.type,
        content=claim.text,
        key=claim.key,
        confidence=_UNSURE if confidence is None else confidence,
        attribution="told" if is_told else "inferred",
        evidence=[Evidence(id=cited.note.id, quote=cited.quote) for cited in claim.evidence],
        goals=[goals[label] for label in dict.fromkeys(proposal.goals) if label in goals],
        rejected=rejected,
    )


def _as_said(claim: Claim, words: str) -> str:
    return f'{claim.source.speaker or "The user"} said: "{masked(words)[:_MOST_QUOTE_CHARACTERS]}"'


def _strays(claim: Claim) -> bool:
    """Whether most of its words are not its source's. From another language, one is enough: it is a translation."""
    new_words = claim.substance - stems(claim.source_text)
    return len(new_words) > (len(claim.substance) / 2 if claim.has_english_source else 0)


def _wording_and_modality(claim: Claim) -> tuple[str, str | None]:
    """A plan that was told as a deed is kept in the speaker's own words."""
    if intended := intention_told_as_fact(claim):
        return _as_said(claim, claim.bearing[0].text), intended
    if all(clause.voice != "own" for clause in claim.bearing):
        return claim.text, "reported"
    if claim.modality in get_args(Modality):
        return claim.text, claim.modality
    return claim.text, intention_in(claim.text) if claim.type == "FACT" else None


def _half_life(claim: Claim, proposal: Conclusion) -> float | None:
    """A constraint has none unless it is passing: it would otherwise never fade."""
    if claim.type not in STATEMENTS:
        return None
    stated = (lifetime for lifetime in HALF_LIFE_DAYS if lifetime == proposal.lasts)
    lasts = next(stated, None) or lifetime_of(claim.text, claim.bearing[0].text)
    if lasts is None or (claim.type != "FACT" and lasts in ("months", "years")):
        return None
    return HALF_LIFE_DAYS[lasts]


def _in_order_said(proposals: Proposals, reading: Reading) -> list[Proposed]:
    """A later message may replace the fact of an earlier one. Within a message, the model's own order stands."""
    users = [label for label, note in reading.new.items() if note.role != "assistant"]

    def place(proposed: Proposed) -> int:
        cited = {item.source.strip("[] ") for item in proposed.conclusion.evidence}
        return max((users.index(label) for label in cited.intersection(users)), default=len(users) - 1)

    return sorted(proposals.items, key=place)


def _with_known(claim: Claim, stored: list[Note], earlier: list[Artifact]) -> Claim:
    """Gives it the facts in force once the earlier artifacts are stored, apart from those of its own message."""
    replaced = {name for kept in earlier for name, relation in kept.relations.items() if relation == "replaces"}
    known, key = list(stored), claim.key
    for place, kept in enumerate(earlier):
        if kept.rejected:
            continue
        if kept.evidence[0].id != claim.source.id:
            fields = kept.model_dump(include={"type", "key", "modality", "doubt"})
            known.append(Note(id=f"#{place}", text=kept.content, at=claim.source.at, **fields))
        elif kept.key == key and kept.content != claim.text:
            key = None
    return replace(claim, key=key, known=[note for note in known if note.id not in replaced])


@dataclass(frozen=True, kw_only=True)
class Critic:
    caller: ModelCaller
    similarity: Similarity
    judge: Judge | None
    find_facts: FactFinder
    read_dates: DateReader
    # Whether the model's profile calls for small steps. Such a model is not asked to judge, either.
    is_weak: bool

    def review(self, reading: Reading) -> Plan[tuple[list[Artifact], float | None]]:
        """The conclusions, each kept or rejected, and the importance of the message."""
        proposals = yield from self._proposals(reading)
        artifacts: list[Artifact] = []
        for proposed in _in_order_said(proposals, reading):
            claim, problem = _located(proposed, reading)
            if problem:
                artifacts.append(_as_proposed(claim, proposed.conclusion, rejected=problem))
                continue
            claim = yield from self._with_dates(claim)
            stored = yield from self.find_facts(f"{claim.text}\n{claim.evidence[0].quote}", claim.key)
            artifacts.append((yield from self._checked(_with_known(claim, stored, artifacts), proposed.conclusion)))
        return artifacts, _share(proposals.importance)

    def _proposals(self, reading: Reading) -> Plan[Proposals]:
        if self.is_weak:
            # A scripted model fails a probe, and has no script for these steps.
            with suppress(ModelReplyError):
                return (yield from propose_in_small_steps(reading, self.caller))
        return (yield from Proposer(reading, self.caller).propose())

    def _with_dates(self, claim: Claim) -> Plan[Claim]:
        sources = [(cited.note.text, local_date(cited.note)) for cited in claim.evidence]
        own, *theirs = yield from self.read_dates([(claim.text, local_date(claim.source)), *sources])
        return replace(claim, dates=own, source_dates=[found for dates in theirs for found in dates])

    def _objections(self, claim: Claim) -> Plan[list[Objection]]:
        objections = [objection for check in evidence.CHECKS for objection in check(claim)]
        scores = None
        if not evidence.shares_words(claim):
            scores = yield from self.similarity.of([(claim.predicate, claim.passage)])
        return [*objections, *evidence.relation(claim, scores[0] if scores else None), *doubts(claim)]

    def _checked(self, claim: Claim, proposal: Conclusion) -> Plan[Artifact]:
        objections = yield from self._objections(claim)
        if certain := next((objection for objection in objections if objection.kind == "certain"), None):
            return _as_proposed(claim, proposal, rejected=certain.reason)

        text, modality = _wording_and_modality(claim)
        ruling = judging.Ruling()
        # The speaker's own words need no judge.
        if text == claim.text:
            ruling = yield from judging.rule(
                claim, objections, judge=self.judge, caller=self.caller, may_ask=not self.is_weak
            )
        artifact = _as_proposed(claim, proposal, rejected=ruling.rejected)
        if ruling.rejected:
            return artifact
        # A weak model's false facts are mostly words that it has added, and nothing else can check them.
        if self.is_weak and not ruling.is_entailed and (ruling.doubt or _strays(claim)):
            text = _as_said(claim, claim.passage)

        if claim.dates or claim.source_dates:
            text = yield from with_absolute_dates(text, [cited.note for cited in claim.evidence], self.read_dates)
        changes: dict[str, object] = {
            "content": text,
            "modality": modality,
            "half_life_days": _half_life(claim, proposal),
        }
        if ruling.doubt:
            changes["key"] = None if claim.keyed else claim.key
            changes |= {"doubt": ruling.doubt, "confidence": min(artifact.confidence, _DOUBTFUL)}
        else:
            placing = yield from updates.place(
                replace(claim, modality=modality),
                similarity=self.similarity,
                caller=self.caller,
                is_weak=self.is_weak,
            )
            changes |= {"key": placing.key, "relations": placing.relations}
        return artifact.model_copy(update=changes)
