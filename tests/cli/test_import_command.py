"""`comind-pg import`."""

import io
import json
import os
import threading

from comind_pg.importing import import_file
from tests.support.import_helpers import contents, counts, write


def test_the_summary_counts_and_progress_goes_to_stderr(cli, tmp_path):
    messages = [{"role": "user", "content": "The quince is ripe"}, {"role": "assistant", "content": None}]
    path = str(write(tmp_path / "chat.json", json.dumps({"messages": messages})))
    first, second = (cli("import", path, "--tenant", "t", "--context", "users/ann") for _ in range(2))

    assert (first.exit_code, first.stdout) == (0, "1 created, 0 updated, 0 unchanged, 1 skipped (no text)\n")
    assert "1 of 1" in first.stderr
    assert second.stdout.startswith("0 created, 0 updated, 1 unchanged")
    hits = json.loads(cli("recall", "quince", "--tenant", "t", "--context", "users/ann", "--json").stdout)
    assert [hit["content"] for hit in hits] == ["The quince is ripe"]


def test_bad_rows_fail_unless_skipped_and_cannot_drive_the_terminal(cli, tmp_path):
    path = str(write(tmp_path / "chat.csv", "text,at\nTea,2024-01-31\nCake,\x1b[2J[red]soon\n"))
    refused, skipped = cli("import", path), cli("import", path, "--skip-bad")

    assert (refused.exit_code, refused.stdout) == (1, "")
    assert (skipped.exit_code, skipped.stdout) == (0, "1 created, 0 updated, 0 unchanged, 1 bad\n")
    for result in (refused, skipped):
        assert r"line 3: '\x1b[2J[red]soon'" in result.stderr


def test_options_settle_what_the_file_does_not_say(cli, tmp_path):
    path = str(write(tmp_path / "export.dat", "text;at\nЧай;01/02/2024 12:00\n".encode("cp1251")))
    options = ["--format", "csv", "--encoding", "cp1251", "--date-order", "DMY", "--timezone", "Europe/Oslo"]
    assert cli("import", path, "--thread", "t1", *options).exit_code == 0

    (hit,) = json.loads(cli("recall", "Чай", "--json").stdout)
    assert (hit["content"], hit["thread"]) == ("Чай", "t1")
    assert hit["at"].startswith("2024-02-01T11:00")


def test_a_guessed_encoding_is_named_with_the_option_that_overrides_it(cli, tmp_path):
    result = cli("import", write(tmp_path / "note.txt", "Я живу в Осло".encode("cp1251")))

    assert "read as Windows-1252" in result.stderr
    assert "--encoding" in result.stderr


def test_a_dry_run_shows_text_as_text_and_says_what_went_unused(cli, tmp_path):
    rows = write(tmp_path / "a.jsonl", json.dumps({"text": "\x1b[2J[red]Tea \ud800", "who": "Ann", "by\x1b": "x"}))
    chat = write(tmp_path / "b.txt", "21/03/2023, 12:00 - Bo: Cake\n")
    result = cli("import", rows, chat, "--dry-run")

    assert r"\x1b[2J[red]Tea" in result.stdout and "2023-03-21T12:00:00+00:00" in result.stdout
    assert result.stdout.endswith("Dry run, so nothing was stored: 2 new, 0 already stored\n")
    assert "Read 2 files as jsonl, whatsapp.\n" in result.stderr
    assert "1 row got no speaker.\n1 row got no time.\n" in result.stderr
    assert "--field speaker=who" in result.stderr
    assert "\x1b" not in result.stdout + result.stderr

    assert cli("import", rows, "--field", "speaker").exit_code == 1
    mapped = cli("import", rows, "--field", "speaker=who")
    assert mapped.stdout.startswith("1 created") and "no speaker" not in mapped.stderr


def test_it_names_the_format_and_the_zone_that_only_the_user_knows(cli, tmp_path):
    write(tmp_path / "chat.txt", "[2023/03/21 21:30:00] Taro: hello\n")
    write(tmp_path / "photo.jpg", b"")
    as_text = cli("import", tmp_path, "--dry-run").stderr
    assert "--format whatsapp" in as_text and "UTC" not in as_text
    assert "Passed over side files and media" in as_text

    as_chat = cli("import", tmp_path, "--dry-run", "--format", "whatsapp")
    assert "2023-03-21T21:30" in as_chat.stdout and "were read as UTC" in as_chat.stderr
    assert "UTC" not in cli("import", tmp_path, "--dry-run", "--format", "whatsapp", "--timezone", "Asia/Tokyo").stderr


def test_a_dash_reads_standard_input(cli, monkeypatch):
    for summary in ("1 created, 0 updated, 0 unchanged\n", "0 created, 0 updated, 1 unchanged\n"):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"id,text\n1,Tea\n")))

        assert cli("import", "-").stdout == summary


def test_ids_from_two_pipes_do_not_collide(mind, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)

    def import_piped(text):
        threading.Thread(target=pipe.write_text, args=[text], daemon=True).start()
        return counts(import_file(mind, pipe))

    assert import_piped("id,text\n1,Tea\n") == (1, 0, 0)
    assert import_piped("id,text\n1,Cake\n") == (1, 0, 0)
    assert contents(mind) == ["Tea", "Cake"]
