"""The embedded server, for real: each test's servers live in temporary homes."""

import json
import os
import pwd
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict
from typer.testing import CliRunner

from comind_pg import EmbeddedServer
from comind_pg.cli.db import app
from comind_pg.errors import DatabaseUnavailableError, InvalidInputError
from comind_pg.settings import default_home
from comind_pg.store.embedded.layout import claim_private_folder

START = "from comind_pg import EmbeddedServer; print(EmbeddedServer().start())"
DB_COMMAND = "from comind_pg.cli.db import app; app()"

root_only = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to act as another user")


def one(url, query):
    with psycopg.connect(url, autocommit=True) as connection:
        return connection.execute(query).fetchone()[0]


def python(code, home, *arguments, **variables):
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments],
        env={**os.environ, "COMIND_HOME": str(home), **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def socket_folder(server):
    return Path(conninfo_to_dict(server.url)["host"])


@pytest.fixture(autouse=True)
def no_other_database(monkeypatch):
    monkeypatch.delenv("COMIND_DATABASE_URL", raising=False)


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    server = EmbeddedServer(tmp_path_factory.mktemp("embedded") / ('Ann\'s "hjem", æø $x 100%: ' * 5))
    try:
        with psycopg.connect(server.start()) as connection:
            connection.execute("CREATE TABLE kept AS SELECT 'Oslo' AS city")
        yield server
    finally:
        server.stop()


@pytest.fixture
def server(shared_server):
    """A running server with one table, under a long home full of odd characters."""
    shared_server.start()
    return shared_server


@pytest.fixture
def fresh():
    """A server that was never started, whose home is short and open to other users."""
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        Path(home).chmod(0o755)
        server = EmbeddedServer(Path(home))
        yield server
        server.stop()


def test_nothing_is_made_before_the_first_start(tmp_path):
    server = EmbeddedServer(tmp_path / "home")
    status = server.status()
    assert (status.running, status.pid, status.version, status.url) == (False, None, None, server.url)
    assert server.stop() is False
    assert not server.home.exists()


def test_home_comes_from_the_argument_then_the_setting_then_the_default(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COMIND_HOME", "set")
    assert EmbeddedServer(Path("given")).home == tmp_path / "given"
    assert EmbeddedServer().home == tmp_path / "set"
    monkeypatch.delenv("COMIND_HOME")
    assert EmbeddedServer().home == default_home().resolve()


def test_server_has_pgvector_and_the_promised_settings(server):
    with psycopg.connect(server.url) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        assert connection.execute("SELECT '[0,3]'::halfvec <-> '[4,0]'").fetchone() == (5,)
        settings = dict(connection.execute("SELECT name, setting FROM pg_settings"))
    promised = {"server_encoding": "UTF8", "TimeZone": "UTC", "jit": "off", "fsync": "on"}
    assert {name: settings[name] for name in promised} == promised
    assert settings["listen_addresses"] == ""


def test_case_and_words_follow_unicode(server):
    assert one(server.url, "SELECT lower('ÆRLIG ПРИВЕТ')") == "ærlig привет"
    words = one(server.url, "SELECT tsvector_to_array(to_tsvector('simple', '“ÉCOLE”—Oslo'))")
    assert sorted(words) == ["oslo", "école"]


def test_url_works_in_sqlalchemy_and_psql(server):
    engine = sqlalchemy.create_engine(sqlalchemy.make_url(server.url).set(drivername="postgresql+psycopg"))
    with engine.connect() as connection:
        assert connection.scalar(sqlalchemy.text("SELECT city FROM kept")) == "Oslo"
    engine.dispose()
    command = [server.program("psql"), server.url, "-XAtc", "SELECT city FROM kept"]
    assert subprocess.check_output(command) == b"Oslo\n"


@pytest.mark.parametrize("name", ["no_such_program", "../bin/psql", ""])
def test_unknown_program_is_refused(server, name):
    with pytest.raises(InvalidInputError, match="no program"):
        server.program(name)


def test_restart_keeps_data_and_url_and_is_announced_once(server, capfd):
    url, pid = server.url, server.status().pid
    with psycopg.connect(url, autocommit=True):
        assert server.stop() is True
    assert server.stop() is False
    assert not server.status().running
    capfd.readouterr()

    assert server.start() == server.start() == url
    assert server.status().pid not in (None, pid)
    assert one(url, "SELECT city FROM kept") == "Oslo"
    stdout, stderr = capfd.readouterr()
    assert stdout == ""
    assert stderr.count("comind-pg db stop") == 1
    assert str(server.home) in stderr


def test_processes_and_threads_race_to_one_server(fresh, tmp_path):
    racers = [
        python(START, fresh.home, TMPDIR=str(folder), XDG_RUNTIME_DIR=str(folder)) for folder in (tmp_path, fresh.home)
    ]
    with ThreadPoolExecutor(3) as threads:
        urls = list(threads.map(lambda _: fresh.start(), range(3)))
    urls += [racer.communicate()[0].strip() for racer in racers]
    assert urls == [fresh.url] * 5
    assert fresh.status().log.read_text().count("starting PostgreSQL") == 1
    assert not fresh.status().log.with_suffix(".previous.log").exists()
    assert socket_folder(fresh).is_relative_to(fresh.home)


def test_server_outlives_its_starter_and_ignores_its_ctrl_c(server, tmp_path):
    server.stop()
    interrupt = "; import os, signal; os.killpg(0, signal.SIGINT)"
    # A job started in the background inherits SIGINT as ignored.
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    starter = python(listen + START + interrupt, server.home, TMPDIR=str(tmp_path))
    stdout, stderr = starter.communicate(timeout=100)  # Returns only if the server kept neither pipe.
    assert "KeyboardInterrupt" in stderr
    assert stdout.strip() == server.url
    assert one(server.url, "SELECT city FROM kept") == "Oslo"


def test_variables_meant_for_another_server_are_harmless(fresh, tmp_path, monkeypatch):
    variables = {
        "PGDATA": str(tmp_path),
        "PGHOST": str(tmp_path),
        "PGHOSTADDR": "not an address",
        "PGPORT": "1",
        "PGUSER": "ann",
        "PGDATABASE": "shop",
        "PGSSLMODE": "verify-full",
        "PGCHANNELBINDING": "require",
        "PGGSSENCMODE": "require",
        "PGCLIENTENCODING": "LATIN1",
        "PGOPTIONS": "-c default_transaction_read_only=on",
        "PGREQUIREAUTH": "scram-sha-256",
        "PGREQUIREPEER": "ann",
        "PGTARGETSESSIONATTRS": "standby",
        "LC_ALL": "xx_XX.KOI8-R",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert one(fresh.start(), "SELECT current_user || ' мир ' || current_database()") == "comind мир comind"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("content", ["", "garbage\n\0", "4194000\n", "{bystander}\n"])
def test_stale_pid_files_are_ignored(server, content):
    server.stop()
    data = server.status().data
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=data.stat().st_uid) as bystander:
        for stale in (data / "postmaster.pid", data.parent / "server.lock"):
            stale.write_text(content.format(bystander=bystander.pid))
        assert not server.status().running
        assert server.stop() is False
        assert one(server.start(), "SELECT city FROM kept") == "Oslo"
    assert bystander.returncode == 0


def test_commits_survive_a_killed_server(server):
    with psycopg.connect(server.url, autocommit=True) as connection:
        connection.execute("CREATE TABLE before_crash AS SELECT 7 AS n")
        os.kill(server.status().pid, signal.SIGKILL)
        assert one(server.start(), "SELECT n FROM before_crash") == 7


def test_deleted_link_is_restored_without_a_restart(server):
    pid = server.status().pid
    socket_folder(server).unlink()
    assert one(server.start(), "SELECT city FROM kept") == "Oslo"
    assert server.status().pid == pid


def test_deleted_socket_folder_is_restored(server):
    shutil.rmtree(socket_folder(server).resolve())
    assert one(server.start(), "SELECT city FROM kept") == "Oslo"


def test_restored_copy_runs_beside_the_original_and_regains_a_dropped_database(server, fresh):
    server.stop()
    shutil.copytree(server.home, fresh.home, dirs_exist_ok=True)
    server.start()
    assert one(fresh.start(), "SELECT city FROM kept") == "Oslo"
    with psycopg.connect(fresh.url, dbname="postgres", autocommit=True) as connection:
        connection.execute("DROP DATABASE comind WITH (FORCE)")
    assert one(fresh.start(), "SELECT to_regclass('kept')") is None
    assert one(server.url, "SELECT city FROM kept") == "Oslo"


def test_starter_killed_during_initdb_does_not_spoil_the_next_start(fresh):
    with python(START, fresh.home) as starter:
        while starter.poll() is None and not list(fresh.home.glob("embedded/*/PG_VERSION")):
            time.sleep(0.005)
        starter.kill()
    assert one(fresh.start(), "SELECT current_database()") == "comind"


def test_failed_start_quotes_the_log(server):
    server.stop()
    configuration = server.status().data / "postgresql.auto.conf"
    original = configuration.read_text()
    configuration.write_text("shared_buffers = 'plenty'\n")
    try:
        with pytest.raises(DatabaseUnavailableError, match=r"(?s)plenty.*COMIND_DATABASE_URL"):
            server.start()
    finally:
        configuration.write_text(original)


@pytest.mark.parametrize(
    ("file", "message"), [("PG_VERSION", "made by PostgreSQL 16"), ("notes", "not a PostgreSQL data folder")]
)
def test_foreign_data_is_refused_and_left_alone(fresh, file, message):
    data = fresh.status().data
    data.mkdir(parents=True)
    (data / file).write_text("16\n")
    with pytest.raises(DatabaseUnavailableError, match=message):
        fresh.start()
    assert list(data.iterdir()) == [data / file]


def test_home_that_is_a_file_is_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DatabaseUnavailableError, match="COMIND_HOME"):
        EmbeddedServer(tmp_path / "file").start()


def test_unsupported_system_points_to_a_url(tmp_path, monkeypatch):
    server = EmbeddedServer(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        with pytest.raises(DatabaseUnavailableError, match=r"(?s)win32.*COMIND_DATABASE_URL"):
            server.start()


def test_failed_install_names_the_cause_and_leaves_nothing(fresh, tmp_path, monkeypatch, capfd):
    (tmp_path / "noarch").mkdir()
    (tmp_path / "noarch" / "repodata.json").write_text(json.dumps({"packages": {}}))
    cache = fresh.home / "cache"
    (cache / ".installing-abandoned").mkdir(parents=True)
    cache.chmod(0o755)
    monkeypatch.setenv("COMIND_CACHE", str(cache))
    monkeypatch.setenv("COMIND_CONDA_CHANNEL", tmp_path.as_uri())
    with pytest.raises(DatabaseUnavailableError, match=r"(?s)could not be installed.*pgvector"):
        fresh.start()
    assert {path.name for path in cache.iterdir()} <= {"install.lock"}
    stdout, stderr = capfd.readouterr()
    assert stdout == ""
    assert "Installing PostgreSQL" in stderr


def test_planted_link_is_not_taken_for_a_private_folder(tmp_path):
    (tmp_path / "planted").symlink_to(tmp_path)
    with pytest.raises(DatabaseUnavailableError, match="is a link or belongs to another user"):
        claim_private_folder(tmp_path / "planted")


def test_socket_is_behind_folders_closed_to_others(server):
    for folder in (socket_folder(server).parent, server.status().data.parent):
        assert (folder.stat().st_uid, stat.S_IMODE(folder.stat().st_mode)) == (os.geteuid(), 0o700)


@root_only
def test_folder_of_another_user_is_refused(fresh):
    planted = fresh.status().data.parent
    planted.mkdir()
    shutil.chown(planted, "nobody")
    with pytest.raises(DatabaseUnavailableError, match="belongs to another user"):
        fresh.start()
    planted.rmdir()


@root_only
def test_server_user_can_neither_connect_nor_write_in_an_open_home(fresh):
    fresh.start()
    assert fresh.status().data.stat().st_uid == pwd.getpwnam("nobody").pw_uid
    assert stat.S_IMODE(fresh.home.stat().st_mode) == 0o755
    for command in ([fresh.program("psql"), fresh.url, "-c", "SELECT 1"], ["touch", fresh.home / "key"]):
        attempt = subprocess.run(command, user="nobody", cwd="/", env={}, capture_output=True, text=True)
        assert "Permission denied" in attempt.stderr


@root_only
def test_cache_closed_to_the_server_user_is_a_clear_error(fresh, monkeypatch):
    closed = fresh.home / "closed"
    closed.mkdir(mode=0o700)
    monkeypatch.setenv("COMIND_CACHE", str(closed / "cache"))
    with pytest.raises(DatabaseUnavailableError, match="Unset COMIND_CACHE"):
        fresh.start()
    assert stat.S_IMODE(closed.stat().st_mode) == 0o700


def db(home, *arguments, **variables):
    result = CliRunner().invoke(app, arguments, env={"COMIND_HOME": str(home), **variables})
    assert result.exit_code == 0, result.exception
    return result


def test_status_and_stop_commands_make_nothing(tmp_path):
    assert "not created yet" in db(tmp_path, "status").stdout
    assert "already stopped" in db(tmp_path, "stop").stdout
    assert list(tmp_path.iterdir()) == []


def test_status_and_stop_commands_follow_the_server(server):
    assert f"running: PostgreSQL 18, pid {server.status().pid}" in db(server.home, "status").stdout
    assert "Stopped" in db(server.home, "stop").stdout
    assert db(server.home, "status").stdout.startswith("stopped\n")


def test_commands_warn_when_another_database_is_in_use(tmp_path):
    assert db(tmp_path, "status").stderr == ""
    warned = db(tmp_path, "status", COMIND_DATABASE_URL=f"postgresql:///other?host={tmp_path}")
    assert "not the one in use" in warned.stderr


def test_url_command_prints_only_the_url_of_a_migrated_database(server):
    server.stop()
    assert db(server.home, "url").stdout == f"{server.url}\n"
    assert one(server.url, "SELECT to_regnamespace('comind') IS NOT NULL")


def test_psql_command_passes_on_arguments_and_exit_status(server):
    psql = python(DB_COMMAND, server.home, "psql", "-XAt", "-c", "SELECT city FROM kept", "--command=oops")
    stdout, stderr = psql.communicate()
    assert (stdout, psql.returncode) == ("Oslo\n", 1)
    assert "syntax error" in stderr
