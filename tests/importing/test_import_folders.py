"""Folders, archives and several files at once, and the notes in them."""

import gzip
import tempfile
from datetime import UTC, datetime

import pytest

from comind_pg.errors import InvalidInputError
from comind_pg.importing import BadRowsError, archives, import_file
from tests.support.exports import folder_of, zipped
from tests.support.import_helpers import contents, counts, stored, write

NOTE = "---\ndate: 2023-03-21\ntags: [bees, no]\nconfidence: high\n---\nThe hive is by the shed.\n\nIt is blue.\n"


def test_a_note_is_one_memory_with_its_front_matter(mind, tmp_path):
    files = {"garden/Hive.md": NOTE, ".obsidian/app.json": "{}", "hive.png": b"\x89PNG"}
    report = import_file(mind, folder_of(tmp_path / "notes", files))
    (note,) = stored(mind)

    assert (report.format, report.unread_files) == ("note", [f"{tmp_path}/notes/hive.png"])
    assert (note.title, note.content) == ("Hive", "The hive is by the shed.\n\nIt is blue.")
    assert (note.at, note.tags) == (datetime(2023, 3, 21, tzinfo=UTC), ["bees", "no"])
    assert note.metadata["confidence"] == "high"


def test_notes_as_jekyll_and_obsidian_write_them(mind, tmp_path):
    files = {
        "2023-03-21-hives.md": "---\ntags: bees honey\n---\nA post",
        "2023-03-22.md": "---\ndate: 2023-03-23\ntags: my bees, honey\n---\nA day",
        "2023-13-01.md": "No date",
        "Template.md": '---\ndate: {{date}}\ncreated: "<% tp.date.now() %>"\ntags: [day]\n---\nA template',
    }
    assert import_file(mind, folder_of(tmp_path / "notes", files)).no_time == 2

    assert [m.tags for m in stored(mind)] == [["bees", "honey"], ["my bees", "honey"], [], ["day"]]
    assert [m.at.day for m in stored(mind)[:2]] == [21, 23]


def test_an_edited_note_replaces_its_old_text_however_it_is_reached(mind, tmp_path):
    import_file(mind, folder_of(tmp_path / "notes", {"Hive.md": NOTE}))
    report = import_file(mind, write(tmp_path / "notes/Hive.md", "The hive is in the orchard."))
    (note,) = stored(mind)

    assert (counts(report), note.content, note.tags) == ((0, 1, 0), "The hive is in the orchard.", [])
    assert mind.recall("shed", profile="words_only") == []
    assert "shed" in mind.history(note.id)[0].content


def test_an_erased_note_stays_gone_after_an_edit(mind, tmp_path):
    import_file(mind, folder_of(tmp_path / "notes", {"Hive.md": NOTE}))
    mind.forget(stored(mind)[0].id)

    assert import_file(mind, folder_of(tmp_path / "notes", {"Hive.md": f"{NOTE}More."})).erased == 1
    assert stored(mind) == []


def test_a_moved_folder_keeps_its_notes_under_one_source_scope(mind, tmp_path):
    import_file(mind, folder_of(tmp_path / "old", {"a/Hive.md": "Blue", "b/Hive.md": "Red"}), source_scope="vault")
    moved = zipped(tmp_path / "new.zip", {"a/Hive.md": "Green", "b\\Hive.md": "Red"})

    assert counts(import_file(mind, moved, source_scope="vault")) == (0, 1, 1)


def test_a_bad_file_in_a_folder_is_named_and_can_be_skipped_whole(mind, tmp_path):
    files = {
        "a.json": '[\n{"text": "Half"}\n{',
        "b.md": "---\ntitle: a: b\n---\nText",
        "c.md": "---\na: &a [x]\nb: *a\n---\nText",
        "d.csv": "text\nTea\n",
    }
    folder = folder_of(tmp_path / "mixed", files)
    with pytest.raises(BadRowsError, match=r"(?s)a.json, line 3: .*b.md, line 1: .*not valid YAML.*c.md.*alias"):
        import_file(mind, folder)
    assert stored(mind) == []

    assert import_file(mind, folder, skip_bad=True).bad == 3
    assert contents(mind) == ["Tea"]


def test_several_files_are_checked_before_any_is_stored(mind, tmp_path):
    packed = write(tmp_path / "a.csv.gz", gzip.compress(b"id,text\n1,Tea\n"))
    with pytest.raises(BadRowsError, match=r"b\.csv, line 2"):
        import_file(mind, [packed, write(tmp_path / "b.csv", "id,text,at\n1,Cake,soon\n")])
    assert stored(mind) == []

    report = import_file(mind, [packed, write(tmp_path / "b.jsonl", '{"id": 1, "text": "Cake"}')])
    assert (report.format, report.files, contents(mind)) == ("csv, jsonl", 2, ["Tea", "Cake"])


def test_a_zip_is_read_as_downloaded_and_leaves_nothing_behind(mind, tmp_path, monkeypatch):
    inner = zipped(tmp_path / "inner.zip", {"c.txt": "Jam"}).read_bytes()
    members = {
        "Export/a.csv": "text\nTea\n",
        "__MACOSX/Export/._a.csv": b"\0\5",
        "Export/part.zip": inner,
        "/z.txt": "Z",
    }
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    report = import_file(mind, zipped(tmp_path / "download", members))

    assert (contents(mind), report.unread, list(temporary.iterdir())) == (["Tea", "Jam", "Z"], 0, [])


def test_a_format_picks_its_files_from_a_folder(mind, tmp_path):
    report = import_file(mind, folder_of(tmp_path / "all", {"Hive.md": "Blue", "a.json": "7"}), format="note")

    assert (contents(mind), report.unread) == (["Blue"], 1)


def nested(path, depth):
    data = b"text\nTea\n"
    for _ in range(depth):
        data = gzip.compress(data)
    return write(path, data)


BAD_ARCHIVES = {
    "escape": (lambda path: zipped(path, {"a.txt": "Tea", "../b.txt": "Tea"}), "points outside the archive"),
    "members": (lambda path: zipped(path, {f"{n}.jpg": "" for n in range(11)}), "limit of 10 members"),
    "zip size": (lambda path: zipped(path, {"a.txt": "a" * 600_000, "b.txt": "a" * 600_000}), "limit of 1,000,000"),
    "gzip size": (lambda path: write(path, gzip.compress(b"a" * 2_000_000)), "limit of 1,000,000"),
    "depth": (lambda path: nested(path, 4), "nested deeper"),
    "cut gzip": (lambda path: write(path, gzip.compress(b"Tea")[:-4]), "cannot be unpacked"),
    "cut zip": (lambda path: write(path, zipped(path, {"a.txt": "Tea"}).read_bytes()[:-9]), "zip.*cut short.*ChatGPT"),
    "workbook": (lambda path: zipped(path, {"[Content_Types].xml": "", "a.txt": "Tea"}), "office document"),
    "only media": (lambda path: zipped(path, {"a.jpg": ""}), "no file in a format.*ChatGPT"),
}


@pytest.mark.parametrize("name", BAD_ARCHIVES)
def test_a_bad_archive_is_refused_with_its_cause(mind, tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "MAX_MEMBERS", 10)
    monkeypatch.setattr(archives, "_ALLOWANCE_BYTES", 1_000_000)
    make, message = BAD_ARCHIVES[name]

    with pytest.raises(InvalidInputError, match=message):
        import_file(mind, make(tmp_path / "download"))
    assert stored(mind) == []
