"""All that is held about one user, and the list of tenants. Every model here is scripted."""

import io
import json
import tempfile

import pytest

from comind_pg import Comind, ComindError, InvalidInputError
from tests.support.helpers import notes
from tests.support.turn_helpers import critique, proposal


def test_an_export_holds_every_text_of_the_context_and_none_of_a_siblings(agent, tmp_path):
    mind, _ = agent("Good to know.", critique=critique(proposal("Ann plays the cello", "I play the cello")))
    ann = {"context": "users/ann"}
    mind.set_identity(intent="first intent", **ann)
    mind.set_identity(intent="second intent", **ann)
    goal = mind.add_goal("first goal", **ann)
    mind.update_goal(goal.id, text="second goal")
    note = mind.remember("first wording", context="users/ann/work", metadata={"place": "Tromsø"})
    mind.update(note.id, content="second wording")
    mind.set_tier(note.id, "cold")
    mind.remember_many(notes(150, **ann))
    turn = mind.run_agent("I play the cello", thread="t", speaker="Ann", **ann).trace
    for sibling in ("users/anna", "users/ann-b", "users/bob"):
        mind.add_goal("a stranger's goal", context=sibling)
        mind.run_agent("a stranger's words", context=sibling, thread="t")

    written = mind.export_context("users/ann", tmp_path / "ann.json")

    text = (tmp_path / "ann.json").read_text(encoding="utf-8")
    held = json.loads(text)
    assert written.items == {section: len(held[section]) for section in written.items}
    assert [len(held[section]) for section in ("identities", "goals", "memories", "traces")] == [2, 1, 154, 1]
    for words in ("intent", "goal", "wording"):
        assert f"first {words}" in text
        assert f"second {words}" in text
    assert "Tromsø" in text
    assert held["traces"][0]["packet"]["messages"][1]["content"] == turn.packet.messages[1].content
    [fact] = [memory for memory in held["memories"] if memory["type"] == "FACT"]
    assert [(edge["to_id"], edge["quote"]) for edge in fact["edges"]] == [(turn.input_id, "I play the cello")]
    assert "stranger" not in text


@pytest.mark.parametrize("file", [io.StringIO, io.BytesIO])
def test_a_context_with_nothing_gives_empty_lists(mind, file):
    mind.export_context("users/nobody", stream := file())

    held = json.loads(stream.getvalue())
    assert (held["context"], held["memories"], held["traces"]) == ("users/nobody", [], [])


@pytest.mark.parametrize("context", ["", "users/", "/ann"])
def test_a_blank_name_exports_nobody(mind, tmp_path, context):
    mind.remember("I play the cello", context="users/ann")

    with pytest.raises(InvalidInputError, match="context"):
        mind.export_context(context, tmp_path / "out.json")
    assert list(tmp_path.iterdir()) == []


def test_an_item_of_another_context_cannot_be_asked_for_by_id(mind, admin):
    items = json.dumps([{"section": "memories", "id": mind.remember("a secret", context="users/bob").id}])
    query = "SELECT count(*) FROM comind.export_context('acme', %s, %s)"

    assert [admin.execute(query, [context, items]).fetchone()[0] for context in ("users/bob", "users/ann")] == [1, 0]


def test_tenants_are_listed_with_sizes_until_they_are_erased(db):
    db.tenant("acme").record_turn("Tromsø", "Yes")
    db.tenant("beta").remember("tea")
    db.tenant("gone").remember("tea")
    db.tenant("gone").forget(everything=True)

    sizes = [(size.name, size.memories, size.text_bytes, size.turns) for size in db.tenants()]
    assert sizes == [("acme", 2, 10, 1), ("beta", 1, 3, 0)]


def test_an_applications_role_lists_tenants_only_once_it_is_allowed_to(db, url, admin, new_role):
    db.tenant("acme").remember("tea")
    role, role_url = new_role(url, "IN ROLE comind_app")

    with Comind(role_url, embedder="none") as application:
        with pytest.raises(ComindError, match="comind_owner"):
            application.tenants()
        admin.execute(f"GRANT USAGE ON SCHEMA comind_analytics TO {role}")
        admin.execute(f"GRANT EXECUTE ON FUNCTION comind_analytics.tenants TO {role}")
        assert [size.name for size in application.tenants()] == ["acme"]


def test_the_commands(cli):
    cli("remember", "I play the cello", "--context", "users/ann")

    [memory] = json.loads(cli("export-context", "users/ann").stdout)["memories"]
    assert memory["content"] == "I play the cello"
    assert cli("tenant", "list").stdout == "'default': 1 memories, 16 bytes of text, 0 turns\n"


def test_a_temporary_text_file_can_be_written_to(mind, tmp_path):
    mind.remember("I keep bees", context="users/ann")
    with tempfile.NamedTemporaryFile("w+", encoding="utf-8", dir=tmp_path) as file:
        mind.export_context("users/ann", file)
        file.seek(0)
        assert json.load(file)["memories"][0]["content"] == "I keep bees"
