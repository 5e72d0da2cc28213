"""Times are read as they were meant, or refused."""

from datetime import UTC, datetime

import pytest

from comind_pg.errors import InvalidInputError
from comind_pg.importing import BadRowsError, import_file
from tests.support.import_helpers import imported, json_lines, stored, write

AFTERNOON = datetime(2024, 1, 31, 14, 30, tzinfo=UTC)
SPELLINGS = [
    "2024-01-31T14:30:00Z",
    "2024-01-31t14:30:00z",
    "2024-01-31 14:30",
    "2024-01-31T20:00:00.000+0530",
    "2024-01-31 14:30:00 UTC",
    "2024-01-31 16:30 GMT+2",
    "2024-01-31 15:30:00 +0100 CET",
    "2024/1/31 14:30",
    "2024年1月31日 14:30",
    "20240131T143000Z",
    "202401311430",
    "31/01/2024 14:30",
    "1/31/24, 2:30\u202fPM",
    "31.01.2024 14:30",
    "31. 1. 2024 14.30",
    "14:30 31-01-2024",
    "31 Jan 2024 14:30",
    "31-Jan-24 14:30",
    "January 31st, 2024 at 2:30 P.M.",
    "2:30 pm on 31 January, 2024",
    "Wed, 31 Jan 2024 09:30:00 -0500",
    "Wed Jan 31 2024 15:30:00 GMT+0100 (Central European Standard Time)",
    1706711400,
    1706711400.0,
    "1706711400000",
    1706711400000000,
]
NOT_TIMES = [
    "March 2024",
    "5 March",
    "March 5-7",
    "Monday March 2024",
    "2024",
    "2024-03",
    "14:30",
    "2024-13-01",
    "2024/13/01 2:30 PM",
    "30/02/2024",
    "01 02 2024",
    "2024-01-31 25:00",
    "2024-01-31 14:30 +9900",
    "2024-01-31 14:30 CST",
    "0001-01-01T00:00+01:00",
    45322,
    True,
    ["2024-01-31"],
]


def rows_at(*times):
    return json_lines(*({"text": repr(time), "at": time} for time in times))


def test_spellings_of_one_moment(mind, tmp_path):
    memories = imported(mind, tmp_path / "times.jsonl", rows_at(*SPELLINGS))

    assert {m.content: m.at for m in memories} == dict.fromkeys(map(repr, SPELLINGS), AFTERNOON)


def test_nothing_partial_or_impossible_is_guessed(mind, tmp_path):
    with pytest.raises(BadRowsError) as refusal:
        import_file(mind, write(tmp_path / "times.jsonl", rows_at(*NOT_TIMES)))

    assert [row.line for row in refusal.value.report.bad_rows] == list(range(1, len(NOT_TIMES) + 1))


def test_date_and_time_columns_are_one_value(mind, tmp_path):
    (memory,) = imported(mind, tmp_path / "log.csv", "Date,Time,Message\n1/31/2024,2:30 PM,Tea\n")

    assert (memory.at, memory.metadata) == (AFTERNOON, {})


@pytest.mark.parametrize(("later", "month"), [("25/12/2024", 2), ("12/25/2024", 1)])
def test_a_later_row_settles_the_order(mind, tmp_path, later, month):
    memories = imported(mind, tmp_path / "times.jsonl", rows_at("01/02/2024", later))

    assert [memory.at.month for memory in memories] == [month, 12]


@pytest.mark.parametrize("others", [[], ["25/12/2024", "12/25/2024"]])
def test_an_ambiguous_order_stops_the_import(mind, tmp_path, others):
    path = write(tmp_path / "times.jsonl", rows_at("03/03/2024", "01/02/2024", *others))

    with pytest.raises(InvalidInputError, match=r"line 2: '01/02/2024'.*--date-order"):
        import_file(mind, path, skip_bad=True)
    assert stored(mind) == []


@pytest.mark.parametrize(("order", "day"), [("dmy", "2003-02-01"), ("mdy", "2003-01-02"), ("ymd", "2001-02-03")])
def test_the_order_can_be_given(mind, tmp_path, order, day):
    (memory,) = imported(mind, tmp_path / "times.jsonl", rows_at("01/02/03"), date_order=order)

    assert memory.at == datetime.fromisoformat(f"{day}T00:00Z")


def test_a_date_against_the_given_order_is_bad(mind, tmp_path):
    with pytest.raises(BadRowsError, match=r"line 1: '31/01/2024'.*mdy"):
        import_file(mind, write(tmp_path / "times.jsonl", rows_at("31/01/2024")), date_order="mdy")


@pytest.mark.parametrize(("zone", "time"), [("America/Chicago", "8:30 AM CST"), ("-06:00", "08:30")])
def test_the_zone_applies_to_times_without_an_offset(mind, tmp_path, zone, time):
    rows = rows_at("2024-01-31 08:30", f"31 Jan 2024 {time}", "2024-01-31T14:30Z", 1706711400)

    assert [m.at for m in imported(mind, tmp_path / "times.jsonl", rows, timezone=zone)] == [AFTERNOON] * 4


def test_a_row_keeps_the_day_that_it_was_there_and_its_id_in_any_zone(mind, tmp_path):
    path = write(tmp_path / "chat.csv", "time,text\n2024-05-08 20:00,I sold the bees\n")
    import_file(mind, path, timezone="America/Los_Angeles")
    assert "2024-05-08" in mind.compile_context("bees").prompt
    assert import_file(mind, write(path, "time,text\n2024-05-09T03:00Z,I sold the bees\n")).unchanged == 1
