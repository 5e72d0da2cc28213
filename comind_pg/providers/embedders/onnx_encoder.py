"""Runs an ONNX text encoder. Importing this module loads numpy and tokenizers."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from comind_pg.providers.model_files import ModelFiles
from comind_pg.providers.telemetry import disable_onnxruntime_telemetry
from comind_pg.providers.tokenizing import load_tokenizer

_MOST_THREADS = 8


def cpu_session(graph: Path | bytes, *, threads: int = 0) -> Any:
    """With no `threads`, a run uses every core."""
    disable_onnxruntime_telemetry()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads would spin on the cores that the database needs next.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # The library's fallback to another device prints to stdout, and there is no other device.
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"], enable_fallback=False)


class OnnxEncoder:
    """Runs each text alone, on one core, and several side by side.

    That is quicker than a padded batch. And an 8-bit graph scales its numbers over all that it is given, so in a batch
    a text's vector would depend on the others.
    """

    def __init__(self, files: ModelFiles, pooling: str, max_tokens: int) -> None:
        self._tokenize = load_tokenizer(files.tokenizer, max_tokens)
        self._pooling = pooling
        self._model = cpu_session(files.graph, threads=1)
        self._input_names = {expected.name for expected in self._model.get_inputs()}

    def encode(self, texts: Sequence[str]) -> list[list[float]]:
        rows = [encoding.ids for encoding in self._tokenize(texts)]
        if len(rows) == 1:
            return [self._unit_vector(rows[0])]
        with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
            return list(pool.map(self._unit_vector, rows))

    def _unit_vector(self, row: Sequence[int]) -> list[float]:
        ids = np.array([row], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        [output] = self._model.run(None, {name: inputs[name] for name in inputs.keys() & self._input_names})[0]

        if output.ndim == 1:  # The graph has pooled already.
            pooled = output
        elif self._pooling == "cls":
            pooled = output[0]
        else:
            pooled = output.mean(axis=0)
        return list((pooled / np.linalg.norm(pooled)).tolist())
