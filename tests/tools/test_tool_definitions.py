import asyncio
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, Field, SecretStr

from comind_pg.errors import InvalidInputError
from comind_pg.tools import Tool, tool
from comind_pg.tools.definition import InvalidArgumentsError, as_tool, toolset


class Speed(Enum):
    SLOW = "slow"
    FAST = "fast"


class Parcel(BaseModel):
    title: str
    grams: int = 100


class Node(BaseModel):
    children: list["Node"] = []


@dataclass
class Point:
    x: int


@tool(effect="destructive")
def ship(
    parcel: Parcel,
    count: Annotated[int, Field(ge=1, description="How many")] = 1,
    speed: Speed = Speed.SLOW,
    wrap: Literal["box", "bag"] | None = None,
    price: float = 2,
    tags: frozenset[str] = frozenset(),
    day: "date | None" = None,
    extra=None,
) -> str:
    """Ship a parcel."""
    return f"{count} {parcel.title}"


BOOK = {"parcel": {"title": "book"}}


def test_a_tool_is_still_its_function():
    assert ship(Parcel(title="book"), count=2) == "2 book"
    assert (ship.name, ship.description, ship.effect) == ("ship", "Ship a parcel.", "destructive")


def test_defaults_follow_the_effect():
    async def fetch(key: str):
        return key

    def save(key: str) -> None: ...

    plain, read = as_tool(fetch), tool(fetch, effect="read")
    assert (plain.effect, plain.retries, plain.may_return_none, plain.returns_data) == ("write", 0, True, False)
    assert (read.retries, read.may_return_none) == (2, False)
    assert tool(save).may_return_none and not ship.may_return_none
    assert tool(effect="read", retries=0)(fetch).retries == 0
    bound = plain.bind({"key": "k"})
    assert asyncio.run(plain.function(**bound.values)) == "k"
    assert (plain.refusal(bound), plain.paths(bound)) == (None, [])
    assert as_tool(fetch).parameters is plain.parameters and as_tool(ship) is ship


def test_the_schema_is_compact_and_closed():
    properties = ship.parameters["properties"]
    assert ship.parameters["required"] == ["parcel"] and ship.parameters["additionalProperties"] is False
    assert properties["parcel"] == {
        "type": "object",
        "properties": {"title": {"type": "string"}, "grams": {"type": "integer", "default": 100}},
        "required": ["title"],
        "additionalProperties": False,
    }
    assert properties["count"] == {"type": "integer", "minimum": 1, "description": "How many", "default": 1}
    assert properties["speed"] == {"type": "string", "enum": ["slow", "fast"], "default": "slow"}
    assert properties["extra"] == {}
    assert "$" not in json.dumps(ship.parameters)


def test_a_recursive_type_keeps_its_definition():
    @tool
    def plant(tree: Node): ...

    assert plant.parameters["$defs"]["Node"]["properties"]["children"]["items"] == {"$ref": "#/$defs/Node"}
    assert plant.bind({"tree": {"children": [{"children": None}]}}).values == {"tree": Node(children=[Node()])}
    with pytest.raises(InvalidArgumentsError, match=r"tree\.children\.0\.leaf"):
        plant.bind({"tree": {"children": [{"leaf": 1}]}})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "^parcel: is required$"),
        ({"parcel": None}, "parcel: is required"),
        (BOOK | {"colour": 1}, "colour: unknown argument; the arguments are: parcel, count"),
        ({"parcel": {"title": "a", "colour": 1}}, "parcel.colour: Extra"),
        (BOOK | {"count": True}, "^count: should be a number"),
        ({"parcel": {"title": "a", "grams": False}}, "^parcel.grams: should be a number"),
        (BOOK | {"count": 1.5}, "count: .*integer"),
        (BOOK | {"count": 0}, "count: .*greater"),
        (BOOK | {"speed": "warp"}, "'slow' or 'fast'"),
        (BOOK | {"price": "nan"}, "price"),
        (BOOK | {"price": float("inf")}, "not plain JSON"),
        (BOOK | {"extra": "a\0"}, "NUL"),
        (BOOK | {"extra": "\ud800"}, "broken character"),
        (BOOK | {"tags": [{}] * 500}, "and 496 more$"),
        ([BOOK], "JSON object"),
    ],
)
def test_wrong_arguments_get_a_short_message(arguments, message):
    with pytest.raises(InvalidArgumentsError, match=message) as caught:
        ship.bind(arguments)
    assert len(str(caught.value)) < 300


def test_two_spellings_of_a_call_are_one():
    first = ship.bind({"parcel": {"title": "7"}, "count": 3, "tags": ["a", "b"], "extra": {"x": 1, "y": "\\u0000"}})
    second = ship.bind(
        {
            "extra": {"y": "\\u0000", "x": 1},
            "tags": '["b", "a", "b"]',
            "price": "2.0",
            "speed": None,
            "count": "3",
            "parcel": {"grams": None, "title": 7},
        }
    )
    assert json.dumps(first.plain) == json.dumps(second.plain) == json.dumps(ship.bind(first.plain).plain)
    assert list(first.plain) == list(ship.parameters["properties"])
    assert first.plain["parcel"] == {"title": "7", "grams": 100} and first.plain["tags"] == ["a", "b"]
    assert second.values["parcel"] == Parcel(title="7") and second.values["speed"] is Speed.SLOW


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["3", "fast", "2024-05-06"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=4,
)


@given(st.dictionaries(st.sampled_from(["count", "speed", "price", "tags", "day", "extra"]), JSON, max_size=2))
def test_any_json_is_refused_or_binds_again_alike(arguments):
    try:
        bound = ship.bind(BOOK | arguments)
    except InvalidArgumentsError:
        return
    assert ship.bind(json.loads(json.dumps(bound.plain, allow_nan=False))) == bound


def test_values_survive_where_pydantic_would_write_them_otherwise():
    unset, log = object(), []

    @tool
    def sign(
        secret: SecretStr,
        word: Annotated[str, AfterValidator(lambda word: word + "!")],
        where: Path,
        point: Point,
        schema=unset,
        calls=log,
        limit: int | None = 5,
        nonce: uuid.UUID = Field(default_factory=uuid.uuid4),  # noqa: B008
    ): ...

    arguments = {"secret": "s3", "word": "hi", "where": "a//b", "point": {"x": "1"}, "limit": None}
    bound = sign.bind(arguments)
    again = sign.bind(bound.plain)
    assert again == bound and "schema" not in bound.plain
    assert (again.values["secret"].get_secret_value(), again.values["word"]) == ("s3", "hi!")
    assert again.values["schema"] is unset and again.values["calls"] is log and again.values["limit"] is None
    assert sign.bind(arguments).plain["nonce"] != bound.plain["nonce"]
    assert "default" not in sign.parameters["properties"]["nonce"]
    with pytest.raises(InvalidArgumentsError, match=r"point\.y"):
        sign.bind(arguments | {"point": {"x": 1, "y": 2}})


def test_the_operation_holds_choices_and_no_free_text():
    assert ship.operation(ship.bind(BOOK | {"count": 4, "extra": "text"})) == "ship(speed=slow)"
    assert ship.operation(ship.bind(BOOK | {"speed": "fast", "wrap": "bag"})) == "ship(speed=fast, wrap=bag)"

    @tool
    def say(mood: Literal["glad"] | str): ...

    assert say.operation(say.bind({"mood": "anything"})) == "say"


def test_methods_and_partials_are_tools():
    class Counter:
        total = 10

        def add(self, amount: int) -> int:
            return self.total + amount

        @tool(effect="read")
        def peek(self) -> int:
            return self.total

    def send(token: str, to: str, sender: str):
        """Send it."""
        return token, to, sender

    tools = toolset([Counter().add, Counter().peek, partial(send, "t0", sender="me")])
    assert tools["add"].function(**tools["add"].bind({"amount": "2"}).values) == 12
    assert (tools["peek"].effect, tools["peek"].function(**tools["peek"].bind({}).values)) == ("read", 10)
    assert (tools["send"].description, list(tools["send"].parameters["properties"])) == ("Send it.", ["to"])
    with pytest.raises(InvalidArgumentsError, match="sender: unknown"):
        tools["send"].bind({"to": "you", "sender": "boss"})


def starred(*items): ...
def keyworded(**items): ...
def positional(item, /): ...
def opaque(lock: asyncio.Lock): ...
def called_back(then: Callable[[], None]): ...
def misspelt(item: "Missing"): ...  # noqa: F821
def write(): ...
def yielding():
    yield


@pytest.mark.parametrize(
    ("tools", "message"),
    [
        ([lambda: 1], "lambda"),
        ([starred], r"\*args"),
        ([keyworded], r"\*\*kwargs"),
        ([positional], "positional-only"),
        ([opaque], "'lock' of tool 'opaque'.*no JSON schema"),
        ([called_back], "no JSON schema"),
        ([misspelt], "Missing"),
        ([write], "is an effect"),
        ([yielding], "not yield"),
        ([ship, ship.function], "two tools are named 'ship'"),
        (["ship"], "must be a function, not str"),
        (ship, "must be a list"),
    ],
)
def test_what_cannot_be_a_tool_is_refused(tools, message):
    with pytest.raises(InvalidInputError, match=message):
        toolset(tools)


@pytest.mark.parametrize(
    "option",
    [{"effect": "safe"}, {"name": "a b"}, {"name": "a\n"}, {"timeout": 0}, {"retries": -1}, {"version": 2}, {"x": 1}],
)
def test_a_wrong_option_is_named(option):
    assert isinstance(tool(lambda: 1, name="one"), Tool)
    with pytest.raises(InvalidInputError, match=next(iter(option))):
        tool(lambda: 1, **{"name": "one"} | option)
