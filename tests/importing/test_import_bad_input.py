"""A bad file gets a message that names the line, and nothing is stored."""

import json
import tracemalloc

import pytest

from comind_pg.errors import InvalidInputError
from comind_pg.importing import BadRowsError, import_file
from tests.support.import_helpers import contents, json_lines, stored, write

GOOD = '{"text": "Tea"}'
BAD_FILES = {
    "broken.jsonl": (f'{GOOD}\n\n{{"text": "Cof\n{GOOD}\n', "line 3: invalid JSON: unterminated string"),
    "number.jsonl": (f"{GOOD}\n7\n", "line 2: expected an object"),
    "empty-text.jsonl": (f'{GOOD}\n{{"text": " "}}\n', "line 2: content is empty"),
    "no-text.jsonl": (f'{GOOD}\n{{"note": "Tea"}}\n', r"line 2: no content.*'note'"),
    "range.jsonl": (f'{GOOD}\n{{"text": "Tea", "importance": 7}}\n', "line 2: .*importance"),
    "nan.jsonl": (f'{GOOD}\n{{"text": "Tea", "confidence": NaN}}\n', "line 2: confidence must be a number"),
    "nan-metadata.jsonl": (f'{GOOD}\n{{"text": "Tea", "cups": NaN}}\n', "line 2: .*metadata"),
    "deep.jsonl": (f'{GOOD}\n{{"text": "Tea", "a": {"[" * 70}{"]" * 70}}}\n', "line 2: .*64 levels"),
    "very-deep.json": ("[" * 100_000, "line 1: .*64 levels"),
    "array.json": (f'[\n{GOOD},\n{{\n"text": {{}}\n}}\n]', "line 3: content must be text"),
    "far-down.json": ("[\n" + f"{GOOD},\n" * 5000 + "{}]", "line 5002: no content"),
    "syntax.json": (f"[\n{GOOD}\n{GOOD}\n]", "line 3: invalid JSON: expected ','"),
    "cut-short.json": (f"[\n{GOOD},\n", "line 3: invalid JSON"),
    "messages.json": (f'{{"messages": [\n{GOOD},\n{{"text": "Tea", "at": "soon"}}]}}', "line 3: 'soon'"),
    "after-long-cell.csv": ('text,importance\n"Tea\nand cake",1\nCoffee,high\n', "line 4: importance"),
    "extra-cell.csv": ("id,text\n1,Tea, please\n", "line 2: 3 cells for 2 columns"),
    "open-quote.csv": ('id,text\n1,"Tea\n2,Cake\n', "line 2: a quote opens"),
    "metadata.csv": ("text,metadata\nTea,{oops\n", "line 2: metadata must be a JSON object"),
    "no-header.csv": ("1,Tea\n2,Cake\n", "no header row names a content column"),
    "header-only.csv": ("id,text\n", "no rows"),
    "empty.json": ("", "no rows"),
    "japanese.txt": ("Tea\n\n私は東京に住んでいます。".encode("shift_jis"), "line 3: .*--encoding"),
    "report.pdf": (b"%PDF-1.4\n1 0 obj\n", "application/pdf, not text.*ChatGPT"),
    "messages.html": ("<!DOCTYPE html>\n<html>Tea</html>", "an HTML page.*Telegram"),
    "settings.json": ('{"theme": "dark"}', r"(?s)--field content=NAME.*read as json.*ChatGPT"),
    "workbook.xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500), "office document"),
    "workbook.xlsx": (b"PK\x03\x04\x14\x00", "office document"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_stores_nothing(mind, tmp_path, name):
    data, message = BAD_FILES[name]

    with pytest.raises(InvalidInputError, match=message):
        import_file(mind, write(tmp_path / name, data))
    assert stored(mind) == []


def test_damaged_text_is_refused_in_the_encoding_that_was_named(mind, tmp_path):
    path = write(tmp_path / "damaged.txt", "Zoë’s tea\n".encode() + b"caf\xe9\n")

    with pytest.raises(InvalidInputError, match=r"line 2: .*--encoding"):
        import_file(mind, path, encoding="utf-8")
    assert stored(mind) == []


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [
        ("a.json", '[{"text": "', "a"),
        ("a.jsonl", '{"text": "', "a"),
        ("a.csv", 'id,text\n1,"', "a" * 999 + "\n"),
        ("a.md", "```\n", "a" * 999 + "\n"),
    ],
    ids=["json", "jsonl", "csv", "markdown"],
)
def test_a_record_past_the_size_limit_is_refused(mind, tmp_path, name, start, filler):
    path = write(tmp_path / name, start + filler * (33_000_000 // len(filler)))

    with pytest.raises(InvalidInputError, match="32,000,000 characters"):
        import_file(mind, path)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"format": "xml"}, "format must be one of"),
        ({"date_order": "dym"}, "date_order must be one of"),
        ({"encoding": "base64"}, "not a known text encoding"),
        ({"timezone": "Mars/Olympus"}, "--timezone 'Mars/Olympus' is unknown"),
    ],
)
def test_a_bad_option_is_named(mind, tmp_path, option, message):
    with pytest.raises(InvalidInputError, match=message):
        import_file(mind, write(tmp_path / "notes.txt", "Tea"), **option)


@pytest.mark.parametrize("name", ["missing.csv", "."])
def test_a_missing_file_or_an_empty_folder(mind, tmp_path, name):
    with pytest.raises(InvalidInputError, match="Cannot read"):
        import_file(mind, tmp_path / name)


def test_the_first_twenty_bad_rows_are_listed_in_order(mind, tmp_path):
    rows = [{"text": "Tea", "importance": 7}, {"text": "Tea", "at": "soon"}] * 15

    with pytest.raises(BadRowsError, match=r"(?s)30 bad rows.*--skip-bad.*and 10 more") as refusal:
        import_file(mind, write(tmp_path / "bad.jsonl", json_lines(*rows)))
    assert [row.line for row in refusal.value.report.bad_rows] == list(range(1, 21))


def test_skip_bad_stores_the_rest(mind, tmp_path):
    lines = f'{GOOD}\n{{"text": "Half"}} oops\n{{"text": "Odd", "importance": 7}}\n{{"text": "Cake"}}\n'
    report = import_file(mind, write(tmp_path / "some.jsonl", lines), skip_bad=True)

    assert [row.line for row in report.bad_rows] == [2, 3]
    assert contents(mind) == ["Tea", "Cake"]


@pytest.mark.parametrize("shape", ["[{}]", '{{"messages": [{}]}}'], ids=["array", "messages"])
def test_memory_does_not_grow_with_the_file(words_mind, tmp_path, shape):
    def peak_bytes(rows):
        records = (json.dumps({"text": f"Bean {number}", "note": "a" * 20_000}) for number in range(rows))
        path = write(tmp_path / f"{rows}.json", shape.format(",".join(records)))
        tracemalloc.start()
        try:
            assert import_file(words_mind, path).created == rows
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(1500) < 1.3 * peak_bytes(150)
