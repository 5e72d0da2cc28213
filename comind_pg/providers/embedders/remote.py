"""What embedders behind HTTP share: batches, bounded retries and the wording of failures."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence

from pydantic import StrictFloat, TypeAdapter, ValidationError

from comind_pg.errors import EmbedderUnavailableError, EmbeddingError
from comind_pg.providers.embedders.faults import (
    PassagesRejectedError,
    RateLimitedError,
    SuspectInputError,
    SuspectOutageError,
    Vector,
    isolated,
)
from comind_pg.providers.embedders.options import named
from comind_pg.providers.remote import checked_key, checked_url, is_outage, quotable, seconds_asked
from comind_pg.providers.retry import RetryPolicy
from comind_pg.text import storable

# Text Embeddings Inference takes 32 texts at once, and OpenAI 300,000 tokens.
BATCH_SIZE = 32
# Short: a caller is waiting, and can go on by words. If Retry-After asks for longer, there is no retry.
RETRY = RetryPolicy(retries=2, first_delay=0.25, factor=4)
# What servers answer to a text that is too long for their model, or that they cannot tokenise.
_INPUT_STATUSES = (400, 413, 422)
_HARMLESS_TEXT = "hello"
_ADVICE = ". Check COMIND_EMBEDDER and COMIND_EMBEDDER_URL."
_VECTORS = TypeAdapter(list[list[StrictFloat]])


class _TimedOutError(EmbedderUnavailableError):
    """Not tried again: the caller has already waited as long as it agreed to."""


class RemoteEmbedder(ABC):
    def __init__(
        self,
        name: str,
        *,
        url: str | None,
        api_key: str | None,
        timeout: float,
        max_query_bytes: int,
        query_prefix: str,
        document_prefix: str,
        dimensions: int | None = None,
    ) -> None:
        prefixes = {"query_prefix": query_prefix or None, "document_prefix": document_prefix or None}
        self._name = named(name, dimensions=dimensions or None, **prefixes)
        self._query_prefix = query_prefix
        self._document_prefix = document_prefix
        self._url = checked_url(url, "COMIND_EMBEDDER_URL") if url else None
        self._api_key = checked_key(api_key, "COMIND_EMBEDDER_API_KEY")
        self._timeout = timeout
        self._max_query_bytes = max_query_bytes

    @property
    def name(self) -> str:
        """The name that is stored with each vector. The URL is not part of it, so a server can move."""
        return self._name

    def embed_documents(self, texts: Sequence[str]) -> list[list[float]]:
        """Give one vector for each passage, in order.

        Args:
            texts: Any number of passages, which are sent 32 to a request. One that the server refuses is embedded
                in pieces.

        Raises:
            EmbeddingError: The server refuses a passage even in pieces, or cannot be used at all.
        """
        vectors: list[Vector | None] = []
        refusal = None
        for start in range(0, len(texts), BATCH_SIZE):
            batch = [storable(text) for text in texts[start : start + BATCH_SIZE]]
            try:
                vectors += self._embed([self._document_prefix + text for text in batch])
            except SuspectInputError as error:
                # Only a server that takes a harmless text, before and after, has singled out a passage.
                self._probe([_HARMLESS_TEXT])
                vectors += isolated(batch, self._probe)
                self._probe([_HARMLESS_TEXT])
                refusal = error
        if None in vectors:
            raise PassagesRejectedError(str(refusal).removesuffix(_ADVICE), vectors)
        return [vector for vector in vectors if vector is not None]

    def embed_queries(self, texts: Sequence[str]) -> list[list[float]]:
        """Give one vector for each query, in order.

        Args:
            texts: Any number of queries. A long one is cut before it is sent.
        """
        cut = (storable(self._query_prefix + text).encode()[: self._max_query_bytes] for text in texts)
        return self._embed([text.decode(errors="ignore") for text in cut])

    @abstractmethod
    def _request(self, texts: list[str]) -> object:
        """Make one call, and return its vectors in order, unchecked."""

    def _embed(self, texts: list[str]) -> list[list[float]]:
        # Servers refuse an empty text.
        sendable = [storable(text) or " " for text in texts]
        vectors = []
        for start in range(0, len(sendable), BATCH_SIZE):
            vectors += self._embed_batch(sendable[start : start + BATCH_SIZE])
        return vectors

    def _probe(self, passages: list[str]) -> list[Vector]:
        """A request that is expected to fail at times, so HTTP 500 is not tried again."""
        return self._embed_batch([self._document_prefix + text or " " for text in passages], is_probe=True)

    def _embed_batch(self, texts: list[str], *, is_probe: bool = False) -> list[list[float]]:
        try:
            vectors = _VECTORS.validate_python(self._request_with_retries(texts, is_probe=is_probe))
        except ValidationError:
            raise self._malformed() from None
        if len(vectors) != len(texts):
            raise self._malformed()
        return vectors

    def _request_with_retries(self, texts: list[str], *, is_probe: bool) -> object:
        for delay in RETRY.delays():
            try:
                return self._request(texts)
            except _TimedOutError:
                raise
            except EmbedderUnavailableError as error:
                asks_for_longer = isinstance(error, RateLimitedError) and (error.seconds or 0) > delay
                if asks_for_longer or (is_probe and isinstance(error, SuspectInputError)):
                    raise
                time.sleep(delay)
        return self._request(texts)

    def _timed_out(self) -> EmbeddingError:
        return _TimedOutError(
            f"The embedder {self.name} did not answer within {self._timeout:g} s (COMIND_EMBEDDER_TIMEOUT)."
        )

    def _unreachable(self, cause: BaseException) -> EmbeddingError:
        return EmbedderUnavailableError(
            f"The embedder {self.name} cannot be reached ({type(cause).__name__}). "
            "If this lasts, check the network and COMIND_EMBEDDER_URL."
        )

    def _malformed(self) -> EmbeddingError:
        return EmbeddingError(
            f"The reply of the embedder {self.name} is not one vector for each text. "
            "Check COMIND_EMBEDDER and COMIND_EMBEDDER_URL."
        )

    def _refused(self, status: int, body: str, key: str | None, retry_after: str | None = None) -> EmbeddingError:
        answer = f"The embedder {self.name} answered HTTP {status}"
        if status in (401, 403):
            # The body is left out: it often quotes a part of the key.
            cause = "the key was refused" if key else "it needs a key"
            return EmbeddingError(f"{answer}: {cause}. Check COMIND_EMBEDDER_API_KEY.")
        if detail := quotable(body, key):
            answer += f": {detail}"
        if status == 429 or (status == 503 and retry_after):
            return RateLimitedError(answer, seconds_asked(retry_after))
        if is_outage(status):
            return SuspectOutageError(answer) if status == 500 else EmbedderUnavailableError(answer)
        if status in _INPUT_STATUSES:
            return SuspectInputError(answer + _ADVICE)
        return EmbeddingError(answer + _ADVICE)
