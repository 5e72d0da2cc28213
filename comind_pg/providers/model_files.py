"""Finds a local model's files: in a folder, in the Hugging Face cache, or on the hub."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path

from comind_pg.errors import EmbedderUnavailableError, EmbeddingError
from comind_pg.providers.remote import is_outage
from comind_pg.providers.telemetry import disable_hub_telemetry

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
# Pinned, so that the name always means these files and a copy of them can be recognised.
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
# With the full graph, and with the 8-bit one. Their vectors are near enough to share one name.
_DEFAULT_FINGERPRINTS = ("b50d52d62ab886a1", "80f4ac48976a8863")

_GRAPH = "onnx/model.onnx"
_QUANTISED_GRAPH = "onnx/model_quantized.onnx"
_TOKENIZER = "tokenizer.json"
_REPO_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class ModelFiles:
    graph: Path
    tokenizer: Path

    def identity(self) -> str:
        """A name that follows from the files' contents, wherever they lie."""
        weights = sorted(self.graph.parent.glob("model.onnx?data"))
        digest = hashlib.sha256()
        for path in (self.graph, *weights, self.tokenizer):
            try:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                raise EmbeddingError(f"The model cannot be read: {error}. Check COMIND_EMBEDDER.") from error
        fingerprint = digest.hexdigest()[:16]
        return DEFAULT_MODEL if fingerprint in _DEFAULT_FINGERPRINTS else f"sha256-{fingerprint}"


def folder_or_repo(model: str | os.PathLike[str]) -> Path | str:
    """A folder, or the name of a model on the hub."""
    if isinstance(model, str) and _REPO_NAME.fullmatch(model) and not Path(model).is_dir():
        return model
    # Unlike Path's, this expanduser does not raise on an unknown ~user.
    return Path(os.path.expanduser(model)).absolute()  # noqa: PTH111


def files_in_folder(folder: Path) -> ModelFiles:
    def found(name: str) -> Path | None:
        return next(filter(Path.is_file, (folder / name, folder / Path(name).name)), None)

    def required(name: str) -> Path:
        if path := found(name):
            return path
        raise EmbeddingError(f"The model folder {folder} has no {name}. Check COMIND_EMBEDDER.")

    if not folder.is_dir():
        raise EmbeddingError(f"The model folder {folder} does not exist. Check COMIND_EMBEDDER.")
    tokenizer, full, quantised = required(_TOKENIZER), found(_GRAPH), found(_QUANTISED_GRAPH)
    # A full graph of another model may lie beside it, and has named the stored vectors.
    if quantised and all(ModelFiles(each, tokenizer).identity() == DEFAULT_MODEL for each in (quantised, full) if each):
        return ModelFiles(quantised, tokenizer)
    return ModelFiles(required(_GRAPH), tokenizer)


def files_from_hub(repo: str) -> ModelFiles:
    graph = _GRAPH
    if repo == DEFAULT_MODEL:
        # A machine that has only the full graph may have no network.
        graph = next((name for name in (_QUANTISED_GRAPH, _GRAPH) if _cached(repo, name)), _QUANTISED_GRAPH)
    return ModelFiles(*(hub_file(repo, name, "COMIND_EMBEDDER") for name in (graph, _TOKENIZER)))


def _revision(repo: str) -> str | None:
    return _DEFAULT_REVISION if repo == DEFAULT_MODEL else None


def _cached(repo: str, name: str) -> Path | None:
    disable_hub_telemetry()
    import huggingface_hub as hub

    try:
        cached = hub.try_to_load_from_cache(repo, name, revision=_revision(repo))
    except PermissionError as error:
        raise _unusable_cache(error) from error
    return Path(cached) if isinstance(cached, str) else None


def hub_file(repo: str, name: str, setting: str) -> Path:
    """`setting` is the variable that an error tells the user to check."""
    disable_hub_telemetry()
    import httpx2
    import huggingface_hub as hub
    from huggingface_hub import errors

    revision = _revision(repo)
    try:
        if cached := _cached(repo, name):
            return cached
        # One try first: with the hub out of reach, the download would back off for over 20 seconds.
        hub.get_hf_file_metadata(
            hub.hf_hub_url(repo, name, revision=revision), timeout=hub.constants.HF_HUB_ETAG_TIMEOUT
        )
        return Path(hub.hf_hub_download(repo, name, revision=revision))
    except errors.HFValidationError:
        raise _not_on_hub(repo, name, "not a valid model name", setting) from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if is_outage(status):
            raise _cannot_download(repo, f"HTTP {status}", setting) from None
        raise _not_on_hub(repo, name, f"HTTP {status}", setting) from None
    except PermissionError as error:
        raise _unusable_cache(error) from error
    except (httpx2.HTTPError, errors.XetDownloadError, OSError, RuntimeError) as error:
        # The hub's native downloader reports a broken transfer as a RuntimeError.
        reason = error.strerror if isinstance(error, OSError) else None
        raise _cannot_download(repo, reason or type(error).__name__, setting) from None


def _unusable_cache(error: PermissionError) -> EmbeddingError:
    return EmbeddingError(f"The model cache cannot be used: {error}. Check HF_HOME.")


def _not_on_hub(repo: str, name: str, reason: str, setting: str) -> EmbeddingError:
    return EmbeddingError(
        f"{repo} is not a folder, and the Hugging Face hub does not give its {name} ({reason}). "
        f"Check {setting}, and HF_TOKEN if the model is private."
    )


def _cannot_download(repo: str, reason: str, setting: str) -> EmbedderUnavailableError:
    return EmbedderUnavailableError(
        f"The model {repo} cannot be downloaded now ({reason}). To use a copy on disk, set {setting}=local:<folder>."
    )
