"""A block of text for a prompt."""

from comind_pg.types.base import Result
from comind_pg.types.memory import Memory


class Brief(Result):
    """What a model should know before it answers.

    Attributes:
        text: The block to put in a prompt. It is empty if nothing is known.
        standing: The start of `text`: the constraints, the main facts and the open tasks. No query changes it.
        tokens: An estimate of the tokens in `text`, which errs high.
        memories: The memory of each line, in the order of the text.
    """

    text: str
    standing: str
    tokens: int
    memories: list[Memory]
