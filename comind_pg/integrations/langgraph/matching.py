"""LangGraph's filters on values, and its patterns for namespaces."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from langgraph.store.base import MatchCondition

from comind_pg import InvalidInputError

_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def _has_operators(wanted: Mapping[str, Any]) -> bool:
    return any(str(name).startswith("$") for name in wanted)


def _compares(value: Any, name: str, operand: Any) -> bool:
    if name in _EQUALITIES:
        return bool(_EQUALITIES[name](value, operand))
    if name not in _ORDERS:
        raise InvalidInputError(f"{name!r} is not an operator: use {', '.join(_EQUALITIES | _ORDERS)}")
    try:
        return bool(_ORDERS[name](float(value), float(operand)))
    except (TypeError, ValueError):
        # Such as two dates in ISO 8601.
        return isinstance(value, str) and isinstance(operand, str) and _ORDERS[name](value, operand)


def _fits(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, Mapping):
        if _has_operators(wanted):
            return all(_compares(value, name, operand) for name, operand in wanted.items())
        return isinstance(value, Mapping) and passes(value, wanted)
    if isinstance(wanted, list | tuple):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_fits, value, wanted))
    return bool(value == wanted)


def passes(value: Mapping[str, Any], conditions: Mapping[str, Any]) -> bool:
    return all(_fits(value.get(name), wanted) for name, wanted in conditions.items())


def required_texts(conditions: Mapping[str, Any]) -> dict[str, str]:
    """The part of a filter that SQL can apply first. Python holds 1 and True to be equal, and SQL does not."""
    return {name: wanted for name, wanted in conditions.items() if isinstance(wanted, str)}


def matches(namespace: Sequence[str], condition: MatchCondition) -> bool:
    length = len(condition.path)
    part = namespace[:length] if condition.match_type == "prefix" else namespace[len(namespace) - length :]
    return len(namespace) >= length and all(
        wanted in ("*", label) for wanted, label in zip(condition.path, part, strict=True)
    )
