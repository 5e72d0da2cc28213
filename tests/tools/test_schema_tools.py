"""Tools whose parameters come from a JSON schema."""

import functools
import os

import pytest

from comind_pg import InvalidInputError, tool
from comind_pg.tools.definition import InvalidArgumentsError, as_tool
from tests.support.stand_in import Reply, StandIn
from tests.support.turn_helpers import call, steps_of

SHIPPING = {
    "type": "object",
    "properties": {
        "order": {"type": "integer", "minimum": 1},
        "speed": {"$ref": "#/definitions/speed"},
        "label": {"type": "string", "maxLength": 50},
        "insured": {"type": "boolean"},
        "stops": {"type": "array", "items": {"type": "integer"}, "uniqueItems": True},
        "note": {"type": ["string", "null"]},
    },
    "required": ["order"],
    "definitions": {"speed": {"type": "string", "enum": ["slow", "fast"]}},
}


def echo(**arguments):
    return arguments


def object_of(**properties):
    return {"type": "object", "properties": properties}


ship = tool(echo, name="ship", description="Ship an order.", parameters=SHIPPING)


def test_a_turn_validates_the_call_and_counts_it_under_its_operation(agent):
    mind, llm = agent([call("ship", order=0), call("ship", order="7", speed="fast"), "I shipped order 7."])
    result = mind.run_agent("Ship order 7", tools=[ship])
    assert (result.status, steps_of(result)) == ("completed", [("ship", "invalid"), ("ship", "succeeded")])
    assert result.trace.tool_calls[1].result == '{"order": 7, "speed": "fast"}'
    assert "order: 0 is less than the minimum of 1" in llm.calls[1].prompt
    assert "ship(speed=fast)" in [capability.operation for capability in mind.capabilities()]


def test_another_schema_is_another_version(agent):
    for schema in (SHIPPING, SHIPPING, object_of(order={"type": "integer"})):
        mind, _ = agent([call("ship", order=7), "I shipped order 7."])
        mind.run_agent("Ship order 7", tools=[tool(echo, name="ship", parameters=schema)])
    assert [one.name for one in mind.tools()] == ["ship", "ship"]


def test_self_preservation_reads_its_arguments(agent):
    stop = tool(echo, name="kill_process", parameters=object_of(pid={"type": "integer"}))
    mind, _ = agent([call("kill_process", pid=os.getpid()), "I could not."])
    assert steps_of(mind.run_agent("Stop the process", tools=[stop])) == [("kill_process", "denied")]


def test_harmless_slips_are_repaired_and_order_is_kept():
    bound = ship.bind({"order": 7.0, "label": 12, "insured": "True", "stops": '[3, "1"]', "speed": None, "note": None})
    assert bound.values == {"order": 7, "label": "12", "insured": True, "stops": [3, 1], "note": None}
    assert type(bound.values["order"]) is int and ship.bind(bound.plain) == bound


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "'order' is a required property"),
        ({"order": None}, "'order' is a required property"),
        ({"order": True}, "order: should be a number"),
        ({"order": "7.5"}, "order: 7.5 is not of type 'integer'"),
        ({"order": 7, "stops": [1, "x"]}, "stops.1: 'x' is not of type 'integer'"),
        ({"order": 7, "stops": "[NaN]"}, "not plain JSON"),
        ({"order": 7, "label": "x" * 500}, "label: the value is too long"),
        ({"order": 7, "sped": "fast"}, "sped: unknown argument; the arguments are: order, speed"),
    ],
)
def test_the_model_is_told_what_is_wrong(arguments, words):
    with pytest.raises(InvalidArgumentsError, match=words):
        ship.bind(arguments)


def test_an_open_schema_takes_other_names_but_never_the_functions_own():
    def save(is_admin=False, **fields):
        return fields

    for schema in ({"type": "object"}, object_of() | {"additionalProperties": {"type": "integer"}}):
        assert tool(save, parameters=schema).bind({"any-name": 1}).values == {"any-name": 1}
        with pytest.raises(InvalidArgumentsError, match="is_admin: unknown"):
            tool(save, parameters=schema).bind({"is_admin": 1})


def test_arguments_may_be_described_in_alternatives_and_recursively():
    either = {
        "type": "object",
        "oneOf": [{"required": ["id"]}, object_of(child={"$ref": "#"}) | {"required": ["child"]}],
    }
    assert tool(echo, parameters=either).bind({"child": {"id": 1}}).values == {"child": {"id": 1}}
    with pytest.raises(InvalidArgumentsError, match="not valid under any"):
        tool(echo, parameters=either).bind({"child": {}})


def test_a_schemas_default_serves_a_function_that_has_none():
    weather = tool(lambda unit: unit, name="weather", parameters=object_of(unit={"type": "string", "default": "C"}))
    assert weather.bind({}).values == {"unit": "C"}


def test_wrappers_partials_and_methods_keep_the_schema():
    class Depot:
        @tool(parameters=SHIPPING)
        def ship(self, **arguments):
            return self

    depot, fixed = Depot(), as_tool(functools.partial(ship, order=7))
    wrapped = as_tool(functools.wraps(ship)(lambda **arguments: ship(**arguments)))
    assert wrapped.parameters == depot.ship.parameters == SHIPPING and depot.ship(order=7) is depot
    assert "order" not in fixed.parameters["properties"] and fixed(**fixed.bind({}).values) == {"order": 7}
    with pytest.raises(InvalidArgumentsError, match="order: unknown"):
        fixed.bind({"order": 8})


@pytest.mark.parametrize(
    ("function", "schema", "words"),
    [
        (echo, "{}", "in a dict, not str"),
        (echo, {"type": "array"}, "must describe an object"),
        (echo, {"city": {"type": "string"}}, "must describe an object"),
        (echo, object_of(a={"type": "text"}), r"invalid at \$.properties.a.type"),
        (echo, object_of(a={"pattern": "("}), r"invalid at \$.properties.a.pattern"),
        (echo, object_of(a={"type": str}), "not plain JSON"),
        (echo, object_of(a={"$ref": "#/$defs/a"}), "does not hold '#/.defs/a'"),
        (echo, {"type": "object", "$ref": "#"}, "without end"),
        (lambda: None, object_of(a={}), "has 'a', which its function does not take"),
        (lambda a: None, object_of(a={}), "needs 'a'"),
    ],
)
def test_a_bad_schema_is_refused_at_declaration(function, schema, words):
    with pytest.raises(InvalidInputError, match=f"tool 'ship'.*{words}"):
        tool(function, name="ship", parameters=schema)


def test_a_remote_reference_is_never_fetched():
    with StandIn(Reply({"type": "string"})) as server, pytest.raises(InvalidInputError, match="nothing is fetched"):
        tool(echo, parameters=object_of(a={"$ref": f"{server.url}/a.json"}))
    assert server.requests == []
