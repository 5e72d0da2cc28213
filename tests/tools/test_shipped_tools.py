import os
import select
import sys

import pytest

from comind_pg.errors import InvalidInputError
from comind_pg.tools import ToolError, command_tool, file_tools, search_memory
from comind_pg.tools.command import MOST_OUTPUT_BYTES
from comind_pg.tools.files import MOST_BYTES_READ, MOST_BYTES_WRITTEN, MOST_NAMES
from comind_pg.tools.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return (tmp_path / "work").resolve()


@pytest.fixture
def outside(workspace):
    """Its name begins like the workspace's."""
    folder = workspace.with_name("work-other")
    folder.mkdir()
    (folder / "private").write_text("private")
    return folder


def test_files_are_written_listed_and_read(workspace):
    read, listing, write = tools = file_tools(workspace)
    assert [(one.name, one.effect, one.repeatable, one.returns_data) for one in tools] == [
        ("read_file", "read", False, True),
        ("list_files", "read", False, True),
        ("write_file", "write", True, True),
    ]
    assert listing() == "(empty folder)"
    assert write("a/b/note.txt", "blåbær\r\n") == "Wrote 10 bytes to a/b/note.txt"
    write("~empty", "")
    (workspace / "link").symlink_to("a/b")
    assert listing() == "a/\nlink\n~empty" and listing("link") == "note.txt"
    assert read("link/note.txt") == read(str(workspace / "a/../a/b/note.txt")) == "blåbær\r\n"
    assert read("~empty") == "(empty file)"
    bound = read.bind({"path": "link/note.txt"})
    assert (read.refusal(bound), read.paths(bound)) == (None, [workspace / "a/b/note.txt"])


@pytest.mark.parametrize(
    "path",
    [
        "..",
        "../work-other/private",
        "{outside}/private",
        "~/private",
        "file",
        "folder/private",
        "folder/new",
        "dangling",
    ],
)
def test_no_path_leads_out(workspace, outside, path, monkeypatch):
    monkeypatch.setenv("HOME", str(outside))
    (workspace / "file").symlink_to(outside / "private")
    (workspace / "folder").symlink_to(outside)
    (workspace / "dangling").symlink_to(outside / "new")
    for one in file_tools(workspace):
        bound = one.bind({"path": path.format(outside=outside)} | ({"content": "x"} if one.effect == "write" else {}))
        assert "outside the workspace" in one.refusal(bound)
        with pytest.raises(ToolError, match="outside the workspace"):
            one(**bound.values)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"private": "private"}


def test_a_link_that_appears_after_the_check_is_not_followed(workspace, outside, monkeypatch):
    read, listing, write = file_tools(workspace)
    check, link = Workspace.parts, workspace / "late"

    def check_then_link(self, path):
        link.unlink(missing_ok=True)
        parts = check(self, path)
        link.symlink_to(target)
        return parts

    monkeypatch.setattr(Workspace, "parts", check_then_link)
    for target, path in [(outside, "late/private"), (outside / "private", "late")]:  # noqa: B007
        for one, arguments in [(read, [path]), (write, [path, "x"]), (listing, ["late"])]:
            with pytest.raises(ToolError):
                one(*arguments)
    assert (outside / "private").read_text() == "private"


def test_a_write_keeps_the_mode_and_spares_a_hard_link(workspace, outside):
    (outside / "private").chmod(0o640)
    (workspace / "twin").hardlink_to(outside / "private")
    file_tools(workspace)[2]("twin", "new")
    assert ((outside / "private").read_text(), (workspace / "twin").read_text()) == ("private", "new")
    assert (workspace / "twin").stat().st_mode & 0o777 == 0o640


def test_a_failed_write_leaves_the_old_file(workspace, monkeypatch):
    def fail(_):
        raise OSError("disk full")

    (workspace / "note").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        file_tools(workspace)[2]("note", "new")
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {"note": "old"}


@pytest.mark.parametrize(
    ("index", "arguments", "message"),
    [
        (0, ["missing"], "does not exist"),
        (0, ["."], "is a folder"),
        (0, ["pipe"], "not a regular file"),
        (0, ["image"], "not UTF-8 text"),
        (0, ["loop"], "not a regular file"),
        (0, ["a\0"], "not a valid path"),
        (0, ["x" * 300], "too long"),
        (1, ["image"], "needs a folder"),
        (2, ["pipe", "x"], "not a regular file"),
        (2, ["", "x"], "is a folder"),
        (2, ["new/", "x"], "names a folder"),
        (2, ["image/a", "x"], "needs a folder"),
        (2, ["image", "x"], "read-only"),
        (2, ["big", "x" * (MOST_BYTES_WRITTEN + 1)], "the most is"),
    ],
)
def test_a_wrong_request_says_why(workspace, index, arguments, message):
    os.mkfifo(workspace / "pipe")
    (workspace / "image").write_bytes(b"\x89PNG\0")
    (workspace / "image").chmod(0o444)
    (workspace / "loop").symlink_to("loop")
    with pytest.raises(ToolError, match=message):
        file_tools(workspace)[index](*arguments)


def test_what_is_too_long_is_visibly_cut(workspace):
    read, listing, write = file_tools(workspace)
    write("long", "€" * MOST_BYTES_READ)
    assert read("long").endswith(f"€\n[cut: the first {MOST_BYTES_READ} of {3 * MOST_BYTES_READ} bytes]")
    for number in range(MOST_NAMES + 1):
        (workspace / str(number)).touch()
    assert listing().splitlines()[MOST_NAMES:] == ["[cut: 2 more]"]


@pytest.mark.parametrize(
    ("argv", "operation"),
    [
        (["echo", "a b"], "run_command(echo 'a b')"),
        (["printf", "x"], "run_command(printf *)"),
        (["printf", "%s", "x"], "run_command(printf %s *)"),
        (["echo", "a", "b"], None),
        (["echo", "a b", "c"], None),
        (["echo"], None),
        (["./printf", "x"], None),
        (["printf x"], None),
        ([], None),
    ],
)
def test_only_allowed_commands_run(workspace, argv, operation):
    run = command_tool(["echo 'a b'", ["printf", "*"], "printf %s *"], workspace=workspace)
    bound = run.bind({"argv": argv})
    assert "Allowed: nothing" in command_tool([], workspace=workspace).refusal(bound)
    if operation:
        assert (run.refusal(bound), run.operation(bound), run(argv).strip()) == (None, operation, argv[-1])
    else:
        assert "not allowed" in run.refusal(bound)
        with pytest.raises(ToolError, match="not allowed"):
            run(argv)


@pytest.mark.parametrize("allow", ["ls", [""], ["*"], ["ls * -l"], ["ls '"], [3], [["ls", 3]]])
def test_a_wrong_allowlist_is_refused(workspace, allow):
    with pytest.raises(InvalidInputError, match="allow"):
        command_tool(allow, workspace=workspace)


def test_the_workspace_must_exist(workspace):
    with pytest.raises(InvalidInputError, match="not a folder"):
        file_tools(workspace / "missing")


def test_a_command_has_no_shell_no_input_and_no_secrets(workspace, monkeypatch):
    for name in ("COMIND_AUDIT_HMAC_SECRET", "PGPASSWORD", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "hush-hush")
    monkeypatch.setenv("PATH", f".:{os.environ['PATH']}")
    (workspace / "echo").write_text("#!/bin/sh\necho planted")
    (workspace / "echo").chmod(0o755)
    run = command_tool(["echo *", "env", "cat", "pwd"], workspace=workspace)
    assert run(["echo", "$HOME", ";", "*"]) == "$HOME ; *\n"
    assert "PATH=" in run(["env"]) and "hush-hush" not in run(["env"])
    assert (run(["cat"]), run(["pwd"])) == ("(no output)", f"{workspace}\n")
    assert run.paths(run.bind({"argv": ["cat", "-n", "echo"]})) == [workspace / "echo"]


def test_a_failure_carries_the_start_and_the_end_of_the_output(workspace):
    run = command_tool([[sys.executable, "*"], "no-such-program"], workspace=workspace)
    with pytest.raises(ToolError, match=r"status 1\nfirstx+\n\[cut: \d+ bytes\]\nx+\nlast$") as caught:
        run([sys.executable, "-uSc", "print('first' + 'x' * 500_000); raise SystemExit('last')"])
    assert len(str(caught.value)) < MOST_OUTPUT_BYTES + 500
    with pytest.raises(ToolError, match="cannot be started"):
        run(["no-such-program"])


@pytest.mark.parametrize("waits", [True, False])
def test_nothing_that_a_command_started_outlives_it(workspace, waits):
    os.mkfifo(workspace / "pipe")
    argv = ["sh", "-c", "exec 3>pipe; sleep 60 & echo begun" + "; wait" * waits]
    limit = 0.5 if waits else 30
    run = command_tool([argv], workspace=workspace, timeout=limit)
    assert run.timeout > limit
    with os.fdopen(os.open(workspace / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        if waits:
            with pytest.raises(TimeoutError, match=r"killed after 0\.5 seconds"):
                run(argv)
        else:
            assert run(argv) == "begun\n"
        select.select([pipe], [], [], 5)
        # The pipe ends only when its last holder has gone.
        assert pipe.read() == b""


def test_search_memory_runs_only_in_a_turn():
    assert (search_memory.effect, search_memory.returns_data) == ("read", True)
    with pytest.raises(ToolError, match="only in a turn"):
        search_memory("anything")
