"""What revision 0001 can still do with the data that a later one stored."""

from datetime import UTC, datetime, timedelta

import pytest

from comind_pg import SchemaError, schema
from comind_pg.store.connecting import REQUIRED_REVISION as HEAD
from comind_pg.types.trace import Trace
from tests.support.helpers import columns_holding

pytestmark = pytest.mark.new_database


def stored_trace(admin, tenant, id):
    [found] = admin.execute("SELECT comind.trace(%s, %s)", [tenant, id]).fetchone()
    packet = Trace.model_validate(found).packet
    return packet.prompt, [(c.memory.id, c.label, c.memory.score, c.is_cut, c.dropped) for c in packet.candidates]


def test_traces_stay_whole_and_erasure_still_reaches_them(db, admin, url):
    turns = {}
    for tenant in ("acme", "other"):
        mind = db.tenant(tenant)
        note = mind.remember(f"The safe of {tenant} opens with quokka{tenant}")
        packet = mind.compile_context("How does the safe open?")
        trace = mind.record_turn("How does the safe open?", f"With quokka{tenant}.", packet=packet).trace
        turns[tenant] = note, trace.id, stored_trace(admin, tenant, trace.id)

    schema.downgrade(url, to="0001", drop_data=True)

    for tenant, (note, id, before) in turns.items():
        assert note.content in before[0] and stored_trace(admin, tenant, id) == before
        admin.execute("SELECT comind.forget(%s, ARRAY[%s]::uuid[])", [tenant, note.id])
        assert not columns_holding(admin, f"quokka{tenant}")


def test_an_expiry_that_would_be_lost_is_named(mind, admin, url):
    note = mind.remember("The door code is 4417", expires_at=datetime.now(UTC) + timedelta(days=1))

    with pytest.raises(SchemaError, match=f"memory {note.id} of tenant 'acme' has an expires_at"):
        schema.downgrade(url, to="0001", drop_data=True)
    assert admin.execute("SELECT comind.schema_version()").fetchone() == (HEAD,)

    mind.update(note.id, expires_at=None)
    assert schema.downgrade(url, to="0001", drop_data=True) == "0001"
