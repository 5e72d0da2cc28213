"""Helpers for testing code that uses comind-pg."""

import copy
import hashlib
import json
import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Self

from comind_pg.errors import ConfigurationError, ModelReplyError
from comind_pg.providers.llm.replies import UnusableReplyError, read_reply
from comind_pg.text import storable
from comind_pg.types.llm import Attempt, Filled, Listener, Message, ModelSettings, Schema

__all__ = ["Call", "HashEmbedder", "ScriptedLLM"]

_Reply = str | dict[str, Any] | BaseException | type[BaseException]
_Step = _Reply | Callable[[str], _Reply]
_Script = _Step | Sequence[_Step]

_PIECE_CHARACTERS = 4
_WORD = re.compile(r"\w+")


class HashEmbedder:
    """An embedder with no model: texts that share words are near, and meaning counts for nothing.

    Args:
        dimensions: The size of its vectors, at least 1.
        name: The name that is stored with each vector. The default is "hash:" and the dimensions.
    """

    def __init__(self, dimensions: int = 384, name: str | None = None) -> None:
        if dimensions < 1:
            raise ConfigurationError(f"dimensions must be at least 1, not {dimensions}")
        self._dimensions = dimensions
        self._name = name or f"hash:{dimensions}"

    @property
    def name(self) -> str:
        """The name that is stored with each vector."""
        return self._name

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        """Give one vector for each text, in order.

        Args:
            texts: The texts, whose words are hashed in lower case.
        """
        return [self._vector(text) for text in texts]

    def embed_queries(self, texts: Sequence[str]) -> list[list[float]]:
        """Give one vector for each text, in order.

        Args:
            texts: The texts, whose words are hashed in lower case.
        """
        return [self._vector(text) for text in texts]

    def _vector(self, text: str) -> list[float]:
        counts = [0] * self._dimensions
        # A text with no words counts as one word, so that no vector is zero.
        for word in _WORD.findall(text.lower()) or [text]:
            digest = hashlib.blake2b(word.encode(errors="surrogatepass"), digest_size=8).digest()
            counts[int.from_bytes(digest) % self._dimensions] += 1
        length = math.hypot(*counts)
        return [count / length for count in counts]


@dataclass(frozen=True)
class Call:
    """What a `ScriptedLLM` was asked. Its `calls` hold one of these for each request.

    Attributes:
        schema: The name of the schema's class in lower case, like the keyword of its script.
        prompt: The text of all the messages, joined.
        messages: The messages as they were sent, with any attachments.
        settings: The temperature, reasoning effort and reply limit that were set.
    """

    schema: str
    prompt: str
    messages: tuple[Message, ...]
    settings: ModelSettings = field(default_factory=ModelSettings)


_SCHEMA_OF_ROLE = {"critic": "critique", "judge": "judgement", "classify": "classification"}


class ScriptedLLM:
    """A model that says what it is told to.

    A script is a reply, a list of replies that are given in turn (the last repeats), or a function from the prompt's
    text to a reply. A reply is a model's raw output, a dict of fields, or an exception to raise. A schema with no
    script gets its defaults, or a `ModelReplyError` if a field has none.

    Args:
        answer: The script for a turn's answers.
        name: The model's name in traces.
        window: The tokens that a prompt and its reply may hold together.
        **scripts: The scripts for other schemas, each under its class name in lower case: `critique`, `summary`,
            `classification` or `judgement`.
    """

    def __init__(
        self, answer: _Script | None = None, *, name: str = "scripted", window: int = 16_384, **scripts: _Script | None
    ) -> None:
        self.name = name
        self.window = window
        self.calls: list[Call] = []
        self._scripts: dict[str, Sequence[_Step]] = {}
        for schema, script in {"answer": answer, **scripts}.items():
            if script is None:
                continue
            if schema in _SCHEMA_OF_ROLE:
                raise ConfigurationError(f"{schema} is a role, and its script is {_SCHEMA_OF_ROLE[schema]}=...")
            steps = list(script) if isinstance(script, Sequence) and not isinstance(script, str) else [script]
            if not steps:
                raise ConfigurationError(f"The script for {schema} is an empty list")
            self._scripts[schema] = steps
        self._given: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._settings = ModelSettings()
        self._listener: Listener | None = None

    def using(self, settings: ModelSettings, listener: Listener | None = None) -> Self:
        """Give the same model for one call. Both share their scripts and `calls`.

        Args:
            settings: They are only recorded in `calls`.
            listener: If given, it hears each reply a few characters at a time.
        """
        if listener is None and settings == self._settings:
            return self
        one = copy.copy(self)
        one._settings, one._listener = settings, listener
        return one

    def fill(self, prompt: Sequence[Message], schema: type[Schema], *, max_tokens: int) -> Filled[Schema]:
        """Give the next reply of the schema's script, and add the request to `calls`.

        Args:
            prompt: The messages. A script that is a function gets their text.
            schema: The pydantic model to fill, whose name chooses the script.
            max_tokens: It is ignored, since a scripted reply is never cut.

        Raises:
            ModelReplyError: The reply does not fit the schema.
        """
        began = perf_counter()
        text = "\n\n".join(message.content for message in prompt)
        call = Call(schema.__name__.lower(), text, tuple(prompt), self._settings)
        reply = self._reply_to(call)
        if self._listener:
            self._listener.begin()
            for start in range(0, len(reply), _PIECE_CHARACTERS):
                self._listener.hear(reply[start : start + _PIECE_CHARACTERS])

        def attempts(problem: str | None) -> list[Attempt]:
            milliseconds = (perf_counter() - began) * 1000
            return [Attempt(mode="scripted", reply=reply, problem=problem, milliseconds=milliseconds)]

        try:
            value, note = read_reply(reply, schema)
        except UnusableReplyError as error:
            problem = str(error) if call.schema in self._scripts else f"it has no script: pass {call.schema}=..."
            raise ModelReplyError(f"The model {self.name} gave no usable reply: {problem}", attempts(problem)) from None
        return Filled(value, attempts(note))

    def _reply_to(self, call: Call) -> str:
        steps = self._scripts.get(call.schema, ["{}"])
        with self._lock:
            self.calls.append(call)
            step = steps[min(self._given[call.schema], len(steps) - 1)]
            self._given[call.schema] += 1
        reply = step(call.prompt) if callable(step) and not isinstance(step, type) else step
        if isinstance(reply, BaseException | type):
            raise reply
        return storable(reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False, default=str))
