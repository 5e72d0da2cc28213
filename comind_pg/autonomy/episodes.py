"""What a model extracts from an episode, within the tokens that the tenant has left."""

import math
from functools import partial

from comind_pg.autonomy.runs import JobRun
from comind_pg.client.operations.facts import nearest_facts, relative_dates
from comind_pg.client.session import Session
from comind_pg.effects import Plan
from comind_pg.errors import ModelError, ModelReplyError
from comind_pg.runtime.compaction import summarise
from comind_pg.runtime.critic.reading import Reading
from comind_pg.runtime.llm.model_calls import ModelCaller
from comind_pg.runtime.meter import Meter, OverBudgetError
from comind_pg.store.calls import Jsonb
from comind_pg.types.action import Spending
from comind_pg.types.base import Result
from comind_pg.types.lens import Lens, LensGoal
from comind_pg.types.trace import Artifact, Note
from comind_pg.types.tuning import Tuning


class Episode(Result):
    """A few memories to be read together, with the messages before them and the conclusions that they may replace."""

    context: str
    notes: list[Note]
    earlier: list[Note]
    known: list[Note]
    goals: list[LensGoal]
    worth_keeping: str | None = None


def _extract(episode: Episode, caller: ModelCaller, session: Session) -> Plan[list[Artifact]]:
    agent = session.services.agent
    [profiles] = yield from session.rows("model_profiles", models=Jsonb(agent.router.providers))
    find_facts = partial(nearest_facts, session, context=episode.context)
    critic = agent.critic(caller, Tuning(**profiles["tuning"]), find_facts, partial(relative_dates, session))
    lens = Lens(goals=episode.goals, worth_keeping=episode.worth_keeping)
    reading = Reading.of_episode(
        episode.context, episode.notes, earlier=episode.earlier, known=episode.known, lens=lens
    )
    artifacts, _ = yield from critic.review(reading)
    return artifacts


def read_episode(episode: Episode, run: JobRun, session: Session) -> Plan[list[Artifact] | None]:
    """None if the tenant's cap leaves too little for it."""
    if not episode.notes:
        return []
    agent = session.services.agent
    meter = Meter(Spending(tokens=run.tokens, seconds=run.seconds), Spending())
    caller = ModelCaller(router=agent.router, count=agent.count, lease=run.lease, meter=meter, spans=agent.spans)
    try:
        if run.job == "summarise":
            return [(yield from summarise(episode.notes, caller, partial(relative_dates, session)))]
        return (yield from _extract(episode, caller, session))
    except ModelError as error:
        # A reply that the cap cut short is no fault of the model's.
        is_cut = isinstance(error, ModelReplyError) and meter.left.tokens <= 0
        if is_cut or (isinstance(error, OverBudgetError) and error.what == "tokens"):
            return None
        raise
    finally:
        run.spent = math.ceil(meter.tokens)
