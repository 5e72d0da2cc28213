"""Runs an ONNX text encoder. Importing this module loads numpy and tokenizers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from comind_pg.providers.model_files import ModelFiles
from comind_pg.providers.telemetry import disable_onnxruntime_telemetry
from comind_pg.providers.tokenizing import load_tokenizer

_BATCH_SIZE = 16


def cpu_session(graph: Path | bytes) -> Any:
    disable_onnxruntime_telemetry()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # Idle threads would spin on the cores that the database needs next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The library's fallback to another device prints to stdout, and there is no other device.
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"], enable_fallback=False)


class OnnxEncoder:
    def __init__(self, files: ModelFiles, pooling: str, max_tokens: int) -> None:
        self._tokenize = load_tokenizer(files.tokenizer, max_tokens)
        self._pooling = pooling
        self._model = cpu_session(files.graph)
        self._input_names = {expected.name for expected in self._model.get_inputs()}

    def encode(self, texts: Sequence[str]) -> list[list[float]]:
        rows = [encoding.ids for encoding in self._tokenize(texts)]
        # A batch is padded to its longest row, so rows of like length go together.
        by_length = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        vectors: dict[int, list[float]] = {}
        for start in range(0, len(rows), _BATCH_SIZE):
            batch = by_length[start : start + _BATCH_SIZE]
            vectors.update(zip(batch, self._unit_vectors([rows[i] for i in batch]).tolist(), strict=True))
        return [vectors[index] for index in range(len(rows))]

    def _unit_vectors(self, rows: Sequence[Sequence[int]]) -> NDArray[np.float32]:
        ids = np.zeros((len(rows), max(map(len, rows))), dtype=np.int64)
        mask = np.zeros_like(ids)
        for index, row in enumerate(rows):
            ids[index, : len(row)] = row
            mask[index, : len(row)] = 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        output = self._model.run(None, {name: inputs[name] for name in inputs.keys() & self._input_names})[0]

        if output.ndim == 2:  # The graph has pooled already.
            pooled = output
        elif self._pooling == "cls":
            pooled = output[:, 0]
        else:  # The sum has the mean's direction.
            pooled = np.einsum("btd,bt->bd", output, mask.astype(np.float32))
        return np.asarray(pooled / np.linalg.norm(pooled, axis=1, keepdims=True), dtype=np.float32)
