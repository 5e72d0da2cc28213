"""The hooks of a run: load the thread, add a brief to each request, and store what was said."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelMessage, ModelRequest, SystemPromptPart, UserPromptPart
from pydantic_ai.models import ModelRequestContext

from comind_pg import AsyncMind, InvalidInputError, Mind
from comind_pg.integrations.conversation import Conversation, require_users_mind
from comind_pg.integrations.pydantic_ai.messages import history_of, messages_to_store, text_of, users_prompts


@dataclass
class ComindMemory(AbstractCapability[Any]):
    """A pydantic-ai capability that stores each run, and shows the model what is known of the user.

    A run's `conversation_id` is the `thread` of its memories. A run with no `message_history` continues that thread.

    Attributes:
        mind: One user's mind, from `within`, or a function that gives it for a run's `RunContext`. The calls of a
            `Mind` run in a worker thread, and those of an `AsyncMind` are awaited.
        speaker: The user's name, or a function that gives it for a run's `RunContext`.
        tokens: The most tokens that the brief may take.
        history_limit: The most messages, calls and results to load from the thread. The default is all of them.
        mask_secrets: Replace API keys, tokens and passwords with a mark in what is stored, and so in the history.

    Raises:
        InvalidInputError: The mind is not confined to a context, or `history_limit` is negative.

    Example:
        from pydantic_ai import Agent

        from comind_pg.integrations.pydantic_ai import ComindMemory

        memory = ComindMemory(lambda ctx: mind.within(f"users/{ctx.deps}"))
        scripted = Agent("test", deps_type=str, capabilities=[memory])
        scripted.run_sync("I play the tuba", deps="lea", conversation_id="t1")
        assert "I play the tuba" in mind.brief("tuba", context="users/lea").text
    """

    mind: Mind | AsyncMind | Callable[[RunContext[Any]], Mind | AsyncMind]
    _: KW_ONLY
    speaker: str | Callable[[RunContext[Any]], str | None] | None = None
    tokens: int = 1000
    history_limit: int | None = None
    mask_secrets: bool = True

    def __post_init__(self) -> None:
        if not callable(self.mind):
            require_users_mind(self.mind, "ComindMemory")
        if self.history_limit is not None and self.history_limit < 0:
            raise InvalidInputError(f"history_limit cannot be negative, and is {self.history_limit}")

    @classmethod
    def get_serialization_name(cls) -> str | None:
        """A mind cannot be written in an agent's spec."""
        return None

    async def process_history(self, ctx: RunContext[Any], messages: list[ModelMessage]) -> list[ModelMessage]:
        """Put the thread's history before the first request of a run that was given none. pydantic-ai calls it.

        Args:
            ctx: The run.
            messages: Its history so far, with the request that is about to be sent.
        """
        if ctx.run_step > 1 or any(message.run_id != ctx.run_id for message in messages):
            return messages
        history = history_of(await self._conversation(ctx).history(self.history_limit))
        if not history or not isinstance(request := messages[0], ModelRequest):
            return messages
        # The agent's system prompt has to stay in front.
        system = [part for part in request.parts if isinstance(part, SystemPromptPart)]
        others = [part for part in request.parts if not isinstance(part, SystemPromptPart)]
        head = [ModelRequest(parts=system)] if system else []
        return [*head, *history, replace(request, parts=others), *messages[1:]]

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Put a brief before the user's latest message, for this request only. pydantic-ai calls it.

        Args:
            ctx: The run.
            request_context: What is about to be sent to the model.
        """
        # It is not given as instructions, because the history keeps those, where no erasure could reach them.
        messages = list(request_context.messages)
        for place, request in reversed(list(enumerate(messages))):
            if isinstance(request, ModelRequest) and (prompts := users_prompts(request, ctx.prompt)):
                shown = [text_of(part) for message in messages for part in message.parts]
                if brief := await self._conversation(ctx).brief(text_of(prompts[-1]), shown=shown):
                    parts = list(request.parts)
                    parts.insert(parts.index(prompts[-1]), UserPromptPart(brief))
                    messages[place] = replace(request, parts=parts)
                    request_context.messages = messages
                break
        return request_context

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        """Store the run's own messages, in one transaction. pydantic-ai calls it.

        Args:
            ctx: The run.
            result: Its result, which is returned unchanged.
        """
        messages = result.new_messages()
        earlier = result.all_messages()[: -len(messages)]
        # A chat UI sends the user's message as the end of the history, and sends it again to regenerate the reply.
        is_in_history = ctx.prompt is None and any(users_prompts(last, None) for last in earlier[-1:])
        if is_in_history:
            messages = [earlier[-1], *messages]
        await self._conversation(ctx).add(list(messages_to_store(messages, ctx.prompt)), append=not is_in_history)
        return result

    def _conversation(self, ctx: RunContext[Any]) -> Conversation:
        mind = self.mind(ctx) if callable(self.mind) else self.mind
        require_users_mind(mind, "ComindMemory")
        if not ctx.conversation_id:
            raise InvalidInputError("ComindMemory needs the run to have a conversation_id that is not blank")
        return Conversation(
            mind=mind,
            thread=ctx.conversation_id,
            speaker=self.speaker(ctx) if callable(self.speaker) else self.speaker,
            tokens=self.tokens,
            mask_secrets=self.mask_secrets,
        )
