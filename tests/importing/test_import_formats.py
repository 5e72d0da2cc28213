"""Each format gives the memories that its writer meant, however the file was saved."""

import json
from datetime import UTC, datetime

import pytest

from comind_pg.importing import import_file
from tests.support.import_helpers import contents, counts, imported, json_lines, stored, write

TABLE = (
    "id,speaker,timestamp,text,importance,ticket_no\n"
    '1,Zoë Example,2024-01-31 09:30,"Café at nine, it’s open\nearly",0.5,T-1\n'
    "2,Bo Example,2024-02-01 10:00,Bring €5,0.25,T-2\n"
)
SEMICOLONS = (
    "id;speaker;timestamp;text;importance;ticket_no\n"
    '1;Zoë Example;31.01.2024 09:30;"Café at nine, it’s open\nearly";0,5;T-1\n'
    "2;Bo Example;01.02.2024 10:00;Bring €5;0,25;T-2\n"
)
TABS = SEMICOLONS.replace(";", "\t")
ROWS = [
    {
        "id": 1,
        "speaker": "Zoë Example",
        "at": "2024-01-31T10:30:00+01:00",
        "content": "Café at nine, it’s open\nearly",
        "importance": 0.5,
        "ticket_no": "T-1",
    },
    {
        "sourceId": "2",
        "Author": "Bo Example",
        "timestamp": 1706781600,
        "text": "Bring €5",
        "importance": "25%",
        "metadata": {"ticket_no": "T-2"},
        "thread": None,
    },
]
SAVED_FILES = {
    "clean.csv": TABLE,
    "bom.csv": TABLE.encode("utf-8-sig"),
    "crlf.csv": TABLE.replace("\n", "\r\n"),
    "cr.csv": TABLE.replace("\n", "\r"),
    "utf-16.csv": TABLE.encode("utf-16"),
    "utf-16-le.csv": TABLE.encode("utf-16-le"),
    "utf-16-be.csv": TABLE.encode("utf-16-be"),
    "windows.csv": TABLE.encode("cp1252"),
    "semicolons.csv": SEMICOLONS,
    "sep-line.csv": "sep=;\n" + SEMICOLONS,
    "HEADERS.CSV": "ID, Speaker ,Time Stamp,TEXT,Importance,Ticket No\n" + TABLE.split("\n", 1)[1],
    "title-rows.csv": "Text,,\n# Exported today\n,,\n" + TABLE,
    "blank-rows.csv": TABLE.replace("\n2,", "\n\n  \n2,") + ",,,,,\n",
    "repeated-header.csv": TABLE.replace("\n2,", "\n" + TABLE.split("\n")[0] + "\n2,"),
    "tabs.tsv": TABS,
    "spreadsheet.txt": TABS.encode("utf-16"),
    "table-without-extension": TABLE,
    "lines.jsonl": json_lines(*ROWS),
    "lines.json": json_lines(*ROWS),
    "lines-without-extension": json_lines(*ROWS),
    "array.json": json.dumps(ROWS, indent=2),
    "array.jsonl": json.dumps(ROWS, indent=2),
    "array-utf-16.json": json.dumps(ROWS, ensure_ascii=False).encode("utf-16"),
}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {
        "role": "user",
        "name": "Ann Example",
        "content": [
            {"type": "text", "text": "What is this?"},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 100_000}},
            {"type": "text", "text": "It grows by the shed."},
        ],
    },
    {"role": "assistant", "content": None, "tool_calls": [{"id": "call-1"}]},
    {"role": "assistant", "content": "A quince."},
]


@pytest.mark.parametrize("name", SAVED_FILES)
def test_every_way_of_saving_gives_the_same_memories(mind, tmp_path, name):
    memories = imported(mind, tmp_path / name, SAVED_FILES[name])

    assert [(m.source_id, m.speaker, m.content, m.importance, m.metadata) for m in memories] == [
        ("1", "Zoë Example", "Café at nine, it’s open\nearly", 0.5, {"ticket_no": "T-1"}),
        ("2", "Bo Example", "Bring €5", 0.25, {"ticket_no": "T-2"}),
    ]
    assert [m.at for m in memories] == [
        datetime(2024, 1, 31, 9, 30, tzinfo=UTC),
        datetime(2024, 2, 1, 10, tzinfo=UTC),
    ]
    assert {m.attribution for m in memories} == {"imported"}


def test_a_single_record_keeps_every_field(mind, tmp_path):
    record = {
        "content": "I keep bees",
        "text": "a second text",
        "context": "ann",
        "thread": "t1",
        "role": "user",
        "tags": ["bees", "home"],
        "confidence": 0.75,
        "attribution": "Told",
        "source_type": "sms",
        "source_uri": "sms:17",
        "metadata": {"channel": "phone"},
        "channel": "tablet",
        "author": {"handle": "ann"},
    }
    (memory,) = imported(mind, tmp_path / "one.json", json.dumps(record, indent=1), context="users")

    assert (memory.context, memory.thread, memory.role) == ("users/ann", "t1", "user")
    assert (list(memory.tags), memory.confidence, memory.attribution) == (["bees", "home"], 0.75, "told")
    assert (memory.source_type, memory.source_uri) == ("sms", "sms:17")
    assert memory.metadata == {
        "channel": "phone",
        "channel_2": "tablet",
        "text": "a second text",
        "author": {"handle": "ann"},
    }


@pytest.mark.parametrize("cell", ["bees, home", "bees;home", '[""bees"", ""home""]', "['bees', 'home']"])
def test_tags_in_a_cell(mind, tmp_path, cell):
    (memory,) = imported(mind, tmp_path / "tags.csv", f'text,tags\nI keep bees,"{cell}"\n')

    assert list(memory.tags) == ["bees", "home"]


@pytest.mark.parametrize(
    ("name", "data", "content"),
    [
        ("one-column.csv", "text\nTea, not coffee\n", "Tea, not coffee"),
        ("unquoted.tsv", 'text\tspeaker\n"Tea" she said\tAnn\n', '"Tea" she said'),
        ("nul.csv", "text,speaker\na\x00b,Ann\n", "a\ufffdb"),
        (
            "escapes.json",
            r'[{"text": "a\u0000 \ud800\u0041 \udc00 \ud83d\udc1d"}]',
            "a\ufffd \ufffdA \ufffd 🐝",
        ),
        ("strings.json", '["I keep bees"]', "I keep bees"),
        ("log.txt", "[09:30] Ann: a text, a message", "[09:30] Ann: a text, a message"),
    ],
)
def test_awkward_content_arrives_whole(mind, tmp_path, name, data, content):
    import_file(mind, write(tmp_path / name, data))

    assert contents(mind) == [content]


@pytest.mark.parametrize("name", ["large.csv", "large.json"])
def test_content_of_several_megabytes(mind, tmp_path, name):
    content = "The quince is ripe." + " " * 3_000_000 + "Pick it."
    data = f'id,text\n1,"{content}"\n' if name.endswith("csv") else json.dumps([{"text": content}])

    assert [memory.content for memory in imported(mind, tmp_path / name, data)] == [content]


@pytest.mark.parametrize(
    ("mark", "encoding", "content"),
    [
        ("", "utf-8", "Tea"),
        ("", "utf-8", "\x1b[31mTea\x1b[0m"),
        ("\ufeff", "utf-8", "Чай"),
        ("\ufeff", "utf-16-le", "お茶"),
        ("\ufeff", "utf-16-be", "お茶"),
        ("", "utf-16-le", "Чай"),
        ("", "utf-16-be", "Чай"),
        ("\ufeff", "utf-32-le", "Чай"),
        ("\ufeff", "utf-32-be", "Чай"),
        ("", "windows-1252", "Café"),
        ("", "windows-1252", "“Tea” for €5"),
    ],
)
def test_the_report_names_the_encoding(mind, tmp_path, mark, encoding, content):
    report = import_file(mind, write(tmp_path / "short.csv", f"{mark}id,text\n1,{content}\n".encode(encoding)))

    assert (report.encoding, contents(mind)) == (encoding, [content])


@pytest.mark.parametrize("encoding", ["utf-8", "windows-1252"])
def test_the_first_accent_may_be_megabytes_in(mind, tmp_path, encoding):
    text = "Tea\n" + " " * 3_000_000 + "\nCafé"
    report = import_file(mind, write(tmp_path / "late.txt", text.encode(encoding)))

    assert (report.encoding, contents(mind)) == (encoding, ["Tea", "Café"])


def test_another_encoding_by_name(mind, tmp_path):
    import_file(mind, write(tmp_path / "note.txt", "Я живу в Осло".encode("cp1251")), encoding="cp1251")

    assert contents(mind) == ["Я живу в Осло"]


def test_messages_are_one_thread_in_order(mind, tmp_path):
    path = write(tmp_path / "chat.json", json.dumps({"messages": CHAT, "id": "c-1", "title": "Fruit"}))
    report = import_file(mind, path)
    memories = stored(mind)

    assert (report.created, report.skipped) == (3, 1)
    assert [(m.thread, m.role, m.speaker, m.content) for m in memories] == [
        ("c-1", "system", None, "Be brief."),
        ("c-1", "user", "Ann Example", "What is this?\nIt grows by the shed."),
        ("c-1", "assistant", None, "A quince."),
    ]
    assert memories[1].metadata == {"title": "Fruit", "parts": [{"type": "image_url", "omitted": True}]}


@pytest.mark.parametrize("thread", [None, "garden"])
def test_each_line_of_messages_is_its_own_thread(mind, tmp_path, thread):
    path = write(tmp_path / "chats.jsonl", json_lines({"messages": CHAT}, {"messages": CHAT}))
    import_file(mind, path, thread=thread)
    threads = [memory.thread for memory in stored(mind)]

    assert threads == [threads[0]] * 3 + [threads[3]] * 3
    assert None not in threads
    assert threads[0] != threads[3]
    assert counts(import_file(mind, path, thread=thread)) == (0, 0, 6)


def test_text_is_split_into_paragraphs(mind, tmp_path):
    import_file(mind, write(tmp_path / "notes.txt", "# 1 rule\r\nWater daily. \r\n \r\n\r\nok\r\n\r\nok"))

    assert contents(mind) == ["# 1 rule\nWater daily.", "ok", "ok"]


def test_text_without_blank_lines_is_split_at_line_ends(mind, tmp_path):
    log = "\n".join(f"Ann: bean number {number} is up" for number in range(200))
    import_file(mind, write(tmp_path / "log.txt", log))

    assert len(contents(mind)) == 3
    assert "\n".join(contents(mind)) == log


def test_markdown_keeps_headings_and_code(mind, tmp_path):
    code = "```sh\n# not a heading\n\nwater --beans\n```"
    page = f"Garden\n===\n## Beans\nSow in May.\n\nRun:\n{code}\n\n---\n## Leeks ##\n# Shed\n\nLocked.\n"
    import_file(mind, write(tmp_path / "garden.md", page))

    assert contents(mind) == [
        "Garden > Beans\nSow in May.",
        f"Garden > Beans\nRun:\n{code}",
        "Garden > Leeks",
        "Shed\nLocked.",
    ]
