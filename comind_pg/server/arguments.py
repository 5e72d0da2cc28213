"""The base of request bodies and queries, and the JSON types of their fields. The Python API checks the values."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import Path
from pydantic import BaseModel, ConfigDict, Field, PlainValidator, Strict, TypeAdapter, WithJsonSchema

from comind_pg.types import values

_ARGUMENT = re.compile(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", re.MULTILINE)

_STRING: dict[str, Any] = {"type": "string"}
_STRINGS: dict[str, Any] = {"type": "array", "items": _STRING}
_UUID: dict[str, Any] = {"type": "string", "format": "uuid"}

Text = Annotated[values.Text, WithJsonSchema(_STRING)]
Texts = Annotated[values.Texts, WithJsonSchema(_STRINGS)]
Name = Annotated[values.Name, WithJsonSchema(_STRING)]
Names = Annotated[values.Names, WithJsonSchema({"anyOf": [_STRING, _STRINGS]})]
Label = Annotated[values.Label, WithJsonSchema({"anyOf": [_STRING, {"type": "integer"}]})]
Moment = Annotated[values.Moment, WithJsonSchema(_STRING | {"examples": ["2024-05-08T13:56:00+02:00"]})]
Json = Annotated[values.Json, WithJsonSchema({"type": "object", "additionalProperties": True})]
Id = Annotated[values.Id, WithJsonSchema(_UUID)]
Flag = Annotated[bool, Strict()]
Count = Annotated[int, Strict()]
Share = Annotated[float, Strict(), Field(ge=0, le=1)]
Number = Annotated[values.Number, Strict()]

PathId = Annotated[Id, Path()]
# A query has no objects, so one is written there as JSON.
JsonText = Annotated[
    Any, PlainValidator(TypeAdapter(dict[str, Any]).validate_json), WithJsonSchema(_STRING | {"examples": ["{}"]})
]


class Arguments(BaseModel):
    """A subclass names the methods that it is for, as `of=[...]`, and their docstrings describe its fields."""

    model_config = ConfigDict(extra="forbid")

    def __init_subclass__(cls, of: object = ()) -> None:
        super().__init_subclass__()

    @classmethod
    def __pydantic_init_subclass__(cls, of: list[Callable[..., Any]] | tuple[()] = (), **_: Any) -> None:
        for method in of:
            for name, meaning in _ARGUMENT.findall(inspect.getdoc(method) or ""):
                if (field := cls.model_fields.get(name)) and not field.description:
                    field.description = " ".join(meaning.split())
        cls.model_rebuild(force=True)

    def given(self) -> dict[str, Any]:
        """A null counts as not given, so that the method's own default holds."""
        return {name: value for name, value in self if value is not None}


class QueryArguments(Arguments):
    """FastAPI hands it the whole query, with `within`. The application refuses unknown parameters for every route."""

    model_config = ConfigDict(extra="ignore")
