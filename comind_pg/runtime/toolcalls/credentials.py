"""Credentials that a tool may be given. They stay in this process: the model and storage get only their masks."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from comind_pg.secrets import MASK, masked_json

_ANY_MASK = re.compile(re.escape(MASK[:-1]) + r"(?: (\d{1,3}))?\]")
# A shorter secret would be found inside ordinary words. It is masked only under its label.
_LEAST_CHARACTERS = 4


def holds_mask(value: object) -> bool:
    return bool(_ANY_MASK.search(json.dumps(value)))


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class Credentials:
    """Those of the user's message, in order, and then any that the model has put into a call."""

    def __init__(self, in_message: Sequence[str]) -> None:
        self.in_message = list(in_message)
        self._known = list(dict.fromkeys(in_message))

    def _mask(self, secret: str) -> str:
        is_alone = secret == self._known[0] and len(set(self.in_message)) <= 1
        return MASK if is_alone else f"{MASK[:-1]} {self._known.index(secret) + 1}]"

    @property
    def masks(self) -> list[str]:
        """What the model must write for each secret of the message."""
        return [self._mask(secret) for secret in self.in_message]

    def filled(self, value: Any) -> Any:
        """With the user's secrets in place of their masks. A mask that could mean several of them stays."""
        secrets = dict(zip(self.masks, self.in_message, strict=True))
        return _each_text(value, lambda text: _ANY_MASK.sub(lambda mask: secrets.get(mask[0], mask[0]), text))

    def note(self, arguments: Mapping[str, Any]) -> None:
        """An argument's name can give its value away, which a result that echoes the value would not."""
        for name, value in arguments.items():
            is_new = isinstance(value, str) and value not in self._known and not holds_mask(value)
            if is_new and masked_json(value, name) == MASK:
                self._known.append(value)

    def without_known(self, text: str) -> str:
        """Enough for a text that has been masked already."""
        findable = [secret for secret in self._known if len(secret) >= _LEAST_CHARACTERS]
        for secret in sorted(findable, key=len, reverse=True):
            for spelling in (secret, json.dumps(secret, ensure_ascii=False)[1:-1]):
                text = text.replace(spelling, self._mask(secret))
        return text

    def hidden(self, value: Any) -> Any:
        return masked_json(_each_text(value, self.without_known))
