"""Embeddings from Hugging Face inference, an Inference Endpoint, or Text Embeddings Inference."""

from typing import Any

from comind_pg.providers.embedders.remote import RemoteEmbedder
from comind_pg.providers.remote import checked_key
from comind_pg.providers.telemetry import disable_hub_telemetry

# This only bounds the request: the server cuts each text to what its model reads.
_QUERY_BYTES = 8000


class HuggingFaceEmbedder(RemoteEmbedder):
    """Embeds through Hugging Face inference, an Inference Endpoint or a Text Embeddings Inference server.

    Args:
        model: The model's repository, as "owner/name". Give the true one even to a server that ignores it, since it
            names the vectors.
        url: The whole URL of your own endpoint or server. The default is Hugging Face inference.
        api_key: The key, which is sent as a bearer token. With no `url`, the default is HF_TOKEN or a saved login.
        timeout: The seconds to wait for the server.
        query_prefix: A text to put before each query, for a model that was trained that way.
        document_prefix: A text to put before each passage, likewise.
    """

    def __init__(
        self,
        model: str,
        url: str | None = None,
        api_key: str | None = None,
        timeout: float = 30,
        *,
        query_prefix: str = "",
        document_prefix: str = "",
    ) -> None:
        super().__init__(
            f"huggingface:{model}",
            url=url,
            api_key=api_key,
            timeout=timeout,
            max_query_bytes=_QUERY_BYTES,
            query_prefix=query_prefix,
            document_prefix=document_prefix,
        )
        self._model = model

    def _request(self, texts: list[str]) -> object:
        disable_hub_telemetry()
        import httpx2
        from huggingface_hub import InferenceClient, errors, get_token

        key = self._api_key if self._api_key or self._url else checked_key(get_token(), "HF_TOKEN")
        # Given no key, the library would send the user's own token to any URL. None drops the header.
        headers: dict[str, Any] = {} if key else {"authorization": None}
        url = self._url or self._hosted_url()
        try:
            with InferenceClient(url, token=key or "unused", headers=headers, timeout=self._timeout) as client:
                return client.feature_extraction(texts, truncate=True).tolist()
        except errors.InferenceTimeoutError:
            raise self._timed_out() from None
        except errors.HfHubHTTPError as error:
            retry_after = error.response.headers.get("Retry-After")
            raise self._refused(error.response.status_code, error.server_message or "", key, retry_after) from None
        except (httpx2.HTTPError, errors.OfflineModeIsEnabled) as error:
            raise self._unreachable(error) from None
        except (TypeError, ValueError):
            raise self._malformed() from None

    def _hosted_url(self) -> str:
        # Given a model's name instead, the library would first ask the hub about it, with no time limit.
        from huggingface_hub import constants

        router = constants.INFERENCE_PROXY_TEMPLATE.format(provider="hf-inference")
        return f"{router}/models/{self._model}/pipeline/feature-extraction"
