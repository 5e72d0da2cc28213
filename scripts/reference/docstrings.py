"""What a public callable or class takes and holds, paired with what its Google-style docstring says of that."""

import dataclasses
import inspect
from dataclasses import dataclass, field
from typing import Any, Unpack, get_args, get_origin, get_type_hints

import griffe
from pydantic import BaseModel

NO_DEFAULT = inspect.Parameter.empty


@dataclass
class Docstring:
    """`arguments` and `attributes` give the meaning of each name, and `raises` the cause of each error."""

    paragraphs: list[str] = field(default_factory=list)
    arguments: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, str] = field(default_factory=dict)
    returns: str = ""
    raises: dict[str, str] = field(default_factory=dict)
    example: str = ""


@dataclass(frozen=True)
class Slot:
    """An argument or a field. The name of `**options` has its stars, as in a docstring."""

    name: str
    hint: Any
    default: object = NO_DEFAULT


def _one_line(text: str) -> str:
    return " ".join(text.split())


def docstring_of(value: Any) -> Docstring:
    """Its own docstring, and never one that it inherits."""
    text = value.__doc__ or ""
    # A dataclass with no docstring gets its signature for one.
    if inspect.isclass(value) and text.startswith(f"{value.__name__}("):
        text = ""
    found = Docstring()
    sections = griffe.Docstring(text).parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    )
    for section in sections:
        match section:
            case griffe.DocstringSectionText():
                found.paragraphs += [_one_line(paragraph) for paragraph in section.value.split("\n\n") if paragraph]
            case griffe.DocstringSectionParameters():
                found.arguments = {each.name: _one_line(each.description) for each in section.value}
            case griffe.DocstringSectionAttributes():
                found.attributes = {each.name: _one_line(each.description) for each in section.value}
            case griffe.DocstringSectionReturns():
                found.returns = _one_line(section.value[0].description)
            case griffe.DocstringSectionRaises():
                found.raises = {str(each.annotation): _one_line(each.description) for each in section.value}
            case griffe.DocstringSectionAdmonition(title="Example"):
                found.example = section.value.contents
            case _:
                raise ValueError(
                    f"{value.__qualname__}: the reference shows no section {section.title or section.kind}"
                )
    return found


def arguments_of(value: Any) -> list[Slot]:
    """`**options: Unpack[...]` counts as its several keys, unless the docstring explains it as a whole."""
    hints = get_type_hints(value.__init__ if inspect.isclass(value) else value)
    explained = docstring_of(value).arguments
    slots = []
    for name, parameter in inspect.signature(value).parameters.items():
        hint = hints.get(name, Any)
        if name == "self":
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            slots.append(Slot(name=f"*{name}", hint=hint))
        elif parameter.kind is not parameter.VAR_KEYWORD:
            slots.append(Slot(name=name, hint=hint, default=parameter.default))
        elif get_origin(hint) is not Unpack:
            slots.append(Slot(name=f"**{name}", hint=hint))
        elif f"**{name}" in explained:
            slots.append(Slot(name=f"**{name}", hint=Any))
        else:
            [options] = get_args(hint)
            slots += [Slot(name=key, hint=key_hint) for key, key_hint in get_type_hints(options).items()]
    return slots


def has_fields(value: Any) -> bool:
    return inspect.isclass(value) and (issubclass(value, BaseModel) or dataclasses.is_dataclass(value))


def fields_of(kind: type) -> list[Slot]:
    """The fields of a pydantic model or a dataclass, with those that it inherits."""
    hints = get_type_hints(kind)
    slots = []
    if issubclass(kind, BaseModel):
        for name, model_field in kind.model_fields.items():
            default = NO_DEFAULT if model_field.is_required() else model_field.get_default(call_default_factory=True)
            slots.append(Slot(name=name, hint=hints[name], default=default))
        return slots
    for each in dataclasses.fields(kind):
        if each.default_factory is not dataclasses.MISSING:
            default = each.default_factory()
        elif each.default is not dataclasses.MISSING:
            default = each.default
        else:
            default = NO_DEFAULT
        slots.append(Slot(name=each.name, hint=hints[each.name], default=default))
    return slots


def field_meanings(kind: type) -> dict[str, str]:
    """What the docstrings of a class and of our own base classes say of its fields."""
    meanings: dict[str, str] = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("comind_pg"):
            docstring = docstring_of(base)
            # The fields of a dataclass are also its constructor's arguments, and may be explained as either.
            meanings |= docstring.arguments | docstring.attributes
    return meanings
