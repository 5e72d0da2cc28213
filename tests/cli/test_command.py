import json

from comind_pg import Hit


def test_remember_then_recall_as_json(cli):
    stored = cli("remember", "I moved to Oslo", "--speaker", "Ann", "--context", "users/ann", "--tag", "home")
    [hit] = json.loads(cli("recall", "where does Ann live?", "--context", "users/ann", "--json").stdout)
    assert list(hit) == list(Hit.model_fields)
    assert (hit["id"], hit["speaker"], hit["tags"]) == (stored.stdout.strip(), "Ann", ["home"])
    assert hit["signals"]["meaning"] > 0
    for elsewhere in (["--context", "users/bob"], ["--context", "users/ann", "--tenant", "other"]):
        assert json.loads(cli("recall", "Oslo", "--json", *elsewhere).stdout) == []


def test_explain_shows_the_signals(cli):
    cli("remember", "I moved to Oslo")
    assert "bm25=" not in cli("recall", "Oslo").stdout
    assert "bm25=" in cli("recall", "Oslo", "--explain").stdout


def test_stored_text_stays_text_in_the_terminal(cli):
    cli("remember", "[bold]Oslo[/red] :smile: \x1b[2J", "--speaker", "\x9b1m", "--thread", "\x1b]0;x\x07")
    for options in (["--explain"], ["--json"]):
        shown = cli("recall", "Oslo", *options).stdout
        assert "[bold]Oslo[/red] :smile:" in shown and not {"\x1b", "\x9b", "\x07"} & set(shown)


def test_an_error_is_one_line_on_standard_error(cli):
    result = cli("remember", " ")
    assert (result.exit_code, result.stdout, result.stderr) == (1, "", "error: content is empty\n")
    assert "not a date" in cli("remember", "x", "--at", "soon").stderr
    assert "--metadata is not JSON" in cli("recall", "x", "--metadata", "{").stderr


def test_status_shows_what_waits_for_reembed(cli, monkeypatch):
    monkeypatch.setenv("COMIND_EMBEDDER", "none")
    cli("remember", "I moved to Oslo")
    assert "comind-pg reembed" in cli("status").stdout
    monkeypatch.delenv("COMIND_EMBEDDER")
    assert cli("reembed").stdout == "Memories embedded: 1.\n"
    status = json.loads(cli("status", "--json").stdout)
    assert (status["unembedded"], status["dimensions"]) == (0, 384)


def test_migrate_is_what_the_error_asks_for(cli, empty_url, monkeypatch):
    monkeypatch.setenv("COMIND_DATABASE_URL", empty_url)
    assert "comind-pg migrate" in cli("status").stderr
    assert cli("migrate").exit_code == cli("status").exit_code == 0


def test_a_conclusions_life_through_the_command(cli):
    def run(*arguments):
        result = cli(*arguments)
        assert result.exit_code == 0, result.stderr
        return result.stdout.strip()

    seen = run("remember", "I moved to [red]Oslo\x1b", "--at", "2024-01-01")
    goal = run("goals", "add", "Settle in", "--weight", "0.5")
    oslo = run("conclude", "fact", "Lives in Oslo", "--source", seen, "--key", "home", "--goal", goal)
    bergen = run("conclude", "FACT", "Lives in Bergen", "--source", run("remember", "Bergen now"), "--key", "home")
    assert "[outdated]" in run("recall", "Oslo")
    assert "[FACT] [superseded] Lives in Oslo" in run("recall", "lives", "--as-of", "2024-02-01")
    drawn = run("why", oslo)
    assert all(part in drawn for part in ("derived from", "superseded by", "[red]Oslo\\x1b"))
    assert "source of" in run("impact", seen)
    assert "Lives in Oslo" in run("undo-supersession", bergen)
    assert "[canonical]" in run("set-tier", oslo, "canonical")
    assert run("reinforce", oslo, seen) == "Memories reinforced: 2."
    task = run("conclude", "TASK", "Unpack", "--source", seen)
    assert ("[closed]" in run("close", task), "[closed]" in run("reopen", task)) == (True, False)
    assert "related" in run("link", task, "related", oslo)
    assert "completed" in run("goals", "update", goal, "--status", "completed") == run("goals", "list")
    run("identity", "set", "--value", "calm", "--value", "care")
    assert json.loads(run("identity", "show", "--context", "ann", "--json"))["values"] == ["calm", "care"]
    assert run("maintain") == "Gone cold: 0. Expired: 0."
    assert "derived from them: 2" in run("forget", seen, "--dry-run")
    assert json.loads(run("forget", seen, "--json"))["derived"] == [oslo, task]
    assert "name one scope" in cli("forget").stderr


def test_audit_commands(cli, admin, tmp_path):
    cli("remember", "one")
    assert "audit key is now" in cli("audit", "rotate").stdout
    cli("remember", "two")
    assert cli("audit", "log").stdout.count("remember") == 2
    assert "no audit log" in cli("audit", "checkpoint", "--tenant", "misspelt").stderr
    (tmp_path / "end.json").write_text(cli("audit", "checkpoint").stdout)
    assert cli("audit", "verify", "--checkpoint", tmp_path / "end.json").exit_code == 0
    admin.execute("TRUNCATE comind_private.audit_events, comind_private.audit_seals")
    broken = cli("audit", "verify", "--checkpoint", tmp_path / "end.json")
    assert broken.exit_code == 1 and "entry 1 was removed" in broken.stderr


def test_add_messages_and_state_a_conclusion(cli, tmp_path):
    file = tmp_path / "chat.json"
    file.write_text(json.dumps({"messages": [{"role": "user", "content": "I keep bees"}]}), encoding="utf-16")
    place = ["--context", "users/ann", "--thread", "t"]
    [memory] = json.loads(cli("add-messages", file, *place, "--speaker", "Ann", "--json").stdout)["memories"]
    assert (memory["speaker"], memory["content"]) == ("Ann", "I keep bees")
    again = cli("add-messages", file, *place)
    assert (again.exit_code, again.stdout) == (0, "")
    [repeated] = json.loads(cli("add-messages", file, *place, "--append", "--json").stdout)["memories"]
    assert repeated["content"] == "I keep bees" and repeated["id"] != memory["id"]
    assert "context is missing" in cli("add-messages", file).stderr
    file.write_text("Ann: hello")
    assert "not JSON" in cli("add-messages", file, *place).stderr

    stated = json.loads(cli("conclude", "FACT", "Ann keeps bees", "--context", "users/ann", "--json").stdout)
    assert len(stated["sources"]) == 1 and stated["sources"] != [memory["id"]]


def test_the_help_groups_the_commands_with_the_everyday_ones_first(cli):
    text = cli("--help").stdout
    places = [text.index(words) for words in ("Everyday use", " remember ", "Conclusions and goals", " migrate ")]
    assert places == sorted(places) and "Commands" not in text
