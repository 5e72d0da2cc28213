"""What people open the inspector for, done in Chromium with `--edit`. Each test has a user of its own."""

import re
import shlex
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx2
import psycopg
import pytest
from playwright.sync_api import expect
from psycopg.conninfo import conninfo_to_dict

from comind_pg import Comind, NotFoundError, doctor
from comind_pg.testing import ScriptedLLM
from tests.support.helpers import contents
from tests.support.inspecting import inspector, opened
from tests.support.office import Office
from tests.support.turn_helpers import call, critique, proposal

TENANT = "o'neil & sons"


@pytest.fixture(scope="module")
def s(shared_url, tmp_path_factory):
    options = {"home": str(tmp_path_factory.mktemp("home")), "embedder": "none", "autonomy": False}
    variables = {"COMIND_DATABASE_URL": shared_url, "COMIND_HOME": options["home"], "COMIND_EMBEDDER": "none"}

    def turn(message, context, answer="Noted.", tools=(), **scripts):
        with Comind(shared_url, llm=ScriptedLLM(answer, **scripts), **options) as db:
            return db.tenant(TENANT).run_agent(message, context=context, speaker="Ann", tools=tools)

    with Comind(shared_url, **options) as db, inspector("--tenant", TENANT, "--edit", **variables) as address:
        yield SimpleNamespace(db=db, url=shared_url, address=address, turn=turn, options=options, variables=variables)


@pytest.fixture
def mind(s):
    return s.db.tenant(TENANT)


@pytest.fixture
def page(s, chromium):
    with opened(chromium, s.address) as page:
        yield page


def test_a_word_search_finds_every_memory_in_pages_and_keeps_the_context(mind, page):
    context = "customers/" + "a-very-long-name/" * 4 + "one"
    stored = mind.remember_many({"content": f"Invoice {n} was paid", "context": context} for n in range(28))
    mind.remember_many(
        [{"content": "An invoice", "context": context[:-3] + "two"}, {"content": "Tea", "context": context}]
    )
    mind.set_tier(stored[0].id, "cold")
    for n, day in enumerate(("2024-01-01", "2024-02-01")):
        mind.conclude("FACT", f"Invoices go to office {n}", sources=stored[1].id, key="office", at=day)

    page.get_by_label("Context").fill(context)
    page.get_by_label("Words").fill("invoice")
    page.get_by_label("Words").press("Enter")
    expect(page.locator("#found")).to_contain_text("30 found")
    expect(page.locator("td.path").first).to_have_text(context)
    found = page.locator("td.wide").all_inner_texts()
    page.get_by_role("link", name="Older").click()
    expect(page.get_by_role("link", name="Newest")).to_be_visible()
    expect(page.get_by_label("Context")).to_have_value(context)
    found += page.locator("td.wide").all_inner_texts()
    assert len(set(found)) == 30 and "cold" in "".join(found) and "superseded" in "".join(found)


def test_turns_are_filtered(mind, page):
    for thread, message in (("t1", "Where is my parcel?"), ("t2", "Is the parcel heavy?"), ("t1", "Thanks")):
        mind.record_turn(message, "I see.", context="filtered/ann", thread=thread)
    page.goto("/turns?context=filtered")
    for label, value, count in [("Words", "parcels", 2), ("Thread", "t1", 1), ("To", "2020-01-01", 0)]:
        page.get_by_label(label, exact=True).fill(value)
        page.get_by_role("button", name="Search").click()
        expect(page.locator("tbody tr")).to_have_count(count)
    page.goto("/turns?context=filtered&status=failed")
    expect(page.locator("main")).to_contain_text("No turn passes")


def test_what_is_cut_has_a_way_to_the_rest(mind, page):
    said = mind.remember("A long ledger. " * 2000 + "THE END", context="long")
    for n in range(30):
        fact = mind.conclude("FACT", f"The balance is {n}", sources=said.id, key="balance", at=f"2024-01-{n + 1:02}")
    page.goto(f"/memories/{fact.id}")
    page.get_by_role("link", name="Show all 30").click()
    expect(page.locator(".timeline li")).to_have_count(30)
    page.goto(f"/memories/{said.id}")
    expect(page.locator(".lead")).not_to_contain_text("THE END")
    page.locator(".lead").get_by_role("link", name="Show everything").click()
    expect(page.locator(".lead")).to_contain_text("THE END")
    expect(page.locator(".node")).to_have_count(31)


def test_health_shows_what_the_doctor_finds_and_no_other_tenant(s, mind, page):
    mind.remember("Something to consolidate", context="health")
    s.db.run_jobs()
    mind.remember("And more", context="health")
    s.db.tenant("globex").remember("Another tenant's work")
    with psycopg.connect(s.url) as admin:
        admin.execute("UPDATE comind_private.schedule SET due_at = now() - interval '3 hours'")
        admin.execute("UPDATE comind_private.jobs SET stalls = 2, last_error = 'KeyError' WHERE job = 'seal'")
    page.goto("/health")
    expect(page.locator("#doctor h2")).to_contain_text("warning")
    findings = doctor(s.url, tenants=TENANT, **s.options).findings
    problems = [finding.message for finding in findings if finding.tenant and finding.level != "ok"]
    assert "overdue" in "".join(problems) and "failed 2 times in a row" in "".join(problems)
    for message in problems:
        expect(page.locator("#doctor")).to_contain_text(message)
    assert "globex" not in page.content()


def test_an_outage_is_named_and_ends_with_the_servers_return(s, page):
    page.goto("/health")
    with psycopg.connect(s.url, dbname="postgres", autocommit=True) as admin:
        allow = f"ALTER DATABASE {conninfo_to_dict(s.url)['dbname']} ALLOW_CONNECTIONS"
        admin.execute(f"{allow} false")
        try:
            expect(page.locator("#outdated")).to_contain_text("not currently accepting connections")
            page.reload()
            expect(page.locator("#cause")).to_contain_text("not currently accepting connections")
        finally:
            admin.execute(f"{allow} true")
    assert page.request.get("/health").ok
    expect(page.locator("#doctor")).to_be_visible()


def test_a_turn_shows_what_the_model_saw_and_drops_what_is_erased(s, mind, page):
    fee = mind.remember("The fee is 40 euros", context="fees")
    code = mind.remember("The fee office has the code ZX91", context="fees")
    trace = s.turn("What is the fee?", "fees").trace
    mind.update(fee.id, "The fee is 90 euros")
    page.goto(f"/turns/{trace.id}")
    expect(page.locator(".hit", has_text="40 euros")).to_contain_text("since edited")
    assert "90 euros" not in page.content()

    (prompt := page.locator("details.item", has_text="answer").first).locator("summary").click()
    other = page.context.new_page()
    other.goto(f"/memories/{code.id}")
    mind.forget(code.id)
    for each in (page, other):
        expect(each.locator("html")).not_to_contain_text("ZX91")
    expect(prompt).to_have_attribute("open", "")


def test_a_user_has_a_page(s, mind, page):
    for city, day in (("Oslo", "2024-01-10"), ("Bergen", "2024-06-01")):
        said = mind.remember(f"I moved to {city}", speaker="Ann", role="user", at=day, context="people/ann")
        mind.conclude("FACT", f"Ann lives in {city}", sources=said.id, key="home")
    mind.conclude("FACT", "Ann likes rain", sources=said.id, doubt="she did not say so")
    mind.conclude("FACT", "Bob lives in Rome", context="people/bob")
    turn = s.turn("I keep bees", "people/ann", critique=critique(proposal("Zebulon keeps bees", "I keep bees")))

    page.get_by_role("link", name="Users").click()
    page.get_by_label("Part of the path").fill("PEOPLE/")
    page.get_by_role("button", name="Search").click()
    page.get_by_role("link", name="people/ann").click()
    expect(page.locator("#brief .text")).to_have_text(mind.brief(context="people/ann").text)
    expect(page.locator("#facts .claim")).to_have_count(2)
    home = page.locator("#facts .item", has_text="key home")
    expect(home.locator("a")).to_have_text(["Ann lives in Bergen", "Ann: I moved to Bergen", "Ann lives in Oslo"])
    expect(page.locator("#rejections .item")).to_contain_text([turn.trace.rejected[0].rejected, "she did not say so"])
    assert "Rome" not in page.content()
    page.locator("#entities").get_by_role("link", name="Oslo").click()
    expect(page.locator("#found")).to_contain_text("2 found")


def test_a_fact_is_corrected_unless_it_has_changed_meanwhile(mind, page):
    fact = mind.conclude("FACT", "The rent is 900", context="rent")
    page.goto(f"/memories/{fact.id}")
    page.get_by_role("link", name="Correct").click()
    page.get_by_label("Text").fill("The rent is 950 €\n+ bills & tax")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".notice")).to_contain_text("corrected")
    assert contents(mind.history(fact.id)) == ["The rent is 900", "The rent is 950 €\n+ bills & tax"]

    page.get_by_role("link", name="Correct").click()
    page.get_by_label("Text").fill("The rent is 1")
    mind.update(fact.id, "The rent is 990")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#cause")).to_contain_text("edited since")
    assert mind.get(fact.id).content == "The rent is 990"


def test_saving_a_correction_keeps_the_characters_that_a_page_spells_out(mind, page):
    note = mind.remember("Call \u2066Dana\u2069 </textarea> today", context="isolates")
    page.goto(f"/memories/{note.id}/correct")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".notice")).to_contain_text("corrected")
    assert mind.get(note.id).content == note.content


def test_an_erasure_takes_just_what_its_preview_showed(mind, page):
    said = mind.remember("My locker is QJ47. I like tea.", context="lockers/ann")
    fact = mind.conclude("FACT", "The locker is QJ47", sources=[{"id": said.id, "quote": "My locker is QJ47"}])
    page.goto(f"/memories/{fact.id}")
    page.get_by_role("link", name="Erase").click()
    expect(page.locator("#staying")).to_contain_text(said.content)
    page.get_by_role("link", name="Also erase the words").click()
    expect(page.locator("#redacted")).to_contain_text(said.content)

    late = mind.conclude("INSIGHT", "The locker is on the fourth floor", sources=fact.id)
    expect(page.locator("#going")).to_contain_text(late.content)
    page.get_by_role("button", name="Erase 1 memory").click()
    expect(page.locator(".notice")).to_contain_text("Nothing was erased")
    page.get_by_role("button", name="Erase 2 memories").click()
    expect(page.locator(".notice")).to_contain_text("complete")
    receipt_id = page.locator(".notice code").inner_text()
    mind.seal_audit()
    assert receipt_id in [entry.subject for entry in mind.audit_log(limit=1000) if entry.action == "forget"]
    [left] = mind.list_memories(context="lockers/ann")
    assert "tea" in left.content and "QJ47" not in left.content

    kept = mind.remember("Bob likes tea", context="lockers/bob")
    page.goto("/user?context=lockers/ann")
    page.get_by_role("link", name="Erase this user").click()
    page.get_by_role("button", name="Erase 1 memory").click()
    expect(page.locator(".notice")).to_contain_text("complete")
    assert mind.get(kept.id)
    with pytest.raises(NotFoundError):
        mind.get(said.id)


def test_a_supersession_and_a_merge_are_undone(s, mind, page):
    old = mind.conclude("FACT", "Cleo lives in Oslo", key="home", context="undo", at="2024-01-01")
    mind.conclude("FACT", "Cleo lives in Rome", key="home", context="undo", at="2024-02-01")
    repeats = [mind.conclude("FACT", text, context="undo") for text in ("Cleo is a vegan", "Cleo is vegan")]
    with Comind(s.url, clock=lambda: datetime.now(UTC) + timedelta(days=1), **s.options) as tomorrow:
        tomorrow.run_jobs()
    [merged] = (each for each in repeats if mind.get(each.id).status == "retracted")
    for memory, button in ((old, "Undo the supersession"), (merged, "Undo the merge")):
        page.goto(f"/memories/{memory.id}")
        page.get_by_role("button", name=button).click()
        expect(page.locator(".notice")).to_contain_text("in force again")
        assert mind.get(memory.id).status == "active"


def test_a_waiting_call_is_found_on_health_and_decided(s, mind, page):
    turns = [s.turn(f"Delete order {n}", "orders", call("delete_order", number=n), Office().tools) for n in (1, 2)]
    for button in ("Approve", "Reject"):
        page.goto("/health")
        page.locator("#approvals .item a").first.click()
        page.get_by_label("Reason").fill("not today")
        page.get_by_role("button", name=button).click()
        expect(page.locator(".notice")).to_contain_text(button.lower())
    approved, rejected = (mind.trace(turn.trace.id).tool_calls[0] for turn in turns)
    assert (approved.status, rejected.status) == ("approved", "denied") and "not today" in rejected.problem


def test_without_edit_a_page_prints_a_command_that_works(s, mind, chromium, cli, monkeypatch):
    turn = s.turn("Delete order 3", "orders", call("delete_order", number=3), Office().tools)
    with inspector("--tenant", TENANT, **s.variables) as address, opened(chromium, address) as page:
        page.goto(f"/turns/{turn.trace.id}")
        assert page.locator("form[method=post]").count() == 0
        _, *arguments = shlex.split(page.locator("pre", has_text="approvals approve").inner_text())
    monkeypatch.setenv("COMIND_DATABASE_URL", s.url)
    assert cli(*arguments).exit_code == 0 and mind.trace(turn.trace.id).tool_calls[0].status == "approved"


def test_only_its_own_pages_can_change_anything(s, mind):
    fact, root = mind.conclude("FACT", "The door is red", context="doors"), s.address.split("/?")[0]
    with httpx2.Client(base_url=root, trust_env=False) as http:
        http.get(s.address)
        [token] = re.findall('name="form_token" value="(.*?)"', http.get(f"/memories/{fact.id}/correct").text)

        def post(token, **headers):
            form = {"form_token": token, "content": "The door is blue"}
            return http.post(f"/memories/{fact.id}/correct?version=1", data=form, headers=headers).status_code

        refused = [post(token, Origin=origin) for origin in ("http://127.0.0.1:1", "https://evil.example", "null")]
        assert [*refused, post(token), post("", Origin=root), post("é", Origin=root)] == [403] * 6
        assert mind.get(fact.id).version == 1
        assert post(token, Origin=root) == 303 and mind.get(fact.id).content == "The door is blue"
