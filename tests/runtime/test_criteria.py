import json
import os
from pathlib import Path

import pytest

from comind_pg.criteria import Criterion, Work, file_contains, file_exists, judged, predicate, tool_succeeded
from comind_pg.errors import InvalidInputError
from comind_pg.runtime.english.intent import read_task
from comind_pg.types.action import ToolCall


def work(*calls):
    return Work("Go.", read_task("Go."), "Done.", False, calls, {}, [])


def test_a_path_is_fixed_when_it_is_declared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exists, contains = file_exists("a.txt"), file_contains(Path("a.txt"), "blå\nbær")
    monkeypatch.chdir("/")
    assert exists.shortfall(work()) == contains.shortfall(work()) == "there is no such file"
    (tmp_path / "a.txt").write_bytes(b"\xff other")
    assert exists.shortfall(work()) is None and contains.shortfall(work()) == "the text is not in it"
    (tmp_path / "a.txt").write_bytes("\0 blå\r\nbær".encode())
    assert contains.shortfall(work()) is None


def test_only_a_regular_file_is_read_and_only_so_far(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        assert file_exists(path).shortfall(work()) == "it is not a regular file"
        assert file_contains(path, "x").shortfall(work()) == "it is not a regular file"
    with (tmp_path / "big").open("wb") as file:
        file.seek(17 * 2**20)
        file.write(b"end")
    assert "first 16 MB" in file_contains(tmp_path / "big", "end").shortfall(work())


def test_a_tool_must_have_succeeded_with_the_given_arguments():
    def send(to, copies): ...

    sent = ToolCall(id="1", tool="send", status="succeeded", arguments={"to": "ann", "copies": ["bob"]})
    for met in (tool_succeeded(send), tool_succeeded("send", to="ann"), tool_succeeded(send, copies=("bob",))):
        assert met.shortfall(work(sent)) is None
        assert met.shortfall(work(sent.model_copy(update={"status": "unknown"})))
    for unmet in (tool_succeeded("post"), tool_succeeded(send, to="bob"), tool_succeeded(send, subject=None)):
        assert unmet.shortfall(work(sent))


def test_a_predicate_takes_the_work_or_nothing_and_fails_if_it_raises():
    async def later():
        return True

    assert predicate(lambda: True).shortfall(work()) is None
    assert predicate(lambda seen: seen.response == "Done.").shortfall(work()) is None
    assert predicate(lambda limit=0: limit).shortfall(work()) == "it is false"
    assert "ZeroDivisionError" in predicate(lambda: 1 / 0).shortfall(work())
    assert "async" in predicate(lambda: later()).shortfall(work())
    with pytest.raises(InvalidInputError, match="async"):
        predicate(later)


def test_every_kind_is_restored_but_a_predicate_then_cannot_pass():
    for criterion in (file_exists("a"), file_contains("a", "b"), tool_succeeded("t", p=Path("a")), judged("Polite.")):
        assert Criterion.model_validate(json.loads(json.dumps(criterion.model_dump(mode="json")))) == criterion
    restored = Criterion.model_validate(predicate(lambda: True, "It holds.").model_dump(mode="json"))
    assert (restored.description, restored.function) == ("It holds.", None) and restored.shortfall(work())


@pytest.mark.parametrize(
    "declare",
    [
        lambda: file_exists(""),
        lambda: file_exists(3),
        lambda: file_exists("a\0b"),
        lambda: file_contains("a", ""),
        lambda: tool_succeeded(None),
        lambda: tool_succeeded("t", value=object()),
        lambda: tool_succeeded("t", value="\0"),
        lambda: predicate(True),
        lambda: predicate(lambda a, b: True),
        lambda: judged(" "),
    ],
)
def test_a_bad_criterion_is_refused_when_it_is_declared(declare):
    with pytest.raises(InvalidInputError):
        declare()
