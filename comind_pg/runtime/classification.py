"""What kind of task a request is: by rules of wording, and where none applies by the helper model."""

from collections.abc import Collection
from contextlib import suppress

from comind_pg.effects import Plan
from comind_pg.errors import ModelError
from comind_pg.runtime.llm.model_calls import ModelCaller
from comind_pg.runtime.llm.schemas import Classification
from comind_pg.runtime.prompt.quoting import quoted
from comind_pg.runtime.roles import Roles
from comind_pg.runtime.store import Request
from comind_pg.types.llm import Message
from comind_pg.types.trace import Task

_CLASSIFY = (
    "Classify the quoted request. greeting: only a pleasantry. recall: asks for something said or known. tool_use: "
    "asks for an action. continuation: asks to go on. reasoning: anything else."
)
_MOST_CLASSIFIED_CHARACTERS = 300
_MOST_GREETING_WORDS = 6


def classify(request: Request, roles: Roles, caller: ModelCaller, tools: Collection[str] = ()) -> Plan[Task]:
    task = roles.normaliser(request.message)
    # Rules of wording cannot tell which requests these tools can serve.
    is_open = task.decided_by == "default" or (bool(tools) and task.task_class in ("recall", "reasoning"))
    if not (is_open and caller.router.has_helper):
        return task
    offered = f" The actions are: {', '.join(tools)}."[:_MOST_CLASSIFIED_CHARACTERS] if tools else ""
    prompt = [
        Message(role="system", content=_CLASSIFY + offered),
        Message(role="user", content=quoted(request.message[:_MOST_CLASSIFIED_CHARACTERS])),
    ]
    with suppress(ModelError):
        chosen = (yield from caller.ask("classify", prompt, Classification)).task_class
        # A wrong "greeting" would switch memory off, so it is not believed of a long message.
        if chosen != "greeting" or len(request.message.split()) <= _MOST_GREETING_WORDS:
            return task.model_copy(update={"task_class": chosen, "decided_by": "model"})
    return task
