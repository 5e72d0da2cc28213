"""Arguments for any function in the catalogue, made from the names and types of its parameters."""

import json
from dataclasses import dataclass

from tests.support.isolation.tenants import CONTEXT, MODEL, OURS, THREAD, WORKER, value_of_type

_FUNCTIONS = """
    SELECT pronamespace::regnamespace || '.' || quote_ident(proname), prokind, pronargs - pronargdefaults,
        has_function_privilege(%(role)s, p.oid, 'EXECUTE') AND has_schema_privilege(%(role)s, pronamespace, 'USAGE'),
        ARRAY(SELECT name FROM unnest(proargnames, proargmodes) a (name, mode) WHERE coalesce(mode, 'i') !~ '[ot]'),
        ARRAY(SELECT format_type(type, NULL) FROM unnest(proargtypes) type)
    FROM pg_proc p WHERE pronamespace::regnamespace::text ~ '^comind' ORDER BY 1
"""

# A key is a parameter, or function.parameter. "<kind>" stands for a real id of that kind, and "<any>" for each kind in
# turn. A uuid that is not named here is "<any>", and anything else is made from its type.
_MEMORY = {"content": "A parcel", "context": CONTEXT, "thread": THREAD, "source_id": "a key"}
_CONCLUSION = {"type": "FACT", "content": "A parcel came", "evidence": [{"source": "<memory>", "quote": "parcel"}]}
_SHOWN = {"label": "m1", "section": "recalled", "tokens": 1, "is_cut": False, "memory": {"id": "<memory>", "score": 1}}
_VECTORS = {"<digest>": [value_of_type("halfvec", OURS)]}
BY_NAME = {
    "tenant": OURS,
    "context": CONTEXT,
    "thread": THREAD,
    "query": "parcel",
    "model": MODEL,
    "dimensions": 8,
    "limit": 100,
    "language": "english",
    "type": "FACT",
    "relation": "supports",
    "tier": "hot",
    "worker": WORKER,
    "memories": [_MEMORY],
    "messages": [{"role": "user", "content": "A parcel"}],
    "input": _MEMORY,
    "changes": {"content": "Another parcel"},
    "call": {"status": "running", "tool": "look_up", "effect": "read", "branch_id": "<branch>"},
    "record": {
        "response": {"content": "It came"},
        "packet": {"candidates": [_SHOWN]},
        "reinforcements": [{"id": "<memory>", "strength": 1}],
        "summarised": ["<memory>"],
    },
    "add_import_record.names": ["a file"],
    "add_import_record.record": {"format": "tsv"},
    "import_records.names": ["a file"],
    "artifacts": [],
    "relative_dates.texts": [{"text": "It came yesterday", "day": "2024-01-02"}],
    "to_id": "<task>",
    "goal": "<goal>",
    "parent": "<root goal>",
    "shown": ["<memory>"],
    "sources": ["<memory>"],
    "forget.sources": "false",
    "export_context.items": [{"section": "memories", "id": "<memory>"}],
    "verified": ["<draft>"],
    "turn_id": "<running turn>",
    "branch_id": "<branch>",
    "scratch": "<branch>",
    "evidence": {"<memory>": {}},
    "goals": {"<goal>": {}},
    "event_ids": ["<event>"],
    "store_vectors.vectors": _VECTORS,
    "finish_embedding.vectors": _VECTORS,
    "macs": ["00"],
    "profile": "default",
    "profile.name": "default",
    "update_goal.changes": {"weight": 0.5, "parent": "<root goal>"},
    "set_identity.changes": {"intent": "Deliver"},
    "register_tools.tools": [{"name": "look_up", "effect": "read"}],
    "end_call.outcome": {"status": "succeeded", "attempts": 1, "milliseconds": 1, "had_secret": False},
    "record_model_call.origin": "distil",
    "record_model_call.call": {"role": "critic", "model": "any"},
    "release_extraction.outcome": "released",
    "finish_job.outcome": "done",
    "begin_import.tenant": "a newcomer",
    "revision": "0001",
    "import_rows.table": "tombstones",
    "import_rows.rows": [{"tenant": "<tenant>", "digest": "<task>", "erased_id": "<memory>"}],
}
# What an optional parameter is given with, where that is not the context.
_BESIDE = {"embedding": ["model", "context"], "everything": [], "ids": [], "turn_id": []}


@dataclass(frozen=True)
class Function:
    name: str
    is_procedure: bool
    is_allowed: bool
    types: list[str]
    parameters: dict[str, str]
    required: list[str]

    def variants(self):
        """The required parameters alone, and then with each optional one that takes an id or widens a search."""
        place = [name for name in ["context"] if name in self.parameters]
        if "stated" in self.parameters:
            yield self._templates([*self.required, *place, "stated"])
            place.append("sources")
        yield self._templates(self.required + place)
        optional = self._templates(name for name in self.parameters if name not in self.required)
        for name, value in optional.items():
            if "<" in json.dumps(value) or name in ("embedding", "descendants", "everything"):
                yield self._templates([*self.required, name, *_BESIDE.get(name, place)])

    def statement(self, arguments):
        given = (f'"{name}" => CAST(%({name})s::text AS {self.parameters[name]})' for name in arguments)
        return f"SELECT r::text FROM {self.name}({', '.join(given)}) r"

    def _templates(self, names):
        return {name: self._template(name, self.parameters[name]) for name in names}

    def _template(self, name, kind):
        for key in (f"{self.name.split('.')[1]}.{name}", name):
            if key in BY_NAME:
                return BY_NAME[key]
        return {"uuid": "<any>", "uuid[]": ["<any>"], "boolean": "true"}.get(kind) or value_of_type(kind, OURS)


def functions(admin, role):
    return [
        Function(name, kind == "p", is_allowed, types, dict(zip(names, types, strict=False)), names[:needs])
        for name, kind, needs, is_allowed, names, types in admin.execute(_FUNCTIONS, {"role": role})
    ]


def spelled(template, kind, ids):
    """The argument as text, with these ids in it."""
    if template is None:
        return None
    text = template if isinstance(template, str) else json.dumps(template)
    if kind.endswith("[]") and isinstance(template, list):
        text = "{" + text[1:-1] + "}"
    for name, id in ids.items():
        text = text.replace(f"<{name}>", id)
    return text
