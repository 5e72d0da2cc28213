"""Loads a tokenizer under either API of its library: transformers, which the judge needs, holds it below 1.0."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import tokenizers


def load_tokenizer(file: Path, max_tokens: int) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """Gives a function from texts, or pairs of them, to encodings. A typed "[SEP]" stays ordinary text."""
    tokenizer: Any = tokenizers.Tokenizer.from_file(str(file))
    if tokenizers.__version__.startswith("0."):
        tokenizer.no_padding()
        tokenizer.enable_truncation(max_tokens)
        tokenizer.encode_special_tokens = True
        return partial(tokenizer.encode_batch)
    tokenizer.padding = None
    tokenizer.truncation = tokenizers.Truncation(max_tokens)
    return partial(tokenizer.compile().encode_batch, encode_special_tokens=True)
