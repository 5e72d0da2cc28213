"""Importing again adds nothing, and importing more loses nothing."""

import json

import pytest

from comind_pg.importing import BadRowsError, import_file
from tests.support.import_helpers import contents, counts, json_lines, stored, write


def test_repeated_rows_stay_and_only_new_ones_are_added(mind, tmp_path):
    path = write(tmp_path / "chat.csv", "speaker,text\nAnn,ok\nBo,Tea?\nAnn,ok\n")
    assert counts(import_file(mind, path)) == (3, 0, 0)
    assert counts(import_file(mind, path)) == (0, 0, 3)

    write(path, "Text;Speaker\r\nHello;Bo\r\nok;Ann\r\nTea?;Bo\r\nok;Ann\r\nok;Ann\r\n")
    assert counts(import_file(mind, path)) == (2, 0, 3)
    assert contents(mind).count("ok") == 3


def test_two_files_numbered_from_one_do_not_collide(mind, tmp_path):
    import_file(mind, write(tmp_path / "ann.csv", "id,text\n1,I keep bees\n"))
    import_file(mind, write(tmp_path / "bo.csv", "id,text\n1,I keep goats\n"))

    assert [(m.source_id, m.content) for m in stored(mind)] == [("1", "I keep bees"), ("1", "I keep goats")]


def test_an_edit_in_a_moved_file_is_an_update(mind, tmp_path):
    import_file(mind, write(tmp_path / "may.csv", "id,text\n1,I keep bees\n2,Tea\n"), source_scope="diary")
    report = import_file(mind, write(tmp_path / "june.csv", "id,text\n1,I keep goats\n2,Tea\n"), source_scope="diary")

    assert counts(report) == (0, 1, 1)
    (edited,) = (memory for memory in stored(mind) if memory.source_id == "1")
    assert edited.content == "I keep goats"
    assert "I keep bees" in [version.content for version in mind.history(edited.id)]


def test_another_path_to_the_same_file_is_the_same_source(mind, tmp_path, monkeypatch):
    import_file(mind, write(tmp_path / "notes.txt", "I keep bees"))
    monkeypatch.chdir(tmp_path)

    assert counts(import_file(mind, "notes.txt")) == (0, 0, 1)


def test_only_rows_with_a_time_are_the_same_in_another_file(mind, tmp_path):
    rows = json_lines({"text": "Timed", "at": "2024-01-31T14:30Z"}, {"text": "Untimed"})
    import_file(mind, write(tmp_path / "export.jsonl", rows))
    import_file(mind, write(tmp_path / "export (1).jsonl", rows))

    assert contents(mind) == ["Timed", "Untimed", "Untimed"]


def test_a_conversation_that_grows_keeps_its_thread(mind, tmp_path):
    messages = [{"role": "user", "content": "Tea?"}, {"role": "assistant", "content": "Yes."}]
    path = tmp_path / "chat.json"
    import_file(mind, write(path, json.dumps({"messages": messages[:1], "title": "New chat"})))
    report = import_file(mind, write(path, json.dumps({"messages": messages, "title": "Tea"})))

    assert counts(report) == (1, 1, 0)
    assert len({memory.thread for memory in stored(mind)}) == 1


def test_a_conversation_saved_another_way_makes_no_second_memory(mind, tmp_path):
    path = tmp_path / "chat.json"
    import_file(mind, write(path, json.dumps({"messages": [{"text": "Caf\u00e9 now", "at": 1706711400}]})))
    resaved = {"Content": "Cafe\u0301\u00a0now", "timestamp": "2024-01-31T14:30Z"}

    assert counts(import_file(mind, write(path, json.dumps({"messages": [resaved]})))) == (0, 1, 0)


def test_conversations_that_open_alike_in_two_files_stay_apart(mind, tmp_path):
    chat = json.dumps({"messages": [{"role": "user", "content": "Hello"}]})
    import_file(mind, write(tmp_path / "monday.json", chat))
    import_file(mind, write(tmp_path / "tuesday.json", chat))

    assert len({memory.thread for memory in stored(mind)}) == 2


def test_one_id_twice_with_other_fields_names_both_lines(mind, tmp_path):
    path = write(tmp_path / "chat.csv", "id,text\n7,Tea\n8,Cake\n7,Coffee\n")

    with pytest.raises(BadRowsError, match="line 4: the id '7' is also on line 2"):
        import_file(mind, path)


def test_one_id_twice_is_fine_in_another_thread_or_with_the_same_fields(mind, tmp_path):
    path = write(tmp_path / "chat.csv", "id,thread,text\n7,a,Tea\n7,b,Coffee\n7,a,Tea\n")

    assert counts(import_file(mind, path)) == (2, 0, 1)


def test_an_interrupted_import_is_finished_by_running_again(mind, tmp_path):
    path = write(tmp_path / "chat.txt", "ok\n\n" * 300)

    def interrupt(progress):
        if progress.stage == "storing" and progress.done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        import_file(mind, path, on_progress=interrupt)
    report = import_file(mind, path)

    assert 0 < report.unchanged < 300
    assert report.created + report.unchanged == 300
