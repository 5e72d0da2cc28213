"""Tests run on real PostgreSQL: an embedded server of their own, or the one in COMIND_TEST_DATABASE_URL."""

import os
import tempfile
import uuid
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import quote, urlencode

import psycopg
import pytest
from hypothesis import settings
from psycopg.conninfo import conninfo_to_dict
from pytest_postgresql import factories

import comind_pg
from comind_pg import Comind, EmbeddedServer
from comind_pg.cli import main
from comind_pg.providers import LocalEmbedder
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.helpers import Clock
from tests.support.manual import run_examples
from tests.support.office import Office
from tests.support.reuse import ReusedDatabase

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

# A developer's own settings must not reach the tests.
for _name in list(os.environ):
    if _name.startswith("COMIND_") and not _name.startswith(("COMIND_TEST_", "COMIND_CACHE", "COMIND_CONDA")):
        del os.environ[_name]
# So that nothing changes under a test. Those of the engine remove it, and run with the default.
os.environ["COMIND_AUTONOMY"] = "false"


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_model") and not os.environ.get("COMIND_TEST_LLM_URL"):
        pytest.skip("COMIND_TEST_LLM_URL names no model server")


def url_of(host, port, user, dbname, password=None, **_):
    place = {"host": host, "port": port, "user": user, "password": password}
    query = urlencode({name: value for name, value in place.items() if value}, quote_via=quote)
    return f"postgresql:///{dbname}?{query}"


@pytest.fixture(scope="session")
def server_url():
    """A superuser's URL. The embedded server starts when a test first needs it, one for each worker of xdist."""
    if given := os.environ.get("COMIND_TEST_DATABASE_URL"):
        yield given
        return
    # Not pytest's own folder, whose path can be too long for a socket.
    with tempfile.TemporaryDirectory(prefix="comind-test-") as home:
        server = EmbeddedServer(Path(home))
        try:
            # No test here outlives a power cut, and each waits for a checkpoint when its database is dropped.
            with psycopg.connect(server.start(), autocommit=True) as connection:
                for setting in ("fsync", "full_page_writes"):
                    connection.execute(f"ALTER SYSTEM SET {setting} = off")
                connection.execute("SELECT pg_reload_conf()")
            yield server.url
        finally:
            server.stop()


@pytest.fixture(scope="session")
def _server_address(server_url):
    """The server, in the form that the factories of pytest-postgresql build on."""
    place = conninfo_to_dict(server_url)
    return SimpleNamespace(
        host=place.get("host", "127.0.0.1"),
        port=place.get("port", 5432),
        user=place.get("user", "postgres"),
        password=place.get("password"),
        options="",
        maintenance_dbname="postgres",
        template_dbname=None,
    )


migrated_template = factories.postgresql_noproc(
    dbname="comind_test", depends_on="_server_address", load=[lambda **place: comind_pg.migrate(url_of(**place))]
)
empty_template = factories.postgresql_noproc(dbname="comind_empty", depends_on="_server_address")
migrated_database = factories.postgresql("migrated_template")
empty_database = factories.postgresql("empty_template")


def url_for(connection):
    info = connection.info
    return url_of(info.host, info.port, info.user, info.dbname, info.password)


@pytest.fixture(scope="session")
def reused_database(migrated_template):
    server = migrated_template
    place = partial(url_of, server.host, server.port, server.user, password=server.password)
    database = ReusedDatabase(place, server.template_dbname)
    yield database
    database.drop()


@pytest.fixture
def url(request):
    """A migrated database with no rows. It is a new one only for a test that is marked `new_database`."""
    if request.node.get_closest_marker("new_database"):
        yield url_for(request.getfixturevalue("migrated_database"))
        return
    database = request.getfixturevalue("reused_database")
    with pytest.MonkeyPatch.context() as monkeypatch:
        database.lend_connections(monkeypatch)
        yield database.url
    database.reset()


@pytest.fixture(scope="module")
def shared_url(migrated_template):
    """A migrated database for all the tests of one file."""
    server, name = migrated_template, f"shared_{uuid.uuid4().hex[:12]}"
    place = {"host": server.host, "port": server.port, "user": server.user, "password": server.password}
    with psycopg.connect(url_of(dbname="postgres", **place), autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} TEMPLATE {server.template_dbname}")
        yield url_of(dbname=name, **place)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def empty_url(empty_database):
    return url_for(empty_database)


@pytest.fixture
def admin(url):
    """A superuser's connection, which sees every tenant."""
    with closing(psycopg.connect(url, autocommit=True)) as connection:
        yield connection


@pytest.fixture
def new_role():
    """Makes login roles, and gives the URL of each for a database."""

    made = {}

    def make(database_url, options=""):
        name = f"user_{uuid.uuid4().hex[:12]}"
        with psycopg.connect(database_url, autocommit=True) as connection:
            connection.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'secret' {options}")
        made[name] = url_of(**conninfo_to_dict(database_url) | {"dbname": "postgres"})
        return name, url_of(**conninfo_to_dict(database_url) | {"user": name, "password": "secret"})

    yield make
    # Roles belong to the whole server, where a later test's doctor would warn of one that bypasses row security.
    for name, server_url in made.items():
        with psycopg.connect(server_url, autocommit=True) as connection, suppress(psycopg.errors.UndefinedObject):
            connection.execute(f"ALTER ROLE {name} NOBYPASSRLS")


@pytest.fixture(autouse=True)
def _own_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("COMIND_HOME", str(tmp_path_factory.mktemp("home")))


@pytest.fixture
def db(url):
    with Comind(url, embedder=HashEmbedder()) as db:
        yield db


@pytest.fixture
def mind(db):
    return db.tenant("acme")


@pytest.fixture
def words_mind(url):
    """A tenant with no embedder."""
    with Comind(url, embedder="none") as db:
        yield db.tenant("acme")


@pytest.fixture(scope="session")
def local_embedder():
    return LocalEmbedder()


@pytest.fixture
def real_mind(url, local_embedder):
    """A tenant with the real default model."""
    with Comind(url, embedder=local_embedder) as db:
        yield db.tenant("acme")


@pytest.fixture
def agent(url):
    """Makes a tenant's mind with a scripted model, and gives both."""
    clients = []

    def make(answer="Noted.", *, options=None, **scripts):
        llm = ScriptedLLM(answer, **scripts)
        clients.append(Comind(url, **{"embedder": HashEmbedder(), "llm": llm} | (options or {})))
        return clients[-1].tenant("acme"), llm

    yield make
    for client in clients:
        client.close()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def client(url, clock):
    """Makes clients on the test's clock."""
    clients = []

    def make(**options):
        clients.append(Comind(url, **{"embedder": HashEmbedder(), "clock": clock} | options))
        return clients[-1]

    yield make
    for made in clients:
        made.close()


@pytest.fixture
def office():
    return Office()


@pytest.fixture
def run_page(server_url, url, empty_url, admin, monkeypatch, tmp_path):
    """Runs examples of the manual, with the variables that they expect."""
    monkeypatch.setenv("COMIND_DATABASE_URL", url)
    monkeypatch.setenv("EMPTY_DATABASE_URL", empty_url)
    # Building a client for a hosted model wants a key. No example calls one.
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.chdir(tmp_path)
    return partial(run_examples, server_url=server_url, admin=admin)


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def cli(url, monkeypatch, capsys):
    """Runs the command on the test's database, with the real default model."""
    monkeypatch.setenv("COMIND_DATABASE_URL", url)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main([str(argument) for argument in arguments])
        return CommandResult(exit.value.code, *capsys.readouterr())

    return run
