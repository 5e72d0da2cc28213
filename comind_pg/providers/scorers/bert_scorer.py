"""Runs a BERT cross-encoder from its published weights. Importing this module needs the `rerank` extra.

It builds the model's graph for onnxruntime, so that reranking needs no torch.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import load_file

from comind_pg.errors import ConfigurationError
from comind_pg.providers.embedders.onnx_encoder import cpu_session
from comind_pg.providers.tokenizing import load_tokenizer

_TABLES = ("word_embeddings", "token_type_embeddings", "position_embeddings")


class BertScorer:
    def __init__(self, config_file: Path, weights_file: Path, tokenizer_file: Path) -> None:
        config = json.loads(config_file.read_text(encoding="utf-8"))
        kind = (config.get("model_type"), config.get("hidden_act"), config.get("position_embedding_type", "absolute"))
        if kind != ("bert", "gelu", "absolute") or len(config.get("id2label", ())) != 1:
            raise ConfigurationError("The model is not a BERT cross-encoder with one output. Check COMIND_RERANKER.")
        self._tokenize = load_tokenizer(tokenizer_file, config["max_position_embeddings"])
        self._model = cpu_session(_Graph(config, load_file(weights_file)).serialised())

    def score(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        scores = []
        # One at a time, so that nothing is padded.
        for pair in self._tokenize(pairs):
            rows = zip(_TABLES, (pair.ids, pair.type_ids, range(len(pair.ids))), strict=True)
            [logit] = self._model.run(None, {table: np.array(row, dtype=np.int64) for table, row in rows})
            scores.append(logit.item())
        return scores


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, NDArray[Any]]) -> None:
        self._config = config
        self._weights = weights
        self._nodes: list[Any] = []
        self._constants: list[Any] = []

    def serialised(self) -> bytes:
        looked_up = [self._op("Gather", self._weight(f"bert.embeddings.{table}.weight"), table) for table in _TABLES]
        state = self._normalised("bert.embeddings", *looked_up)
        for number in range(self._config["num_hidden_layers"]):
            state = self._layer(f"bert.encoder.layer.{number}", state)
        first_token = self._op("Gather", state, self._constant(np.array([0], dtype=np.int64)))
        logit = self._dense("classifier", self._op("Tanh", self._dense("bert.pooler.dense", first_token)))

        inputs = [helper.make_tensor_value_info(table, TensorProto.INT64, ["tokens"]) for table in _TABLES]
        output = helper.make_tensor_value_info(logit, TensorProto.FLOAT, [1, 1])
        graph = helper.make_graph(self._nodes, "cross-encoder", inputs, [output], self._constants)
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
        return bytes(model.SerializeToString())

    def _layer(self, name: str, state: str) -> str:
        attended = self._dense(f"{name}.attention.output.dense", self._attention(f"{name}.attention.self", state))
        state = self._normalised(f"{name}.attention.output", attended, state)
        widened = self._op("Gelu", self._dense(f"{name}.intermediate.dense", state))
        return self._normalised(f"{name}.output", self._dense(f"{name}.output.dense", widened), state)

    def _attention(self, name: str, state: str) -> str:
        size, heads = self._config["hidden_size"], self._config["num_attention_heads"]

        def by_head(part: str, *order: int) -> str:
            split = self._reshaped(self._dense(f"{name}.{part}", state), -1, heads, size // heads)
            return self._op("Transpose", split, perm=order)

        affinity = self._op("MatMul", by_head("query", 1, 0, 2), by_head("key", 1, 2, 0))
        scaled = self._op("Mul", affinity, self._constant(np.array((size // heads) ** -0.5, dtype=np.float32)))
        mixed = self._op("MatMul", self._op("Softmax", scaled), by_head("value", 1, 0, 2))
        return self._reshaped(self._op("Transpose", mixed, perm=(1, 0, 2)), -1, size)

    def _dense(self, name: str, state: str) -> str:
        return self._op("Gemm", state, self._weight(f"{name}.weight"), self._weight(f"{name}.bias"), transB=1)

    def _normalised(self, name: str, *summands: str) -> str:
        scale, bias = (self._weight(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        total = self._op("Sum", *summands)
        return self._op("LayerNormalization", total, scale, bias, epsilon=self._config["layer_norm_eps"])

    def _reshaped(self, state: str, *shape: int) -> str:
        return self._op("Reshape", state, self._constant(np.array(shape, dtype=np.int64)))

    def _weight(self, name: str) -> str:
        return self._constant(self._weights[name].astype(np.float32, copy=False))

    def _constant(self, value: NDArray[Any]) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(value, name))
        return name

    def _op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"node_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name
