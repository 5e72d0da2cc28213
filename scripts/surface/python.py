"""The contracts of the public Python names, the client's options and the settings."""

import dataclasses
import inspect
import re
from collections.abc import Generator, Iterable
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from comind_pg.client.configuration import Options
from comind_pg.settings import Settings
from scripts.reference.python import NOT_CONSTRUCTED, exports, public_members, spelled_default
from scripts.surface.contract import Contract, Entries


def _alternatives(hint: Any) -> list[str]:
    """The members of a union and the values of a Literal, spelled without their modules, which may move."""
    origin, arguments = get_origin(hint), get_args(hint)
    if isinstance(hint, list):
        return [", ".join("|".join(_alternatives(each)) for each in hint)]
    if origin is Annotated:
        return _alternatives(arguments[0])
    if origin in (Union, UnionType):
        return sorted({name for each in arguments for name in _alternatives(each)})
    if origin is Literal:
        return [repr(value) for value in arguments]
    # What a generator yields is private to the drivers.
    if origin is not None and origin is not Generator and arguments:
        inner = ", ".join("|".join(_alternatives(each)) for each in arguments)
        return [f"{origin.__name__}[{inner}]"]
    return ["None" if hint in (None, NoneType) else getattr(origin or hint, "__name__", str(hint))]


def accepted(hint: Any) -> list[str]:
    return [f"accepts {name}" for name in _alternatives(hint)]


def returned(hint: Any) -> list[str]:
    """A Literal counts as text, since a status or a kind may gain values."""
    names = (re.sub(r"'[^']*'(\|'[^']*')*", "str", name) for name in _alternatives(hint))
    return [f"may be {name}" for name in dict.fromkeys(names)]


def _bounds(field: FieldInfo) -> dict[str, float]:
    constraints = list(field.metadata)
    for member in get_args(field.annotation):
        constraints += [
            each for inner in getattr(member, "__metadata__", ()) for each in getattr(inner, "metadata", ())
        ]
    sides = {"ge": "low", "gt": "low", "le": "high", "lt": "high"}
    return {side: getattr(each, name) for each in constraints for name, side in sides.items() if hasattr(each, name)}


def _signature(name: str, function: Any, *, is_implemented_by_users: bool = False) -> Entries:
    is_class = inspect.isclass(function)
    hints = get_type_hints(function.__init__ if is_class else function)
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    whole = Contract(offers=["awaited" if inspect.iscoroutinefunction(function) else "called"])
    if not is_class and not is_implemented_by_users:
        whole.demands += returned(hints.get("return"))
    for position, each in enumerate(parameters, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            whole.offers.append(each.kind.description)
            continue
        offers = accepted(hints.get(each.name, Any))
        if each.kind is not each.KEYWORD_ONLY:
            offers.append(f"position {position}")
        if each.kind is not each.POSITIONAL_ONLY:
            offers.append("by name")
        if each.default is not each.empty:
            offers.append(f"default {spelled_default(each.default)}")
        # A user's own implementation would lack even an optional parameter.
        if each.default is each.empty or is_implemented_by_users:
            whole.demands.append(f"argument {each.name}")
        yield f"{name}({each.name})", Contract(offers=offers)
    yield f"{name}()", whole


def _model(name: str, model: type[BaseModel]) -> Entries:
    """A model that refuses unknown keys is one that users fill in. Any other is a result, which they read."""
    is_input = model.model_config.get("extra") == "forbid"
    model.model_rebuild()
    for field_name, field in model.model_fields.items():
        if is_input:
            offers = accepted(field.annotation)
            if not field.is_required() and field.default_factory is None:
                offers.append(f"default {field.default!r}")
            yield f"{name}.{field_name}", Contract(offers=offers, **_bounds(field))
        else:
            yield f"{name}.{field_name}", Contract(demands=returned(field.annotation))
    # Results are built by users too, in a store or a role of their own.
    required = [f"field {field_name}" for field_name, field in model.model_fields.items() if field.is_required()]
    yield f"{name}()", Contract(demands=required)


def _class(name: str, kind: type) -> Entries:
    is_protocol = getattr(kind, "_is_protocol", False)
    members = dict(public_members(kind))
    if issubclass(kind, BaseException):
        yield f"{name}()", Contract(offers=[f"caught as {base.__name__}" for base in kind.__mro__[1:-2]])
    elif is_protocol:
        yield f"{name}()", Contract(demands=[f"member {member}" for member in members])
    elif issubclass(kind, BaseModel):
        yield from _model(name, kind)
    elif kind.__name__ not in NOT_CONSTRUCTED:
        yield from _signature(name, kind)
    if dataclasses.is_dataclass(kind):
        fields: Iterable[str] = (each.name for each in dataclasses.fields(kind))
        yield from ((f"{name}.{field}", Contract()) for field in fields if not field.startswith("_"))
    for member_name, member in members.items():
        if isinstance(member, property):
            yield f"{name}.{member_name}", Contract(demands=returned(get_type_hints(member.fget).get("return")))
        else:
            yield from _signature(f"{name}.{member_name}", member, is_implemented_by_users=is_protocol)


def contracts() -> Entries:
    for module, short_name, value in exports():
        name = f"python {module.__name__}.{short_name}"
        yield name, Contract()
        if inspect.isclass(value):
            yield from _class(name, value)
        elif inspect.isfunction(value):
            yield from _signature(name, value)
    for option, hint in get_type_hints(Options).items():
        yield f"option {option}", Contract(offers=accepted(hint))
    yield from _model("setting Settings", Settings)
