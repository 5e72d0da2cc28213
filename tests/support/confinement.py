"""How to call each method of Mind for the tests of `within`. A new method needs an entry in one of these tables."""

import io
import uuid
from dataclasses import dataclass, fields, replace

from comind_pg import InvalidInputError
from tests.support.office import Office

OFFICE = Office()
DELETE = "Delete order 7"


@dataclass(frozen=True)
class Things:
    """One context's thing of each kind. Their texts hold `marker`."""

    context: str
    marker: str
    memory: str
    task: str
    fact: str
    goal: str
    turn: str
    call: str
    branch: str

    @property
    def ids(self):
        return {field.name: getattr(self, field.name) for field in fields(self)[2:]}

    def made_up(self):
        return replace(self, **{kind: str(uuid.uuid4()) for kind in self.ids})


def furnish(mind, context, marker, shared=None):
    """Needs a model that answers DELETE with a call of delete_order. The fact also rests on `shared`."""
    place = {"context": context}
    memory = mind.remember(f"The parcel is {marker}", thread="t", source_id="note", **place)
    sources = [memory.id, *([shared.memory] if shared else [])]
    mind.conclude("FACT", f"The parcel was {marker}", sources=sources, key="parcel", at="2024-01-01", **place)
    fact = mind.conclude("FACT", f"The parcel is {marker} now", sources=sources, key="parcel", **place)
    if shared:
        mind.link(fact.id, "contradicts", shared.fact)
    mind.set_identity(intent=f"Deliver {marker}", **place)
    mind.set_retention(365, **place)
    paused = mind.run_agent(DELETE, thread="t", speaker=marker, tools=OFFICE.tools, idempotency_key=marker, **place)
    return Things(
        context=context,
        marker=marker,
        memory=memory.id,
        task=mind.conclude("TASK", f"Fetch {marker}", sources=sources, **place).id,
        fact=fact.id,
        goal=mind.add_goal(f"Find {marker}", **place).id,
        turn=paused.trace.id,
        call=paused.approval.id,
        branch=mind.branch(**place).id,
    )


def _export_context(mind, own, context=None):
    mind.export_context(context or own.context, file := io.StringIO())
    return file.getvalue()


# Each gets a mind, its own things, and either `context=...` or nothing.
BY_CONTEXT = {
    "add_messages": lambda mind, own, **place: mind.add_messages([("user", "A parcel")], thread="t", **place),
    "remember": lambda mind, own, **place: mind.remember("A parcel", **place),
    "remember_many": lambda mind, own, **place: mind.remember_many([{"content": "A"}, {"content": "B", **place}]),
    "remember_batches": lambda mind, own, **place: list(mind.remember_batches([[{"content": "A", **place}]])),
    "source_status": lambda mind, own, **place: mind.source_status(
        [{"content": "A", "source_id": "note", "thread": "t", **place}]
    ),
    "add_import_record": lambda mind, own, **place: [mind.add_import_record(["a.csv"], {"format": "tsv"}, **place)],
    "import_records": lambda mind, own, **place: [mind.import_records(["a.csv"], **place)],
    "find": lambda mind, own, **place: mind.find("note", thread="t", **place),
    "key_history": lambda mind, own, **place: mind.key_history("parcel", **place),
    "entities": lambda mind, own, **place: mind.entities(descendants=True, **place),
    "contexts": lambda mind, own, **place: mind.contexts(**place),
    "list_memories": lambda mind, own, **place: mind.list_memories(descendants=True, **place),
    "count_memories": lambda mind, own, **place: [mind.count_memories(descendants=True, **place)],
    "rejections": lambda mind, own, **place: [mind.rejections(**place)],
    "recall": lambda mind, own, **place: mind.recall("parcel", descendants=True, limit=100, **place),
    "brief": lambda mind, own, **place: mind.brief("parcel", **place),
    "conclude": lambda mind, own, **place: mind.conclude("FACT", "It came", sources=own.memory, **place),
    "conclude stated": lambda mind, own, **place: mind.conclude("FACT", "It is due", **place),
    "why": lambda mind, own, **place: mind.why(own.fact, **place),
    "impact": lambda mind, own, **place: mind.impact(own.memory, **place),
    "set_identity": lambda mind, own, **place: mind.set_identity(intent="Rest", **place),
    "identity": lambda mind, own, **place: mind.identity(**place),
    "identity_history": lambda mind, own, **place: mind.identity_history(**place),
    "add_goal": lambda mind, own, **place: mind.add_goal("Rest", **place),
    "goals": lambda mind, own, **place: mind.goals(**place),
    "forget": lambda mind, own, **place: mind.forget(thread="t", **place),
    "forget identity": lambda mind, own, **place: mind.forget(identity=True, **place),
    "forget until": lambda mind, own, **place: mind.forget(until="2999-01-01", thread="other", **place),
    "set_retention": lambda mind, own, **place: mind.set_retention(1, **place) or mind.retention_policies(),
    "set_retention dry run": lambda mind, own, **place: mind.set_retention(1, dry_run=True, now="2999-01-01", **place),
    "export_context": _export_context,
    "run_agent": lambda mind, own, **place: mind.run_agent("Where is the parcel?", **place),
    "stream_agent": lambda mind, own, **place: list(mind.stream_agent("Where is the parcel?", **place)),
    "compile_context": lambda mind, own, **place: mind.compile_context("Where is the parcel?", thread="t", **place),
    "record_turn": lambda mind, own, **place: mind.record_turn("Where is the parcel?", "Here.", **place),
    "traces": lambda mind, own, **place: mind.traces(**place),
    "traces below": lambda mind, own, **place: mind.traces(descendants=True, **place),
    "branch": lambda mind, own, **place: mind.branch(**place),
    "stats": lambda mind, own, **place: mind.stats(**place),
    "daily_stats": lambda mind, own, **place: mind.daily_stats(**place),
}


def _undo_merge(mind, it, own):
    try:
        mind.undo_merge(it.fact)
    except InvalidInputError as error:
        # Nothing here is merged, which only a caller that may change the fact is told.
        if "part of no merge" not in str(error):
            raise


# The next three get a mind, the things to try it on, and its own. These may name an ancestor's memory or goal.
READS = {
    "get": lambda mind, it, own: mind.get(it.memory),
    "history": lambda mind, it, own: mind.history(it.memory),
    "usage_of": lambda mind, it, own: mind.usage_of(it.memory),
    "why": lambda mind, it, own: mind.why(it.fact),
    "impact": lambda mind, it, own: mind.impact(it.memory),
    "conclude source": lambda mind, it, own: mind.conclude("FACT", "It came", sources=it.memory),
    "conclude goal": lambda mind, it, own: mind.conclude("FACT", "It came", sources=own.memory, goals=it.goal),
    "link to": lambda mind, it, own: mind.link(own.task, "related", it.memory),
    "link supporter": lambda mind, it, own: mind.link(it.memory, "supports", own.task),
    "add_goal parent": lambda mind, it, own: mind.add_goal("Rest", parent=it.goal),
    "update_goal parent": lambda mind, it, own: mind.update_goal(mind.add_goal("Rest").id, parent=it.goal),
    "link_goal goal": lambda mind, it, own: mind.link_goal(own.memory, it.goal),
}
# An ancestor's are read-only.
WRITES = {
    "update": lambda mind, it, own: mind.update(it.memory, "Changed"),
    "link from": lambda mind, it, own: mind.link(it.task, "related", own.memory),
    "link supported": lambda mind, it, own: mind.link(own.memory, "supports", it.task),
    "link contradicted": lambda mind, it, own: mind.link(own.task, "contradicts", it.fact),
    "undo_supersession": lambda mind, it, own: mind.undo_supersession(it.fact),
    "undo_merge": _undo_merge,
    "close": lambda mind, it, own: mind.close(it.task),
    "reopen": lambda mind, it, own: mind.reopen(it.task),
    "update_goal": lambda mind, it, own: mind.update_goal(it.goal, weight=0.1),
    "link_goal": lambda mind, it, own: mind.link_goal(it.memory, own.goal),
    "set_tier": lambda mind, it, own: mind.set_tier(it.memory, "hot"),
    "forget": lambda mind, it, own: mind.forget([own.task, it.memory]),
    "forget goal": lambda mind, it, own: mind.forget(it.goal),
    "forget dry run": lambda mind, it, own: mind.forget(it.memory, dry_run=True),
}
# An ancestor's are not found.
PRIVATE = {
    "trace": lambda mind, it, own: mind.trace(it.turn),
    "resume_turn": lambda mind, it, own: mind.resume_turn(it.turn, tools=OFFICE.tools),
    "resume_stream": lambda mind, it, own: list(mind.resume_stream(it.turn, tools=OFFICE.tools)),
    "run_agent branch": lambda mind, it, own: mind.run_agent("Hello!", branch=it.branch),
    "branch": lambda mind, it, own: mind.branch(turn_id=it.turn),
    "settle": lambda mind, it, own: mind.settle(it.branch),
    "approve": lambda mind, it, own: mind.approve(it.call),
    "reject": lambda mind, it, own: mind.reject(it.call),
}

LISTINGS = {
    "trace": lambda mind: mind.trace(),
    "approvals": lambda mind: mind.approvals(),
    "retention_policies": lambda mind: mind.retention_policies(),
    "branches": lambda mind: mind.branches(),
}


def _import_own_export(mind, owner):
    owner.export_tenant(file := io.BytesIO())
    mind.import_tenant(io.BytesIO(file.getvalue()))


# Each gets a mind, and the same tenant unconfined.
TENANT_WIDE = {
    **{
        name: lambda mind, owner, name=name: getattr(mind, name)()
        for name in [
            "profiles",
            "profile",
            "maintain",
            "tools",
            "capabilities",
            "model_profiles",
            "recommendations",
            "status",
            "resume",
            "reembed",
            "cancel_reembedding",
            "seal_audit",
            "audit_log",
            "verify_audit",
            "create_key",
            "list_keys",
        ]
    },
    "apply_retention": lambda mind, owner: mind.apply_retention(dry_run=True),
    "set_profile": lambda mind, owner: mind.set_profile("default", {}),
    "set_language": lambda mind, owner: mind.set_language("german"),
    "set_spend_cap": lambda mind, owner: mind.set_spend_cap(1),
    "apply_recommendation": lambda mind, owner: mind.apply_recommendation(uuid.uuid4()),
    "revert_recommendation": lambda mind, owner: mind.revert_recommendation(uuid.uuid4()),
    "revoke_key": lambda mind, owner: mind.revoke_key(uuid.uuid4()),
    "forget everything": lambda mind, owner: mind.forget(everything=True),
    "export_tenant": lambda mind, owner: mind.export_tenant(io.BytesIO()),
    "import_tenant": _import_own_export,
}

# They report what they cannot reach and raise nothing, or make another mind. Each has a test of its own.
TESTED_ALONE = {"validate", "reinforce", "using", "within"}
