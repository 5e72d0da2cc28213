"""From a request to a typed task, by whole-word rules, before anything is retrieved."""

import re

from comind_pg.runtime.english.prose import MOST_READ_CHARACTERS, phrase
from comind_pg.runtime.english.words import sentences
from comind_pg.types.trace import Task, TaskClass

_MOST_GOAL_CHARACTERS = 600
_MOST_CONDITIONS = 12


def _only(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\W*(?:(?:{pattern})\b\W*){{1,4}}", re.IGNORECASE)


_POLITE = r"^\W*(?:(?:hi|hello|hey|ok|okay|now|so|please|can you|could you|would you)\b\W*){0,4}"
# After the verb, to tell an order from a remark such as "book club is on Monday".
_IS_AN_ORDER = r"\b(?! (?!wh)\w+ (?:is|are|was|were|has|\w+ed\W*$)(?!\w))"
_GREETING = _only(
    r"(?:hi|hello|hey|howdy)(?: there| again| all)?|good (?:morning|afternoon|evening|night|day)"
    r"|how are you(?: doing| today)?"
    r"|thanks?(?: you)?(?: a lot| so much| very much)?|many thanks|cheers|bye|goodbye|see you(?: later| soon)?"
)
_CONTINUATION = _only(
    r"continue|go on|go ahead|carry on|keep going|proceed|resume|next(?: step)?|and then|more|do it|try again|again"
    r"|ok|okay|yes|yeah|sure|please|what(?:'s| is)? next|where were we"
)
_TOOL_USE = re.compile(
    _POLITE + r"(?:run|execute|open|read|save|delete|remove|rename|copy|send|fetch|download|upload|install|deploy"
    r"|search|look up|call|book|schedule|(?:write|create|edit|list)\b.{0,60}?\b(?:files?|folders?|directory))"
    + _IS_AN_ORDER,
    re.IGNORECASE,
)
_RECALL = phrase(
    r"remind me|do you (?:remember|recall|know)"
    r"|(?:did|have|had) (?:i|we|you) (?:say|said|tell|told|mention|mentioned|decide|decided)"
    r"|last time|(?:what|who|where|when|which)(?:'s| is| was| are| were| did| do| does| am)"
)
_REASONING = phrase(r"why|how|explain|compare|analy[sz]e|should|plan|decide|evaluate|work out|figure out|solve")
_ASSIGNMENT = re.compile(
    _POLITE + r"(?:help (?:me|us)|let'?s|new task|(?:i|we) (?:need|want|would like)(?: you)? to|i'd like(?: you)? to"
    r"|plan|write|draft|make|create|build|prepare|organi[sz]e|design|find|fix|solve|investigate|research|work out"
    r"|figure out|compare|analy[sz]e|review|summari[sz]e|translate|set up)" + _IS_AN_ORDER,
    re.IGNORECASE,
)
_CRITERION = phrase(r"done when|finished when|complete when|until|so that|make sure|ensure|succeeds? if")
_CONSTRAINT = phrase(
    r"must|mustn['’]t|never|always|do not|don['’]t|cannot|can['’]t|only|without|avoid|at (?:most|least)"
    r"|no (?:more|less|later) than|(?:under|within|below) \W?\d\w*|allergic|allergy|not allowed"
)
_JSON_OR_CODE = phrase(
    r"(?:geo)?jsonl?|payload|schema|snippet|javascript|typescript|python"
    r"|(?:as|in|some|write|sample|example|source) code|code (?:for|that|to|example|sample|block)"
)


def constraints_in(text: str) -> list[str]:
    """The sentences that forbid or require something, word for word."""
    return [sentence for sentence in sentences(text) if _CONSTRAINT.search(sentence) and not sentence.endswith("?")]


def asks_for_json_or_code(message: str) -> bool:
    return bool(_JSON_OR_CODE.search(message[:MOST_READ_CHARACTERS]))


def _class_by_rule(text: str) -> TaskClass | None:
    if _GREETING.fullmatch(text):
        return "greeting"
    if _CONTINUATION.fullmatch(text):
        return "continuation"
    if _TOOL_USE.match(text):
        return "tool_use"
    if _ASSIGNMENT.match(text) or _REASONING.search(text):
        return "reasoning"
    return "recall" if _RECALL.search(text) else None


def _assigns_a_task(sentence: str) -> bool:
    """An order such as "make it cheaper" only changes the task in hand."""
    order = _TOOL_USE.match(sentence) or _ASSIGNMENT.match(sentence)
    return order is not None and not re.match(r" (?:it|that|them|sure)\b", sentence[order.end() :], re.IGNORECASE)


def read_task(message: str) -> Task:
    """What no rule covers is reasoning, which retrieves in full."""
    text = message.strip()[:MOST_READ_CHARACTERS]
    task_class = _class_by_rule(text)
    parts = sentences(text)
    criteria = [part for part in parts if _CRITERION.search(part)]
    assignment = next(filter(_assigns_a_task, parts), None)
    return Task(
        task_class=task_class or "reasoning",
        goal=(assignment or text)[:_MOST_GOAL_CHARACTERS],
        constraints=[part for part in constraints_in(text) if part not in criteria][:_MOST_CONDITIONS],
        criteria=criteria[:_MOST_CONDITIONS],
        is_new=assignment is not None,
        decided_by="rule" if task_class else "default",
    )
