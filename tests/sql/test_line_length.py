"""The SQL keeps to the same width as the Python."""

from pathlib import Path

SQL = Path(__file__).resolve().parents[2] / "sql"
MOST_COLUMNS = 120


def test_no_line_of_sql_is_too_long():
    paths = sorted(SQL.rglob("*.sql"))
    assert paths
    too_long = [
        f"{path.relative_to(SQL)}:{number}"
        for path in paths
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1)
        if len(line) > MOST_COLUMNS
    ]
    assert too_long == []
