"""What an answer leaves behind: the memories that it strengthens, and the thread's next anchor."""

from comind_pg.runtime.llm.schemas import Answer
from comind_pg.secrets import masked
from comind_pg.types.trace import Anchor, Packet, Reinforcement

_ONLY_SHOWN = 0.05
_MOST_ANCHOR_ITEMS = 12


def reinforcements(packet: Packet, answer: Answer) -> list[Reinforcement]:
    """Being in the window or the anchor earns a memory nothing, unless it is cited."""
    cited = {label.strip("[] ") for label in answer.cited}
    earned = []
    for shown in packet.shown:
        if shown.label in cited or shown.memory.id in cited:
            earned.append(Reinforcement(id=shown.memory.id, strength=1, is_cited=True))
        elif shown.section == "recalled":
            earned.append(Reinforcement(id=shown.memory.id, strength=_ONLY_SHOWN, is_cited=False))
    return earned


def next_anchor(packet: Packet, answer: Answer, *, ran_out: bool) -> Anchor | None:
    task = packet.task
    # Whatever its wording, a request that used up a turn is a task in hand.
    is_new = task.is_new or (ran_out and task.task_class != "continuation")
    anchor = Anchor(goal=task.goal) if is_new else packet.anchor
    if anchor is None or answer.done:
        return None
    return Anchor(
        goal=anchor.goal,
        constraints=list(dict.fromkeys(anchor.constraints + task.constraints))[:_MOST_ANCHOR_ITEMS],
        criteria=list(dict.fromkeys(anchor.criteria + task.criteria))[:_MOST_ANCHOR_ITEMS],
        plan=[masked(step) for step in answer.plan if step.strip()][:_MOST_ANCHOR_ITEMS] or anchor.plan,
        progress=masked(answer.progress.strip()) or anchor.progress,
    )
