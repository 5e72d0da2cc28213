"""The SDK's `Session` protocol, on one thread of a user's memory."""

from typing import Any, cast

from agents import SessionSettings, TResponseInputItem
from agents.memory.session_settings import coerce_session_settings, resolve_session_limit
from agents.run_config import CallModelData, ModelInputData

from comind_pg import AsyncMind, InvalidInputError, Mind
from comind_pg.integrations.conversation import Conversation, require_users_mind
from comind_pg.integrations.openai_agents.items import Item, is_history, items_of, messages_of, text_of


class ComindSession:
    """A `Session` of the OpenAI Agents SDK. It holds no state of its own, so make one for each request.

    Args:
        mind: One user's mind, from `within`. The calls of a `Mind` run in a worker thread, and those of an `AsyncMind`
            are awaited.
        session_id: The conversation. It is the `thread` of its memories.
        speaker: The user's name.
        tokens: The most tokens that the brief may take.
        mask_secrets: Replace API keys, tokens and passwords with a mark in what is stored, and so in the history.
        session_settings: The SDK's settings. Their `limit` is the most items that a run gets as its history.

    Raises:
        InvalidInputError: The mind is not confined to a context, or `session_id` is blank.

    Example:
        from agents import Agent, RunConfig, Runner
        from agents.testing import ScriptedModel, assistant_message

        from comind_pg.integrations.openai_agents import ComindSession

        session = ComindSession(mind.within("users/kim"), "t1")
        config = RunConfig(call_model_input_filter=session.add_brief, tracing_disabled=True)
        scripted = Agent(name="Aide", model=ScriptedModel([[assistant_message("Noted.")]]))
        Runner.run_sync(scripted, "I keep bees", session=session, run_config=config)
        assert "I keep bees" in mind.brief("bees", context="users/kim").text
    """

    def __init__(
        self,
        mind: Mind | AsyncMind,
        session_id: str,
        *,
        speaker: str | None = None,
        tokens: int = 1000,
        mask_secrets: bool = True,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        require_users_mind(mind, "ComindSession")
        # With no thread, a listing would give all of the user's conversations as one.
        if not isinstance(session_id, str) or not session_id.strip():
            raise InvalidInputError(f"session_id must be a text that names the conversation, and is {session_id!r}")
        self.session_id = session_id
        self.session_settings: SessionSettings | None = coerce_session_settings(session_settings or {})
        self._conversation = Conversation(
            mind=mind, thread=session_id, speaker=speaker, tokens=tokens, mask_secrets=mask_secrets
        )

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Give the history, oldest first. A tool's call and its result come together, or not at all.

        Args:
            limit: Give at most this many of the latest items. The default is the limit of `session_settings`.
        """
        entries = await self._conversation.history(resolve_session_limit(limit, self.session_settings))
        return cast(list[TResponseInputItem], items_of(entries))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Store items at the end of the history, in one transaction.

        Args:
            items: The SDK's input items. If the user speaks after a reply in them, they are a history that is sent
                again, and only what is new to the thread is stored.

        Raises:
            InvalidInputError: `items` is not a list of dicts.
        """
        if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
            raise InvalidInputError("items must be a list of dicts, such as result.to_input_list() gives")
        given = cast(list[Item], items)
        await self._conversation.add(messages_of(given), append=not is_history(given))

    async def pop_item(self) -> TResponseInputItem | None:
        """Erase the latest item, as `forget` does, and give it. An empty history gives None."""
        while entry := await self._conversation.pop():
            if items := items_of([entry]):
                return cast(TResponseInputItem, items[0])
        return None

    async def clear_session(self) -> None:
        """Erase this thread, as `forget` does, with the conclusions that were drawn from it."""
        await self._conversation.clear()

    async def add_brief(self, data: CallModelData[Any]) -> ModelInputData:
        """Put a brief before the user's latest message. Pass this method as `RunConfig.call_model_input_filter`.

        Args:
            data: What the SDK is about to send to the model. It is not changed.
        """
        sent = data.model_data
        items = cast(list[Item], sent.input)
        users_places = [place for place, item in enumerate(items) if item.get("role") == "user"]
        place = users_places[-1] if users_places else 0
        query = text_of(items[place]) if users_places else ""
        brief = await self._conversation.brief(query, shown=[text_of(item) for item in items])
        if brief is None:
            return sent
        note: TResponseInputItem = {"role": "user", "content": brief}
        return ModelInputData(input=[*sent.input[:place], note, *sent.input[place:]], instructions=sent.instructions)
