"""What turns run with: an agent, which a client makes once, and what that makes for each turn."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

from comind_pg.providers.embedders.embedder import Embedder
from comind_pg.providers.scorers.nli import Judge
from comind_pg.runtime.critic.extraction import Critic, FactFinder
from comind_pg.runtime.critic.similarity import Similarity
from comind_pg.runtime.english.dates import DateReader
from comind_pg.runtime.lease import Lease
from comind_pg.runtime.llm.model_calls import ModelCaller
from comind_pg.runtime.llm.routing import Router
from comind_pg.runtime.llm.tuning import Tuner, needs_small_steps
from comind_pg.runtime.meter import Meter, budget_of
from comind_pg.runtime.prompt.tokens import TokenCounter, estimate_tokens
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.spans import Spans
from comind_pg.runtime.store import Begun, MemoryStore, Request, resolved
from comind_pg.runtime.streaming import AnswerStream
from comind_pg.runtime.turn_options import TurnOptions
from comind_pg.types.action import Spending
from comind_pg.types.trace import Trace
from comind_pg.types.tuning import Tuning

_CACHED_COUNTS = 16


@dataclass(frozen=True)
class Turn:
    """What the steps of one turn work with. Their results are not kept here: they return them."""

    request: Request
    begun: Begun
    roles: Roles
    caller: ModelCaller
    tuner: Tuner
    stream: AnswerStream


@dataclass(frozen=True)
class Agent:
    """The models and settings that turns run with."""

    router: Router
    count: TokenCounter = estimate_tokens
    roles: Roles = field(default_factory=Roles)
    renew_every_seconds: float = 10
    wait_seconds: float = 120
    spans: Spans = field(default_factory=Spans)
    # The critic compares short texts with it, so it need not be the tenant's.
    embedder: Embedder | None = None
    judge: Judge | None = None

    def critic(self, caller: ModelCaller, tuning: Tuning, find_facts: FactFinder, read_dates: DateReader) -> Critic:
        first = caller.router.route("critic", forced=caller.forced).models[:1]
        return Critic(
            caller=caller,
            similarity=Similarity(self.embedder),
            judge=self.judge,
            find_facts=find_facts,
            read_dates=read_dates,
            is_weak=any(needs_small_steps(model, tuning) for model in first),
        )

    def turn(
        self, store: MemoryStore, request: Request, begun: Begun, options: TurnOptions, stream: AnswerStream
    ) -> Turn:
        earlier = begun.earlier
        forced = earlier.terms.model if earlier else options.model
        tuner = Tuner(self.router, begun.tuning, forced)
        caller = self._caller(
            tuner.router,
            lease=Lease(lambda: resolved(store.keep_turn(begun)), self.renew_every_seconds),
            earlier=earlier,
            forced=forced,
        )
        caller = replace(caller, answer_settings=earlier.terms.model_settings if earlier else options.model_settings)
        if options.cap:
            caller.meter.cap_at(options.cap)
        return Turn(request=request, begun=begun, roles=self.roles, caller=caller, tuner=tuner, stream=stream)

    def caller_outside_turn(self) -> ModelCaller:
        """It holds no thread, so it has no lease to renew."""
        lease = Lease(lambda: resolved(None), self.renew_every_seconds)
        return self._caller(self.router, lease=lease, earlier=None, forced=None)

    def _caller(self, router: Router, *, lease: Lease, earlier: Trace | None, forced: str | None) -> ModelCaller:
        tier = router.primary.tier if router.primary else "balanced"
        spent, spent_before = (earlier.spent, earlier.terms.spent_before) if earlier else (Spending(), Spending())
        return ModelCaller(
            router=router,
            # A prompt is counted when it is made, and again when it is sent. The cache ends with the turn.
            count=lru_cache(_CACHED_COUNTS)(self.count),
            lease=lease,
            meter=Meter(limit=budget_of(router.envelope(tier)), spent=spent, spent_before=spent_before),
            spans=self.spans,
            forced=forced,
        )
