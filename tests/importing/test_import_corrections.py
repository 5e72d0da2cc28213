"""Reading a file in another way corrects its rows: none is doubled, and none that was erased comes back."""

import pytest

from comind_pg.errors import InvalidInputError
from comind_pg.importing import import_file
from tests.support.import_helpers import contents, counts, stored, write

TABLE = "account,who,posted,note\nann,Ann,2023-03-21 09:00,I keep bees\nbo,Bo,2023-03-21 10:00,I like goats\n"
TIMED = "date,text\n01/02/2023 09:00,I keep bees\n02/02/2023 09:00,I like goats\n"
CHAT = "01/02/2023, 09:00 - Ann: I keep bees\n02/02/2023, 09:00 - Bo: I like goats\n"
DMY, MDY, OSLO = {"date_order": "dmy"}, {"date_order": "mdy"}, {"date_order": "dmy", "timezone": "Europe/Oslo"}


def mapped(**fields):
    return {"fields": {"content": "note", **fields}}


READINGS = {
    "user": ("a.csv", TABLE, [mapped(), mapped(user="account")]),
    "another user": ("a.csv", TABLE, [mapped(user="who"), mapped(user="account"), mapped(user=None)]),
    "speaker, time": ("a.csv", TABLE, [mapped(), mapped(speaker="who"), mapped(speaker="who", at="posted")]),
    "another speaker": ("a.csv", TABLE, [mapped(speaker="account"), mapped(speaker="who")]),
    "id, thread": ("a.csv", TABLE, [mapped(), mapped(source_id="account"), mapped(thread="who")]),
    "table's times": ("a.csv", TIMED, [MDY, DMY, OSLO, DMY]),
    "chat's times": ("a.txt", CHAT, [MDY, DMY, OSLO, DMY]),
    "format": ("a.txt", CHAT.replace("\n", "\n\n"), [{"format": "markdown"}, DMY]),
    "encoding": ("a.csv", "text\nI keep bees \xe6\nI like goats \xe6\n".encode("cp1252"), [{}, {"encoding": "cp1251"}]),
}


def shown(mind):
    return sorted((m.content, m.context, m.thread, m.speaker, m.at.year == 2023 and m.at) for m in stored(mind))


@pytest.mark.parametrize("case", READINGS)
def test_each_reading_leaves_what_it_would_have_stored_alone(db, tmp_path, case):
    name, data, readings = READINGS[case]
    path, kept, erased = write(tmp_path / name, data), db.tenant("kept"), db.tenant("erased")
    import_file(kept, path, **readings[0])
    import_file(erased, path, **readings[0])
    erased.forget([memory.id for memory in stored(erased) if "bees" in memory.content])

    for number, options in enumerate(readings[1:]):
        import_file(fresh := db.tenant(f"fresh-{number}"), path, **options)
        assert counts(import_file(kept, path, **options))[0] == 0
        assert counts(import_file(kept, path, **options)) == (0, 0, 2)
        assert shown(kept) == shown(fresh)
        assert import_file(erased, path, **options).erased == 1
        assert shown(erased) == shown(fresh)[1:]


def test_rows_that_take_each_others_times_are_neither_doubled_nor_brought_back(mind, tmp_path):
    path = write(tmp_path / "log.csv", "at,text\n" + "".join(f"2023-03-21 {hour}:00,ok\n" for hour in (10, 11, 12)))
    import_file(mind, path)
    for _ in range(2):
        import_file(mind, path, timezone="+01:00")
        assert [memory.at.hour for memory in stored(mind)] == [9, 10, 11]

    import_file(mind, path, context="other")
    mind.forget(mind.list_memories(context="other").items[0].id)
    import_file(mind, path, context="other", timezone="+01:00")
    assert 9 not in [memory.at.hour for memory in mind.list_memories(context="other")]


@pytest.mark.parametrize(
    ("name", "data", "more"),
    [("txt", CHAT, "03/02/2023, 09:00 - Ann: ok\n"), ("csv", TIMED, "03/02/2023 09:00,ok\n")],
)
def test_a_later_export_is_corrected_wherever_it_is_saved(mind, tmp_path, name, data, more):
    import_file(mind, write(tmp_path / f"old.{name}", data), **MDY)
    mind.forget(stored(mind)[0].id)
    report = import_file(mind, write(tmp_path / f"new.{name}", data + more), **OSLO)

    assert (counts(report), report.erased, contents(mind)) == ((1, 1, 0), 1, ["I like goats", "ok"])


def test_another_file_in_another_zone_is_no_correction(mind, tmp_path):
    import_file(mind, write(tmp_path / "london.csv", "at,text\n2023-03-20 09:00,Open\n2023-03-21 09:00,Open\n"))
    oslo = write(tmp_path / "oslo.csv", "at,text\n2023-03-21 09:00,Open\n")

    assert counts(import_file(mind, oslo, timezone="Europe/Oslo")) == (1, 0, 0)


def test_a_row_that_was_bad_before_does_not_share_its_neighbours_erasure(mind, tmp_path):
    path = write(tmp_path / "a.csv", "date,text\n01/02/2023,Tea\n13/02/2023,Cake\n")
    import_file(mind, path, skip_bad=True, **MDY)
    mind.forget(everything=True)
    import_file(mind, path, **DMY)

    assert contents(mind) == ["Cake"]


def test_leaving_out_the_user_does_not_put_the_users_together_again(mind, tmp_path):
    import_file(mind, path := write(tmp_path / "a.csv", TABLE), **mapped(user="account"))

    with pytest.raises(InvalidInputError, match="was imported with --field user=account"):
        import_file(mind, path, **mapped())
    assert mind.contexts() == ["users/ann", "users/bo"]


def test_a_record_is_found_by_any_of_its_names_in_its_own_context(mind):
    for _ in range(2):
        mind.add_import_record(["a", "b"], {"format": "csv"}, context="users")

    assert mind.import_records(["a", "b", "c"], context="users") == [{"format": "csv"}]
    assert mind.import_records(["a"], context="users/ann") == mind.import_records(["c"], context="users") == []
    with pytest.raises(InvalidInputError, match="limit"):
        mind.add_import_record(["a"], {"text": "a" * 70_000})


def test_what_was_drawn_from_a_users_row_moves_with_it_or_is_reported(mind, tmp_path):
    import_file(mind, path := write(tmp_path / "a.csv", TABLE), **mapped())
    bees, goats = mind.list_memories()
    fact = mind.conclude("FACT", "Ann has hives", sources=[{"id": bees.id, "quote": "keep bees"}], key="hobby")
    mind.close(mind.conclude("TASK", "Buy Ann a veil", sources=fact.id).id)
    mind.conclude("FACT", "Ann wears a veil", sources=fact.id, context="users/ann")
    both = mind.conclude("INSIGHT", "Ann and Bo are farmers", sources=[bees.id, goats.id])
    mind.link(bees.id, "supports", mind.remember("Honey is dear").id)

    report = import_file(mind, path, **mapped(user="account"))

    assert report.left_shared == [both.id]
    assert {memory.content for memory in mind.list_memories()} == {both.content, "Honey is dear"}
    moved = mind.list_memories(context="users/ann", types=["FACT", "TASK", "INSIGHT"])
    assert {(memory.content, memory.key, memory.status) for memory in moved} == {
        ("Ann has hives", "hobby", "active"),
        ("Buy Ann a veil", None, "closed"),
        ("Ann wears a veil", None, "active"),
    }
