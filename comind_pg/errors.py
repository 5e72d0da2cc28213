"""Every error that the package raises on purpose."""

from collections.abc import Sequence

from comind_pg.types.base import ComindError as ComindError
from comind_pg.types.base import ConfigurationError as ConfigurationError
from comind_pg.types.llm import Attempt
from comind_pg.types.trace import Trace


class InvalidInputError(ComindError, ValueError):
    """An argument or a file breaks a rule. Nothing was changed."""


class NotFoundError(ComindError, LookupError):
    """The tenant has nothing with that id or name."""


class MissingExtraError(ConfigurationError, ImportError):
    """An optional part needs libraries that are not installed."""


class DatabaseError(ComindError):
    """PostgreSQL refused or failed a call."""


class DatabaseUnavailableError(DatabaseError):
    """The database cannot be reached, or the embedded one cannot be started."""


class SchemaError(DatabaseError):
    """The database lacks pgvector or the schema that this version needs."""


class EmbeddingError(ComindError):
    """The embedder cannot be used, or gave something that is not a usable vector."""


class EmbedderUnavailableError(EmbeddingError):
    """The embedder is down for now. Writes and recalls go on by words alone."""


class EmbedderMismatchError(EmbeddingError):
    """The tenant's vectors come from another model than the client's."""


class ToolServerError(ComindError):
    """An MCP server cannot be started or reached, or has stopped answering."""


class UnknownArgumentError(InvalidInputError, TypeError):
    """A method was given an argument, such as a filter, that it does not have."""


class TurnError(ComindError):
    """A turn failed. Its input is stored, and `trace` shows how far it came, if it began at all."""

    trace: Trace | None = None


class ThreadBusyError(TurnError):
    """Another turn held the thread for longer than this one would wait."""


class ModelError(TurnError):
    """A model call failed. `attempts` are the requests that were made for it."""

    def __init__(self, message: str, attempts: Sequence[Attempt] = ()) -> None:
        super().__init__(message)
        self.attempts = list(attempts)


class ModelUnavailableError(ModelError):
    """The model is unreachable, overloaded or rate-limited, and retries did not help."""


class ModelTimeoutError(ModelUnavailableError):
    """The model did not answer in time."""


class ModelRefusalError(ModelError):
    """The model, or a filter before it, declined to answer."""


class ModelReplyError(ModelError):
    """The reply was empty, cut short or not of the schema, and repair did not help."""


class ExtractionError(ModelError):
    """`wait` could not finish, because of the model, the spend cap or the timeout. The messages are stored."""


class NativeToolsRejectedError(ModelError):
    """The server does not take tools. The model can still be asked in the JSON action format."""


class PromptCutError(ModelError):
    """The server read only a part of the prompt. The provider's `window` is now the real one, so a new prompt fits."""
