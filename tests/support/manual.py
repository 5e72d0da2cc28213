"""Runs the examples of a page of the manual, in order."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg

from comind_pg import Comind, EmbeddedServer, check_config

# The cookbook's queries need a history of turns, and an analyst.
RELEASED_PAGES = {
    f"{page.parts[-3]}/{page.stem}": page
    for page in sorted(Path(__file__).parents[1].glob("released/*/manual/*.txt"))
    if page.stem != "cookbook"
}


def _run_shell(script):
    programs = [Path(sys.executable).parent, EmbeddedServer().program("psql").parent, os.environ["PATH"]]
    variables = {"PATH": os.pathsep.join(map(str, programs))}
    subprocess.run(["bash", "-euxo", "pipefail", "-c", script], env=os.environ | variables, check=True)


@contextmanager
def _own_role(server_url, admin, role):
    """A role belongs to the whole server, and two versions of a page may create the same one."""
    with psycopg.connect(server_url, autocommit=True) as lock:
        lock.execute("SELECT pg_advisory_lock(hashtext(%s))", [role])
        try:
            yield
        finally:
            if admin.execute("SELECT FROM pg_roles WHERE rolname = %s", [role]).rowcount:
                admin.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


def run_examples(examples, *, server_url, admin):
    """Files are written in the working directory."""
    names = {}
    with ExitStack() as cleanup:
        cleanup.callback(EmbeddedServer().stop)
        for role in re.findall(r"CREATE ROLE (\w+)", "".join(example.code for example in examples)):
            cleanup.enter_context(_own_role(server_url, admin, role))
        cleanup.callback(lambda: [client.close() for client in names.values() if isinstance(client, Comind)])
        for language, code in examples:
            if language == "python":
                exec(code, names)
            elif language == "sql":
                admin.execute(code)
            elif language == "toml":
                (settings := Path("comind.toml")).write_text(code)
                assert check_config().models
                settings.unlink()
            else:
                assert language == "sh"
                _run_shell(code)
