"""Embeddings from OpenAI, or from any server that speaks its protocol."""

from functools import cached_property

from comind_pg.errors import EmbeddingError
from comind_pg.processes import PerProcess
from comind_pg.providers.embedders.remote import RemoteEmbedder
from comind_pg.providers.remote import client_for, headers_for, key_for

DEFAULT_MODEL = "text-embedding-3-small"
# OpenAI's models read 8,192 tokens, and a token is at least a byte.
_OPENAI_QUERY_BYTES = 8000
# Other servers' models often read 512 tokens or fewer, and refuse more.
_OTHER_QUERY_BYTES = 1000


class OpenAIEmbedder(RemoteEmbedder):
    """Embeds through OpenAI, or through any server that speaks its protocol.

    Args:
        model: The model's name on the server. It also names the vectors.
        url: The server's base URL, before "/embeddings". The default is OpenAI.
        api_key: The key, which is sent as a bearer token. With no `url`, the default is OPENAI_API_KEY.
        dimensions: Ask for shorter vectors, of this size. The default is the model's own size.
        timeout: The seconds to wait for the server.
        max_query_bytes: The length to which a query is cut. The default is 8,000, or with a `url` 1,000.
        query_prefix: A text to put before each query, for a model that was trained that way.
        document_prefix: A text to put before each passage, likewise.
    """

    def __init__(
        self,
        model: str = DEFAULT_MODEL,
        url: str | None = None,
        api_key: str | None = None,
        dimensions: int | None = None,
        timeout: float = 30,
        *,
        max_query_bytes: int | None = None,
        query_prefix: str = "",
        document_prefix: str = "",
    ) -> None:
        if max_query_bytes is None:
            max_query_bytes = _OTHER_QUERY_BYTES if url else _OPENAI_QUERY_BYTES
        super().__init__(
            f"openai:{model}",
            url=url,
            api_key=api_key,
            timeout=timeout,
            max_query_bytes=max_query_bytes,
            query_prefix=query_prefix,
            document_prefix=document_prefix,
            dimensions=dimensions,
        )
        self._model = model
        self._dimensions = dimensions
        self._client = PerProcess(lambda: client_for(self._url, self._key, timeout))

    @cached_property
    def _key(self) -> str | None:
        if (key := key_for(self._url, self._api_key)) or self._url:
            return key
        raise EmbeddingError(f"The embedder {self.name} needs a key. Set COMIND_EMBEDDER_API_KEY or OPENAI_API_KEY.")

    def _request(self, texts: list[str]) -> object:
        import openai

        headers = headers_for(self._url, self._key)
        client = self._client.get()
        try:
            reply = client.embeddings.create(
                model=self._model,
                input=texts,
                dimensions=self._dimensions or openai.omit,
                # The library's default, base64, is unknown to some compatible servers.
                encoding_format="float",
                extra_headers=headers,
            )
            indexes = [getattr(item, "index", None) for item in reply.data]
            if all(index is None for index in indexes):
                return [item.embedding for item in reply.data]
            # Some servers leave out each field whose value is zero.
            by_index = {index or 0: item.embedding for index, item in zip(indexes, reply.data, strict=True)}
            return [by_index[index] for index in range(len(reply.data))]
        except openai.APITimeoutError:
            raise self._timed_out() from None
        except openai.APIConnectionError as error:
            raise self._unreachable(error.__cause__ or error) from None
        except openai.APIStatusError as error:
            retry_after = error.response.headers.get("Retry-After")
            raise self._refused(error.status_code, error.response.text, self._key, retry_after) from None
        except (openai.APIError, AttributeError, KeyError, TypeError, ValueError):
            # The library hands on a reply of any shape.
            raise self._malformed() from None
