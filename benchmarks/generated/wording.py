"""The wording of the set, and the half of it that a seed uses."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


PEOPLE, PROJECTS, SURROUNDINGS = _read("people"), _read("projects"), _read("surroundings")


class Dice(Random):
    """Even seeds draw on the first half of each list of wordings, and odd seeds on the held-out half."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.is_held_out = seed % 2 == 1

    def half(self, wordings: Sequence[str]) -> Sequence[str]:
        middle = len(wordings) // 2
        return wordings[middle:] if self.is_held_out else wordings[:middle]

    def word(self, wordings: Sequence[str], subject: str = "", value: str = "") -> str:
        return self.choice(self.half(wordings)).format(s=subject, v=value)
