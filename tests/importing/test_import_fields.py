"""Whose rows they are, the fields that go unused, and mapping them."""

import json

import pytest

from comind_pg.errors import InvalidInputError
from comind_pg.importing import BadRowsError, import_file
from tests.support.exports import NOON
from tests.support.import_helpers import counts, json_lines, stored, write


@pytest.mark.parametrize(
    ("users", "options", "contexts"),
    [
        (["ann", "bo"], {}, ["users/ann", "users/bo"]),
        (["ann"], {}, ["users/ann"]),
        (["ann"], {"context": "users"}, ["users/ann"]),
        (["17", "17"], {"context": "users/ann"}, ["users/ann"]),
        (["ann", "bo"], {"context": "support"}, ["support/ann", "support/bo"]),
        (["ann", "ann/work", ".."], {}, ["users/%2E.", "users/ann", "users/ann%2Fwork"]),
        (["ann", "bo"], {"context": "team", "fields": {"user": None}}, ["team"]),
    ],
)
def test_each_user_gets_a_context(mind, tmp_path, users, options, contexts):
    rows = "".join(f"{user},Tea\n" for user in users)
    report = import_file(mind, write(tmp_path / "rows.csv", f"User ID,text\n{rows}"), **options)

    assert (mind.contexts(), report.created) == (contexts, len(users))


def test_users_are_kept_apart_across_files_and_runs(mind, tmp_path):
    ann, bo, cy = (
        write(tmp_path / f"{user}.json", json.dumps({"userId": user, "messages": [{"id": 1, "text": "Tea"}]}))
        for user in ("ann", "bo", "cy")
    )
    assert import_file(mind, [ann, bo], context="support").users == 2
    import_file(mind, cy, context="support")

    assert mind.contexts() == ["support/ann", "support/bo", "support/cy"]


def test_a_second_user_does_not_join_the_first_in_a_later_run(mind, tmp_path):
    ann = write(tmp_path / "ann.csv", "userId,text\nann,Tea\n")
    bo = write(tmp_path / "bo.csv", "user_id,text\nbo,Cake\n")
    both = write(tmp_path / "both.csv", "user_id,text\nann,Jam\nbo,Pie\n")
    assert import_file(mind, ann, context="support").unused_fields == {}
    assert counts(import_file(mind, ann, context="support")) == (0, 0, 1)

    for path in (bo, both):
        with pytest.raises(InvalidInputError, match="holds rows of the user 'ann', which 'bo' would see"):
            import_file(mind, path, context="support")
    import_file(mind, [ann, bo], context="support")
    assert [(m.context, m.content) for m in stored(mind)] == [("support/ann", "Tea"), ("support/bo", "Cake")]


def test_a_context_that_several_users_share_is_not_taken_for_the_next_ones(mind, tmp_path):
    shared = write(tmp_path / "a.csv", "user_id,text\nann,Tea\nbo,Cake\n")
    import_file(mind, shared, context="support", fields={"user": None})
    import_file(mind, write(tmp_path / "cy.csv", "user_id,text\ncy,Jam\n"), context="support")

    assert stored(mind)[-1].context == "support/cy"


def test_a_row_with_no_user_is_not_shown_to_all_the_others(mind, tmp_path):
    with pytest.raises(BadRowsError, match="line 3: it names no user"):
        import_file(mind, write(tmp_path / "rows.csv", "user_id,text\nann,My PIN?\n,It is 4711\n"))


def test_the_report_names_unused_fields_and_mapping_them_corrects_the_rows(mind, tmp_path):
    row = {"text": "Tea", "from": {"name": "Ann", "bot": False}, "postedOn": "21/03/2023 12:00", "colour": "red"}
    path = write(tmp_path / "rows.jsonl", json_lines(row, {"text": "Cake", "role": "user", "at": "2024-01-01"}))
    report = import_file(mind, path)
    before = {memory.id for memory in stored(mind)}

    assert (report.no_speaker, report.no_time) == (1, 1)
    assert report.unused_fields == {"speaker": ["from.name"], "at": ["postedOn"]}

    report = import_file(mind, path, fields={"speaker": "from.name", "at": "postedOn"})
    tea = stored(mind)[0]
    assert (tea.speaker, tea.at, tea.metadata) == ("Ann", NOON, {"from": {"bot": False}, "colour": "red"})
    assert (report.created, report.no_speaker, {memory.id for memory in stored(mind)}) == (0, 0, before)


def test_mapping_the_user_moves_rows_out_of_the_shared_context(mind, tmp_path):
    path = write(tmp_path / "rows.csv", "account,text\nann,Tea\nbo,Cake\n")
    assert import_file(mind, path).unused_fields["user"] == ["account"]
    report = import_file(mind, path, fields={"user": "account"})

    assert (counts(report), report.replaced) == ((0, 2, 0), 2)
    assert [(m.context, m.content) for m in stored(mind)] == [("users/ann", "Tea"), ("users/bo", "Cake")]


def test_a_table_with_its_own_names(mind, tmp_path):
    path = write(tmp_path / "export.txt", "Subject;Remark Text;Who\nHives;Tea;Ann\n")
    import_file(mind, path, fields={"content": "Remark Text", "title": "subject", "speaker": "who"})

    assert [(m.title, m.content, m.speaker, m.metadata) for m in stored(mind)] == [("Hives", "Tea", "Ann", {})]


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"colour": "who"}, "'colour' is not one of content"), ({"speaker": "woh"}, "no row has a value for 'woh'")],
)
def test_a_mistyped_mapping_stores_nothing(mind, tmp_path, fields, message):
    with pytest.raises(InvalidInputError, match=message):
        import_file(mind, write(tmp_path / "rows.csv", "who,text\nAnn,Tea\n"), fields=fields)
    assert stored(mind) == []


def test_a_dry_run_shows_what_a_real_one_stores(mind, tmp_path):
    import_file(mind, path := write(tmp_path / "rows.csv", "id,text\n0,Old\n1,Secret\n"))
    mind.forget(stored(mind)[1].id)
    write(path, "id,text\n0,Old\n1,Secret\n" + "".join(f"{number},Tea\n" for number in range(2, 14)))
    report = import_file(mind, path, dry_run=True)

    assert (counts(report), report.erased, len(stored(mind))) == ((12, 0, 1), 1, 1)
    assert [memory["content"] for memory in report.preview] == ["Old"] + ["Tea"] * 9
    import_file(mind, path)
    assert {result.outcome for result in mind.remember_many(report.preview)} == {"unchanged"}
