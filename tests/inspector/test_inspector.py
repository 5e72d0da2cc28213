"""The inspector, over HTTP and in headless Chromium. One process serves one tenant's history to all the tests."""

import re
import socket
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import httpx2
import psycopg
import pytest
from playwright.sync_api import expect

from comind_pg import Comind
from comind_pg.testing import ScriptedLLM
from tests.support.helpers import notes, tables
from tests.support.inspecting import inspector, opened
from tests.support.office import Office
from tests.support.turn_helpers import call

HOSTILE = '"><img src=x onerror="document.title=1"><script>document.title=1<\\/script> \x1b[31m\u202e'


@pytest.fixture(scope="module")
def s(shared_url, tmp_path_factory, local_embedder):
    home, office = tmp_path_factory.mktemp("home"), Office()
    llm = ScriptedLLM([call("weather", city=HOSTILE), call("weather", city="Bergen"), "There is rain in Bergen."])
    with Comind(shared_url, home=home, llm=llm, embedder=local_embedder) as db:
        s = SimpleNamespace(mind=(mind := db.tenant("acme")), url=shared_url, home=str(home))
        mind.remember_many(note | {"at": "2023-01-01"} for note in notes(30))
        for city, day in (("Oslo", "2024-01-10"), ("Bergen", "2024-06-01")):
            s.seen = mind.remember(f"I moved to {city}", speaker="Ann", at=day, context="users/ann")
            s.fact = mind.conclude("FACT", f"Ann lives in {city}", sources=[s.seen.id], key="ann/home")
        s.hostile = mind.remember(HOSTILE, speaker=HOSTILE, title=HOSTILE, context=HOSTILE, metadata={HOSTILE: HOSTILE})
        mind.conclude("FACT", HOSTILE, sources=[{"id": s.hostile.id, "quote": HOSTILE}], key=HOSTILE)
        s.turn = mind.run_agent("What is the weather where Ann lives?", context="users/ann", tools=office.tools).trace
        s.others = db.tenant("globex").remember("Another tenant's secret")
        db.run_jobs()
        mind.remember("An event that waits for its seal", at="2022-01-01")
        with inspector("--tenant", "acme", COMIND_DATABASE_URL=shared_url, COMIND_HOME=s.home) as s.address:
            s.root = s.address.split("/?")[0]
            s.paths = [
                "/",
                "/turns",
                f"/turns/{s.turn.id}",
                f"/memories/{s.hostile.id}",
                "/recall?query=img",
                "/?q=img",
                "/users",
                "/user?" + urlencode({"context": HOSTILE}),
                "/health",
            ]
            yield s


@pytest.fixture
def http(s):
    with httpx2.Client(base_url=s.root, trust_env=False) as client:
        assert client.get(s.address).status_code == 200
        yield client


@pytest.fixture
def page(s, chromium):
    with opened(chromium, s.address) as page:
        yield page


def test_it_needs_its_token_and_its_own_host_name(s):
    address = urlsplit(s.address)
    assert address.hostname == "127.0.0.1"
    with httpx2.Client(trust_env=False) as stranger:
        for path in [*s.paths, "/static/style.css", "/?token=wrong", "/?token=é"]:
            assert stranger.get(s.root + path).status_code == 403
        for host in ("evil.example", f"evil.example:{address.port}", "127.0.0.1:1"):
            assert stranger.get(s.address, headers={"Host": host}).status_code == 403
        assert not stranger.cookies
        assert stranger.get(s.address, headers={"Host": f"localhost:{address.port}"}).status_code == 200
    # All of 127.0.0.0/8 reaches a server that listens everywhere.
    with socket.socket() as probe:
        probe.settimeout(2)
        assert probe.connect_ex(("127.0.0.2", address.port)) != 0


def test_it_changes_nothing_and_names_bad_input(s, http):
    def everything():
        with psycopg.connect(s.url) as admin:
            return [admin.execute(f"SELECT t::text FROM {table} t ORDER BY 1").fetchall() for table in tables(admin)]

    before = everything()
    for path in s.paths:
        assert (http.get(path).status_code, http.post(path).status_code) == (200, 405)
    assert http.post(f"/memories/{s.fact.id}/undo-supersession").status_code == 404
    assert everything() == before
    for path, status, cause in [
        (f"/memories/{s.others.id}", 404, "there is no memory"),
        ("/turns/1", 400, "is not an id"),
        ("/?after=x", 400, "an earlier page"),
        ("/?context=a//b", 400, "write a path"),
        ("/recall?query=x&left_date=soon", 200, "is not a date"),
        ("/turns?since=soon", 400, "is not a date"),
        ("/turns?status=odd", 400, "status must be one of"),
        (f"/erase?id={s.fact.id}", 404, "Not Found"),
        ("/nowhere", 404, "Not Found"),
    ]:
        assert ((reply := http.get(path)).status_code, cause in reply.text) == (status, True)


def test_a_turn_can_be_opened_while_it_runs(s, http, local_embedder):
    pages = []

    def look() -> str:
        """Look at the inspector."""
        pages.append(http.get(f"/turns/{s.mind.traces(limit=1)[0].id}"))
        return "Looked."

    with Comind(s.url, home=s.home, llm=ScriptedLLM([call("look"), "Done."]), embedder=local_embedder) as db:
        db.tenant("acme").run_agent("Have a look", context="users/bo", tools=[look])
    s.mind.forget(context="users/bo")
    assert [(page.status_code, "running" in page.text) for page in pages] == [(200, True)]


def test_stored_text_stays_text(s, page):
    for path in [*s.paths[:-1:], f"/memories/{s.mind.impact(s.hostile.id).reached[0]}"]:
        page.goto(path)
        text = page.locator("main").inner_text()
        assert page.locator("main img, main script").count() == 0 and not re.search("[\x1b\u202e]", text)
        assert path == "/turns" or "<img src=x" in text


def test_the_keyboard_pages_through_memories_and_walks_the_graph(s, page):
    assert "token" not in page.url
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    listed = page.locator("td.wide a").all_inner_texts()
    page.get_by_role("link", name="Older").press("Enter")
    expect(page.get_by_role("link", name="Newest")).to_be_visible()
    listed += page.locator("td.wide a").all_inner_texts()
    assert len(listed) == s.mind.status().memories and listed[-1] == "An event that waits for its seal"

    page.goto(f"/memories/{s.fact.id}")
    expect(page.locator(".timeline li")).to_contain_text(["Ann lives in Bergen", "Ann lives in Oslo"])
    source = page.get_by_role("group", name="provenance").get_by_role("link", name="I moved to Bergen")
    page.locator("#replacements a").focus()
    page.keyboard.press("Tab")
    expect(source).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".lead")).to_have_text("I moved to Bergen")
    page.locator(".node", has_text="Ann lives in Bergen").click()
    expect(page).to_have_url(f"/memories/{s.fact.id}")


def test_a_turn_shows_its_decision_and_a_new_one_appears_by_itself(s, page):
    page.goto(f"/turns/{s.turn.id}")
    expect(page.locator(".bars th")).to_have_text([section.name for section in s.turn.packet.sections])
    best = next(each.memory for each in s.turn.packet.candidates if each.section == "recalled")
    bar = (
        page.locator(".hit", has_text=best.text).first.locator(".signals div", has_text="meaning").locator("rect").last
    )
    assert float(bar.get_attribute("width")[:-1]) == pytest.approx(100 * best.signals["meaning"], abs=0.1)
    expect(page.locator("main")).to_contain_text("rain in Bergen")
    expect(page.locator(".verdict")).to_have_count(len(s.turn.verdicts))

    page.goto("/turns")
    (link := page.get_by_role("link", name="What is the weather")).focus()
    s.mind.record_turn("Is anybody there?", "Yes, I am.")
    expect(page.locator("tbody tr").first).to_contain_text("Is anybody there?")
    expect(link).to_be_focused()


def test_the_playground_compares_profiles_and_dates(s, page):
    page.goto("/recall")
    page.get_by_label("Query").fill("Where does Ann live?")
    left, right = (page.get_by_role("region", name=name) for name in ("left", "right"))
    left.get_by_label("Profile").select_option("words_only")
    page.get_by_label("Query").press("Enter")
    for side, profile in ((left, "words_only"), (right, "vector_only")):
        hits = s.mind.recall("Where does Ann live?", profile=profile, descendants=True)
        expect(side.locator(".hit > b")).to_have_text([f"{hit.score:.2f}" for hit in hits])
    left.get_by_label("As of").fill("2024-03-01")
    right.get_by_label("Profile").select_option("words_only")
    right.get_by_role("button", name="Apply").click()
    expect(left.locator(".said").first).to_have_text("Ann lives in Oslo")
    expect(right).to_contain_text("Ann lives in Bergen")
    expect(left).not_to_contain_text("Bergen")


def test_health_shows_tiers_curves_the_engine_and_a_broken_chain(s, page):
    page.goto("/health")
    expect(page.locator(".bars tr", has_text="warm")).to_contain_text(str(s.mind.stats().tiers["warm"]))
    expect(page.get_by_role("img", name="decision, fact (365 days)")).to_be_visible()
    expect(page.get_by_role("img", name=re.compile(f"^Turns.*: {s.mind.stats().turns}\\."))).to_be_visible()
    expect(page.locator("#jobs")).to_contain_text("seal")
    expect(page.locator("#audit h2")).to_contain_text("verified")
    with psycopg.connect(s.url) as admin:
        admin.execute("UPDATE comind_private.audit_events SET actor = 'somebody' WHERE subject = %s", [s.fact.id])
    page.reload()
    expect(page.locator("#audit h2")).to_contain_text("broken")


def test_an_empty_tenant_says_what_to_do_and_a_taken_port_is_named(s, cli):
    with inspector("--tenant", "nobody", COMIND_DATABASE_URL=s.url) as address, httpx2.Client(trust_env=False) as http:
        for path, advice in {"/": "comind-pg remember", "/turns": "run_agent", "/health": "comind-pg worker"}.items():
            assert advice in http.get(address.replace("/?", f"{path}?")).text
        refused = cli("inspect", "--port", urlsplit(address).port)
    assert refused.exit_code == 1 and "already in use" in refused.stderr
