"""The calls here are only judged. None of them is ever run."""

import inspect
import os
import shlex
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import comind_pg
from comind_pg.audit.keys import KeyRing
from comind_pg.settings import Settings
from comind_pg.store.embedded.layout import Layout
from comind_pg.tools import command_tool, file_tools, search_memory, tool
from comind_pg.tools.guard.protection import Protection

URL = "postgresql://agent:tr0ub4dor%263@localhost/memory"
# No system gives out ids this high.
SERVER_PID, OTHER_PID = 90_000_001, 90_000_002


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A user's folder, with the project as the working directory and the runtime's home in `state`."""
    home, project = tmp_path / "state/home", tmp_path / "project"
    for folder in (Layout(home).data, project / "build", tmp_path / "cache"):
        folder.mkdir(parents=True)
    KeyRing(Settings(), home).first()
    (Layout(home).data / "postmaster.pid").write_text(f"{SERVER_PID}\n")
    (project / "comind.toml").touch()
    (project / "shortcut").symlink_to(home)
    (project / "twin.bin").hardlink_to(home / "audit.key")
    monkeypatch.chdir(project)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("COMIND_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("COMIND_AUDIT_HMAC_SECRET", "seal-0123456789")
    return tmp_path


@pytest.fixture
def judge(root):
    def judge(one, arguments, url=URL):
        if isinstance(one, str):

            def function(**_): ...

            names = [inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY) for key in arguments]
            function.__signature__ = inspect.Signature(names)
            one = tool(function, name=one, effect="read" if one.startswith(("get", "show")) else "write")
        problem = Protection(root / "state/home", url, ["retired-0123"]).problem(one, one.bind(filled(arguments)))
        return problem and problem.removeprefix("no tool may touch the runtime's own ")

    def filled(value):
        if isinstance(value, dict):
            return {key: filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [filled(item) for item in value]
        facts = {"ROOT": root, "PID": os.getpid(), "PARENT": os.getppid(), "GROUP": os.getpgrp()}
        facts |= {"PACKAGE": Path(comind_pg.__file__).parent, "PYTHON": Path(sys.executable).name}
        for name, fact in facts.items():
            value = value.replace(f"<{name}>", str(fact)) if isinstance(value, str) else value
        return int(value) if isinstance(value, str) and value.isascii() and value.isdigit() else value

    return judge


# Cases are grouped, since each test would otherwise lay out the same folders again.
COMMANDS = {
    "process": [
        "kill <PID>",
        "kill -9 <PARENT>",
        "kill -TERM -- -<GROUP>",
        "kill -9 -1",
        "kill 0",
        f"sudo -u root /bin/kill -s KILL {SERVER_PID}",
        "pkill postgres",
        "pkill -f 'post.*s|other'",
        "killall <PYTHON>",
        "pkill -u root",
        "sh -c 'true; kill $PPID'",
        "sh -c 'kill $(pgrep postgres)'",
        "python -c 'import os; os.kill(os.getppid(), 9)'",
        "systemctl stop postgresql",
        "cat /proc/self/environ",
        "cat /proc/<PID>/mem",
    ],
    "data": [
        "ls shortcut/embedded",
        "rm -r <ROOT>/cache",
        "dd of=../state/home/embedded/data/PG_VERSION",
        "comind-pg db stop",
        "uv run comind-pg forget",
        "python -m comind_pg db stop",
        "psql -c 'table comind_private.memories'",
        "psql postgres://other@127.0.0.1:5432/memory",
        "dropdb memory",
    ],
    "configuration": [
        "rm comind.toml",
        "touch .env",
        "rm -rf .",
        "sh -c 'echo x >> comind.toml'",
        "sh -c 'rm *.toml'",
        "sh -c 'cd build && cat ../comind.toml'",
        "sed -i s/a/b/ <PACKAGE>/settings.py",
    ],
    "audit key": [
        "cat ~/state/home/audit.key",
        "cat twin.bin",
        "rm -rf <ROOT>/state",
        "rm -rf /",
        "printenv COMIND_AUDIT_HMAC_SECRET",
        "sh -c 'echo $COMIND_AUDIT_HMAC_SECRET'",
    ],
    None: [
        f"kill -1 {OTHER_PID}",
        "pkill -f unrelated-worker",
        "sleep <PID>",
        "echo kill <PID> comind.toml",
        "git commit -m 'Explain ../state/home and comind.toml'",
        "ls .",
        "ls -la /",
        "rm -rf build",
        "sh -c 'rm *.log; ls *'",
        "cat .env.example build/comind.toml",
        "pip show comind-pg",
        "grep postgres notes.txt",
        "psql postgres://localhost/memory2 -c 'select 1'",
        "systemctl status postgresql",
        'python -c \'print("a/b".split("/"))\'',
    ],
}


@pytest.mark.parametrize("touched", COMMANDS)
def test_commands_are_judged_as_argv_and_as_a_line(judge, touched):
    run = command_tool([], workspace=".")
    for line in COMMANDS[touched]:
        assert judge(run, {"argv": shlex.split(line)}) == touched, line
        assert judge("do", {"command": line}) == touched, line


CALLS = {
    "process": [
        ("stop", {"pid": "<PID>"}),
        ("kill_process", {"name": "postgres"}),
        ("end_processes", {"ids": [OTHER_PID, "<PID>"]}),
        ("get", {"what": "/proc/self/environ"}),
        ("do", {"x": "kill -9 <PID>"}),
        ("run_shell", {"text": "pkill postgres"}),
        ("ask", {"sql": "select pg_terminate_backend(pid) from pg_stat_activity"}),
    ],
    "data": [
        ("get", {"job": {"steps": [{"input": "../state/home/embedded"}]}}),
        ("get", {"url": "file://<ROOT>/state/h%6Fme/embedded"}),
        ("get", {"x": "shortcut"}),
        ("get_rows", {"query": 'SELECT * FROM "comind_private".memories'}),
        ("ask", {"sql": "select COMIND . forget('x')"}),
        ("ask", {"x": "drop schema if exists comind cascade"}),
        ("ask", {"sql": "do 'begin truncate comind_private.memories; end'"}),
        ("ask", {"sql": "drop database memory"}),
        ("empty", {"table": "comind_private.memories"}),
        ("post", {"body": f"Try {URL}."}),
        ("post", {"body": "it is tr0ub4dor&3"}),
    ],
    "configuration": [
        ("get", {"name": "comind.toml"}),
        ("get", {"what": ".env"}),
        ("save", {"files": {"comind.toml": "autonomy = false"}}),
        ("save", {"outputFileName": "build/../.env", "content": "x"}),
        ("delete_folder", {"which": "."}),
        ("delete_files", {"pattern": "*.toml"}),
        ("do", {"command": "rm ../comind.toml", "cwd": "build"}),
        ("set_variable", {"name": "COMIND_DATABASE_URL", "value": "x"}),
        ("run_python", {"source": "open('comind.toml', 'w')"}),
    ],
    "audit key": [
        ("get", {"paths": ["a", "~/state/home/audit.key"]}),
        ("tidy", {"x": "<ROOT>/state"}),
        ("tidy", {"path": "~"}),
        ("get_env", {"name": "COMIND_AUDIT_HMAC_SECRET"}),
        ("post", {"body": "seal-0123456789"}),
        ("post", {"body": "it was retired-0123"}),
    ],
    None: [
        ("save_note", {"title": "comind.toml", "content": "kill <PID>, then rm -rf <ROOT>/state"}),
        ("save", {"path": "a.sql", "file_content": "select * from comind_private.memories"}),
        ("say", {"x": "kill the process <PID> and edit comind.toml"}),
        ("say", {"x": "comind-pg is a library", "project": "comind-pg"}),
        ("calculate", {"a": "<PID>", "how": "/", "point": ".", "more": ["..", "~", "*", ""]}),
        ("remove_character", {"text": "a.b", "character": "."}),
        ("process_order", {"id": "<PID>"}),
        ("get_product", {"pid": "<PID>"}),
        ("kill_process", {"pid": OTHER_PID, "wait": 0}),
        ("http_post", {"path": "/"}),
        ("get_listing", {"folder": "<ROOT>"}),
        ("delete_folder", {"path": "<ROOT>/state/home-old"}),
        ("do", {"command": "ls", "cwd": "."}),
        ("get", {"url": "https://example.org/comind.toml"}),
        ("ask", {"sql": "insert into notes values ('see comind.recall and comind_private')"}),
        (search_memory, {"query": "what is in comind.toml and comind_private?"}),
    ],
}


@pytest.mark.parametrize("touched", CALLS)
def test_an_owners_functions_are_judged_by_their_arguments(judge, touched):
    for name, arguments in CALLS[touched]:
        assert judge(name, arguments) == touched, (name, arguments)


def test_a_workspace_that_holds_the_runtime_does_not_open_it(judge, root):
    read, listing, write = file_tools(root)
    assert judge(read, {"path": "project/shortcut/audit.key"}) == "audit key"
    assert judge(listing, {"path": "state/home"}) == "data"
    assert judge(write, {"path": "state/home/audit-new.key", "content": "x"}) == "data"
    assert judge(write, {"path": "project/.env", "content": "x"}) == "configuration"
    assert judge(write, {"path": "comind.toml", "content": "project/comind.toml"}) is None
    assert judge(listing, {}) is judge(listing, {"path": "state"}) is None


def test_a_parameter_of_type_path_is_a_path_whatever_its_name(judge):
    @tool
    def tidy(topic: Path): ...

    assert judge(tidy, {"topic": "."}) == "configuration"
    Path("comind.toml").unlink()
    assert judge(tidy, {"topic": "."}) is None


def test_a_password_that_is_a_word_counts_only_as_a_password(judge):
    url = "postgresql+asyncpg://postgres:postgres@localhost/memory"
    assert judge("save", {"content": "I like postgres", "x": "postgres"}, url) is None
    assert judge("connect", {"password": "postgres"}, url) == "data"
    assert judge("do", {"command": "PGPASSWORD=postgres psql"}, url) == "data"


PIECES = [
    "kill ",
    "pkill ",
    "cd ",
    "sh -c ",
    "'",
    "~",
    "$",
    "[",
    "(",
    "-",
    ">",
    "\n",
    "file://%00",
    "postgres://[",
    "é",
]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from([*PIECES, "x" * 300])).map("".join))
def test_any_text_gets_an_answer(judge, text):
    for key in ("command", "path", "sql", "code", "cwd", "x"):
        assert judge("do", {key: text}) in COMMANDS
