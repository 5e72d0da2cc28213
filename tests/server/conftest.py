"""The tests of a file share one server, and each has a tenant of its own."""

import uuid
from contextlib import ExitStack

import psycopg
import pytest

from comind_pg import Comind, ModelUnavailableError
from comind_pg.testing import HashEmbedder, ScriptedLLM
from tests.support.confinement import DELETE, OFFICE
from tests.support.serving import Api, served
from tests.support.turn_helpers import call


def scripted_answer(prompt):
    last = prompt.rsplit("\n\n", 1)[-1]
    if "Break down" in last:
        return ModelUnavailableError("the scripted model is down")
    if DELETE in last:
        return call("delete_order", number=7)
    return "Order 7 is deleted." if "succeeded" in last else "The parcel is on its way."


@pytest.fixture(scope="module", autouse=True)
def _one_audit_key():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("COMIND_AUDIT_HMAC_SECRET", "one key for every client of this database")
        yield


@pytest.fixture(scope="module")
def address(shared_url):
    with served(shared_url, llm=ScriptedLLM(scripted_answer), tools=OFFICE.tools, rate_limit=100_000) as address:
        yield address


@pytest.fixture(scope="module")
def db(shared_url):
    with Comind(shared_url, embedder=HashEmbedder(), llm=ScriptedLLM(scripted_answer)) as db:
        yield db


@pytest.fixture
def admin(shared_url):
    with psycopg.connect(shared_url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def mind(db):
    return db.tenant(f"acme {uuid.uuid4().hex} é")


@pytest.fixture
def with_key(address, mind):
    """Makes a key of the test's tenant, and gives a client that has it."""
    with ExitStack() as stack:
        yield lambda **rights: stack.enter_context(Api(address, mind.create_key(**rights)))


@pytest.fixture
def api(with_key):
    return with_key()
