"""Jobs that keep failing: degraded mode, its repairs, and the way out."""

import json
import os
import signal

import pytest

from comind_pg import Comind, ModelError, ModelUnavailableError
from comind_pg.testing import ScriptedLLM
from tests.support.helpers import WatchedEmbedder, contents, events, eventually, in_child, notes


def cycles(db, clock, count):
    for _ in range(count):
        db.run_jobs()
        clock.advance(minutes=61)


@pytest.fixture
def outage(client, clock):
    """A tenant whose model has been down for three cycles."""

    class Outage:
        is_over = False

        def __init__(self):
            self.told = []
            self.llm = ScriptedLLM(critique=lambda _: "{}" if self.is_over else ModelUnavailableError("scripted"))
            self.db = client(llm=self.llm, on_degraded=self.told.append)
            self.mind = self.db.tenant("acme")

    outage = Outage()
    outage.mind.remember_many(notes(50))
    cycles(outage.db, clock, 2)
    assert not outage.mind.status().is_degraded
    outage.db.run_jobs()
    return outage


def test_three_fruitless_cycles_degrade_a_tenant_and_tell_the_host_once(outage, client, clock, caplog):
    assert client().tenant("acme").status().is_degraded
    assert "degraded mode" in "".join(record.message for record in caplog.get_records("setup"))
    cycles(outage.db, clock, 6)
    [item] = outage.mind.status().remediations
    assert [(told.id, told.tenant, told.error) for told in outage.told] == [(item.id, "acme", "ModelUnavailableError")]
    assert (item.job, item.status, len(item.repairs)) == ("distil", "needs_owner", 3)


def test_degraded_mode_suspends_changes_and_spend_but_not_the_owner_or_other_tenants(outage):
    outage.mind.remember_many([*notes(50), {"content": "the heron came back"}])
    asked = len(outage.llm.calls)
    assert outage.db.run_jobs().done.keys() == {"seal"}
    status = outage.mind.status()
    assert (status.unsealed, status.unconsolidated, len(outage.llm.calls)) == (0, 51, asked)
    assert contents(outage.mind.recall("heron"))[0] == "the heron came back"
    outage.db.tenant("other").remember_many(notes(50))
    assert outage.db.run_jobs().done["consolidate"] == 1


def test_a_timed_probe_finds_that_the_outage_is_over(outage, clock, admin):
    outage.is_over = True
    assert "distil" not in outage.db.run_jobs().done
    clock.advance(minutes=1)
    outage.db.run_jobs()
    status = outage.mind.status()
    assert (status.is_degraded, status.to_distil, status.remediations[0].status) == (False, 0, "repaired")
    assert len(events(admin, "degrade")) == len(events(admin, "recover")) == 1


def test_the_commands_show_it_and_the_owner_resumes(outage, cli):
    shown = cli("status", "--tenant", "acme").stdout
    assert "remediation of distil: open (ModelUnavailableError)" in shown and "comind-pg resume" in shown
    assert "Nothing was degraded or set aside in tenant 'typo'" in cli("resume", "--tenant", "typo").stdout
    assert cli("resume", "--tenant", "acme").stdout == "Resumed.\n"
    status = json.loads(cli("status", "--tenant", "acme", "--json").stdout)
    assert (status["is_degraded"], status["remediations"][0]["status"]) == (False, "resumed")
    outage.is_over = True
    assert outage.db.run_jobs().done["distil"] == 3


def test_idle_cycles_and_failures_with_progress_between_count_for_nothing(client, clock):
    embedder = WatchedEmbedder()
    db = client(embedder=embedder)
    mind = db.tenant("acme")
    for number in range(3):
        embedder.is_down = True
        mind.remember(f"number {number}")
        cycles(db, clock, 2)
        embedder.is_down = False
        cycles(db, clock, 4)
    assert (mind.status().remediations, mind.status().unembedded) == ([], 0)


def test_an_episode_that_always_fails_is_set_aside_for_the_owner(client, clock):
    db = client(llm=ScriptedLLM(critique=lambda prompt: "no JSON" if "poison" in prompt else "{}"))
    mind = db.tenant("acme")
    mind.remember_many([{"content": "poison"}, *notes(49)])
    cycles(db, clock, 8)
    status = mind.status()
    assert (status.is_degraded, status.to_distil, status.set_aside) == (False, 0, 1)
    assert [(item.status, item.repairs) for item in status.remediations] == [("needs_owner", ["retry", "set_aside"])]
    mind.resume()
    assert (mind.status().to_distil, mind.status().set_aside) == (1, 0)


def test_a_job_that_kills_its_worker_every_time_ends_as_a_visible_failure(client, url):
    """Case 26."""
    db = client()
    mind = db.tenant("acme")
    mind.remember_many(notes(50))

    def worker():
        llm = ScriptedLLM(critique=lambda _: os.kill(os.getpid(), signal.SIGKILL))
        Comind(url, embedder="none", llm=llm, job_lease_seconds=0.3).run_jobs()

    for _ in range(3):
        (process := in_child(worker)).join()
        assert process.exitcode == -signal.SIGKILL
        eventually(lambda: not any(job.is_running for job in mind.status().jobs))
    db.run_jobs()
    [item] = mind.status().remediations
    assert (mind.status().is_degraded, item.job, item.error) == (True, "distil", "its worker died or hung")


def test_a_refused_key_degrades_but_blames_no_episode(client, clock):
    db = client(llm=ScriptedLLM(critique=ModelError("401")))
    mind = db.tenant("acme")
    mind.remember_many(notes(50))
    cycles(db, clock, 8)
    status = mind.status()
    assert (status.is_degraded, status.to_distil, status.set_aside) == (True, 3, 0)


def test_an_episode_that_a_server_rejects_holds_up_no_other(client, clock):
    db = client(llm=ScriptedLLM(critique=lambda prompt: ModelError("413") if "huge" in prompt else "{}"))
    db.tenant("acme").remember_many([{"content": "huge"}, *notes(49)])
    cycles(db, clock, 2)
    assert db.tenant("acme").status().to_distil == 1
