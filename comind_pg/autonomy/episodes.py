"""What a model extracts from an episode, within the tokens that the tenant has left."""

import math

from comind_pg.autonomy.runs import JobRun
from comind_pg.effects import Plan
from comind_pg.errors import ModelError, ModelReplyError
from comind_pg.runtime.agent import Agent
from comind_pg.runtime.compaction import summarise
from comind_pg.runtime.critic.extraction import Critic
from comind_pg.runtime.llm.model_calls import ModelCaller
from comind_pg.runtime.meter import Meter, OverBudgetError
from comind_pg.types.action import Spending
from comind_pg.types.base import Result
from comind_pg.types.lens import LensGoal
from comind_pg.types.trace import Artifact, Note


class Episode(Result):
    """A few memories to be read together, with the messages before them and the conclusions that they may replace."""

    context: str
    notes: list[Note]
    earlier: list[Note]
    known: list[Note]
    goals: list[LensGoal]


def read_episode(episode: Episode, run: JobRun, agent: Agent) -> Plan[list[Artifact] | None]:
    """None if the tenant's cap leaves too little for it."""
    if not episode.notes:
        return []
    meter = Meter(Spending(tokens=run.tokens, seconds=run.seconds), Spending())
    caller = ModelCaller(router=agent.router, count=agent.count, lease=run.lease, meter=meter, spans=agent.spans)
    try:
        if run.job == "summarise":
            return [(yield from summarise(episode.notes, caller))]
        critic = Critic.of_episode(episode.context, episode.notes, episode.known + episode.earlier, episode.goals)
        artifacts, _ = yield from critic.review(caller)
        return artifacts
    except ModelError as error:
        # A reply that the cap cut short is no fault of the model's.
        is_cut = isinstance(error, ModelReplyError) and meter.left.tokens <= 0
        if is_cut or (isinstance(error, OverBudgetError) and error.what == "tokens"):
            return None
        raise
    finally:
        run.spent = math.ceil(meter.tokens)
