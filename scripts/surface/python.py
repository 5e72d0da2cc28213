"""The contracts of the public Python names, the client's options and the settings."""

import dataclasses
import inspect
import re
from collections.abc import Generator, Iterable, Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, Unpack, get_args, get_origin, get_overloads, get_type_hints

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from comind_pg.client.configuration import Options
from comind_pg.settings import Settings
from scripts.reference.python import NOT_CONSTRUCTED, exports, public_members, spelled_default
from scripts.surface.contract import Contract, Entries

# What `with`, `for`, `len` and a call use.
_SPECIAL_METHODS = ("__enter__", "__exit__", "__aenter__", "__aexit__", "__iter__", "__len__", "__call__")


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


def _parts(hint: Any) -> Iterator[Any]:
    """A type, and all the types within it."""
    yield hint
    if get_origin(hint) is not Literal:
        for argument in hint if isinstance(hint, list) else get_args(hint):
            yield from _parts(argument)


def _values(hint: Any) -> list[str]:
    """A status or a kind may gain values, but a program compares it with those that it knows."""
    literals = [part for part in _parts(hint) if get_origin(part) is Literal]
    return sorted({f"value {value!r}" for literal in literals for value in get_args(literal)})


def _is_exported(kind: type) -> bool:
    return any(value is kind for _, _, value in exports())


def result_field(name: str, hint: Any, within: tuple[type, ...] = ()) -> Entries:
    """A field that users read. If its class has no public name, that class's fields are listed under this one."""
    yield name, Contract(offers=_values(hint), demands=returned(hint))
    for part in _parts(hint):
        is_ours = inspect.isclass(part) and part.__module__.startswith("comind_pg")
        if is_ours and issubclass(part, BaseModel) and part not in within and not _is_exported(part):
            for inner, field in part.model_fields.items():
                yield from result_field(f"{name}.{inner}", field.annotation, (*within, part))


def _unpacked_keywords(name: str, function: Any) -> Entries:
    """The keywords behind `**options: Unpack[...]`, which may be declared only in an overload."""
    for variant in (function, *get_overloads(function)):
        for hint in get_type_hints(variant).values():
            if get_origin(hint) is Unpack and (keywords := get_args(hint)[0]) is not Options:
                for keyword, kind in get_type_hints(keywords).items():
                    yield f"{name}({keyword})", Contract(offers=[*accepted(kind), "by name"])


def bounds(field: FieldInfo) -> dict[str, float]:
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
    if not is_class:
        yield from _unpacked_keywords(name, function)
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
            yield f"{name}.{field_name}", Contract(offers=offers, **bounds(field))
        else:
            yield from result_field(f"{name}.{field_name}", field.annotation)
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
    # Every model can be iterated, which is pydantic's promise and not ours.
    if not issubclass(kind, BaseModel):
        defined = {attribute for base in kind.__mro__ for attribute in vars(base)}
        yield from ((f"{name}.{special}", Contract()) for special in _SPECIAL_METHODS if special in defined)
    for member_name, member in members.items():
        if isinstance(member, property):
            yield f"{name}.{member_name}", Contract(demands=returned(get_type_hints(member.fget).get("return")))
        else:
            yield from _signature(f"{name}.{member_name}", member, is_implemented_by_users=is_protocol)


def contracts() -> Entries:
    for module, short_name, value in exports():
        name = f"python {module.__name__}.{short_name}"
        yield name, Contract(offers=_values(value))
        if inspect.isclass(value):
            yield from _class(name, value)
        elif inspect.isfunction(value):
            yield from _signature(name, value)
    for option, hint in get_type_hints(Options).items():
        yield f"option {option}", Contract(offers=accepted(hint))
    yield from _model("setting Settings", Settings)
    prefix = Settings.model_config["env_prefix"]
    yield from ((f"variable {prefix}{setting.upper()}", Contract()) for setting in Settings.model_fields)
