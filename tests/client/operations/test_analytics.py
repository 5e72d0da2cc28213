"""The views, the cookbook and the headline figures, read by an analyst from one shared history."""

import json
import uuid
from collections import Counter
from statistics import median

import psycopg
import pytest
from psycopg.rows import namedtuple_row
from psycopg.types.string import TextLoader

from comind_pg import Comind, InvalidInputError
from comind_pg.testing import HashEmbedder
from scripts.cookbook import queries
from tests.support import story


@pytest.fixture(scope="module")
def s(shared_url, tmp_path_factory):
    """The story, told in two tenants. `read` is an analyst of the first."""
    name = f"analyst_{uuid.uuid4().hex[:12]}"
    options = {"embedder": HashEmbedder(), "models": story.models(), "home": tmp_path_factory.mktemp("home")}
    with psycopg.connect(shared_url, autocommit=True) as admin, Comind(shared_url, autonomy=False, **options) as db:
        admin.execute(f"CREATE ROLE {name} LOGIN PASSWORD 'secret'")
        with psycopg.connect(db.url, user=name, password="secret", autocommit=True, row_factory=namedtuple_row) as own:
            told, _ = (story.tell(db.tenant(tenant)) for tenant in ("acme", "rival"))
            db.grant_analyst(name, "acme")
            own.adapters.register_loader("uuid", TextLoader)
            told.db, told.user, told.read = db, admin.info.user, lambda *query: own.execute(*query).fetchall()
            yield told
        db.revoke_analyst(name)
        admin.execute(f"DROP ROLE {name}")


def shaped(s, rows):
    assert (rows[0].is_cited, rows[0].type, rows[0].content) == (True, "FACT", "Ann lives in Oslo")
    assert [(row.is_cited, row.content) for row in rows[1:]] == [(False, s.idle.content)]


def left_out(s, rows):
    assert [(row.content, row.dropped, row.signal_words) for row in rows] == [
        (s.far.content, "far less relevant than the best", 0)
    ]


def corrected(s, rows):
    assert [(row.turn_id, row.response, row.fact, row.status) for row in rows] == [
        (s.old_ferry.id, "The ferry leaves at 9.", "The ferry leaves at 10", "active"),
        (s.old_home.id, "Ann lives in Oslo.", "Ann lives in Oslo", "superseded"),
    ]


def unused(s, rows):
    recalled = Counter(c.memory.id for trace in s.traces for c in trace.packet.shown if c.section == "recalled")
    for cited in s.oslo, s.bergen, s.timetable:
        del recalled[cited.id]
    assert {row.memory_id: row.times for row in rows} == recalled
    assert (rows[0].content, rows[0].times) == (s.idle.content, 2)


def sources(s, rows):
    assert [(row.depth, row.content) for row in rows] == list(
        enumerate([s.insight.content, s.bergen.content, s.moved.content])
    )


def checks(s, rows):
    failures = Counter((v.model, v.check) for trace in s.traces for v in trace.verdicts if not v.passed)
    assert {(row.model, row.check_name): row.failures for row in rows} == failures
    assert failures["small", "output"] == 2 and failures["large", "tools"] and not failures["large", "output"]


def escalation(s, rows):
    assert rows == [("small", "large", "failed_verification", 1, 1, s.escalated.spent.tokens)]


def tools(s, rows):
    tries = len(s.failed.tool_calls)
    assert [row[:4] for row in rows] == [("locker", tries, tries, 0), ("weather", 1, 0, 0)]
    assert "no locker" in rows[0].commonest_problem and rows[1].p95_milliseconds > 0


def tokens(s, rows):
    calls = Counter((call.model, call.role) for trace in s.traces for call in trace.model_calls)
    assert {(row.model, row.role): row.calls for row in rows} == calls
    assert sum(row.tokens for row in rows) == sum(trace.spent.tokens for trace in s.traces) > 0
    assert float(sum(row.percent for row in rows)) == pytest.approx(100, abs=0.3)


def rejections(s, rows):
    assert rows == [("rejected", s.escalated.artifacts[0].rejected, 1, story.INVENTED)]


def cost(s, rows):
    # The story may straddle the start of a week.
    assert [sum(row[column] for row in rows) for column in (1, 2, 4)] == [8, 6, s.failed.spent.tokens]
    assert len(rows) > 1 or abs(rows[0].tokens_per_success * 6 - sum(trace.spent.tokens for trace in s.traces)) <= 3


def branches(s, rows):
    [side_run] = s.failed.branches
    assert rows == [("open", 1, 0, s.in_branch.spent.tokens, 0), ("settled", 2, 1, side_run.spent.tokens, 0)]


def goals(s, rows):
    assert [(row.text, row.health, row.open_items) for row in rows] == [
        ("Sell the car", "stalled", 1),
        ("Learn Danish", "untouched", 0),
    ]


def erasures(s, rows):
    assert [(row.actor, row.receipt, row.counts["erased"]) for row in rows] == [(s.user, s.receipt.id, 1)]


ANSWERS = [shaped, left_out, corrected, unused, sources, checks, escalation, tools, tokens, rejections, cost]
ANSWERS += [branches, goals, erasures]


@pytest.mark.parametrize(
    ("question", "check"),
    list(zip(queries(turn="", memory=""), ANSWERS, strict=True)),
    ids=[a.__name__ for a in ANSWERS],
)
def test_the_cookbook_gives_the_right_answer(s, question, check):
    check(s, s.read(queries(turn=s.old_home.id, memory=s.insight.id)[question]))


def test_every_view_shows_the_analysts_tenant_and_no_other(s):
    views = s.read("SELECT viewname FROM pg_views WHERE schemaname = 'comind_analytics'")
    s.read("SELECT set_config('comind.tenant', 'rival', false)")
    with psycopg.connect(s.db.url) as superuser:
        for [view] in views:
            assert {row.tenant for row in s.read(f"SELECT * FROM comind_analytics.{view}")} == {"acme"}, view
            assert len(superuser.execute(f"SELECT DISTINCT tenant FROM comind_analytics.{view}").fetchall()) == 2
    assert len(views) >= 14


def test_every_signal_of_a_recall_is_a_column(s):
    [row] = s.read("SELECT * FROM comind_analytics.recalls WHERE memory_id = %s AND is_cited", [s.oslo.id])
    signals = {name.removeprefix("signal_"): value for name, value in row._asdict().items() if "signal_" in name}
    assert [signals] == [c.memory.signals for c in s.old_home.packet.shown if c.memory.id == s.oslo.id]


def test_the_headline_figures_follow_from_the_traces(s):
    stats, spent = s.mind.stats(), sum(trace.spent.tokens for trace in s.traces)
    # Neither the failed turn nor the recorded one is a verified success, and the tokens of both count.
    assert (stats.turns, stats.verified, stats.failed, stats.tokens) == (8, 6, 1, spent)
    assert stats.tokens_per_success == pytest.approx(spent / 6)
    recalled = sum(c.section == "recalled" for trace in s.traces for c in trace.packet.shown)
    assert (stats.recalled, stats.cited, stats.cited_ratio) == (recalled, 4, pytest.approx(4 / recalled))
    seconds = sorted(trace.spent.seconds for trace in s.traces)
    assert stats.p50_milliseconds == pytest.approx(median(seconds) * 1000)
    assert seconds[-2] * 1000 < stats.p95_milliseconds < stats.p99_milliseconds < seconds[-1] * 1000

    first, second = s.old_ferry, s.new_ferry
    transcripts = len(first.message) + len(first.message + first.response + second.message)
    prompts = sum(len(message.content) for trace in (first, second) for message in trace.packet.messages)
    assert stats.context_ratio == pytest.approx(prompts / transcripts)

    [row] = s.read("SELECT * FROM comind_analytics.efficiency")
    assert row._asdict() == stats.model_dump(exclude={"memories", "tiers"}) | {"tenant": "acme"}
    assert (stats.tiers["cold"], stats.tiers["ephemeral"], sum(stats.tiers.values())) == (1, 2, stats.memories)
    [tool] = s.read("SELECT * FROM comind_analytics.latency WHERE kind = 'tool' AND name = 'weather'")
    assert (tool.samples, tool.p99_milliseconds) == (1, pytest.approx(s.in_branch.tool_calls[0].milliseconds))


def test_stats_narrow_to_a_period_or_a_context(s):
    assert [s.mind.stats(context=context).turns for context in ("users", "users/ann/", "user")] == [3, 2, 0]
    assert (s.mind.stats(since=s.failed.started_at).turns, s.mind.stats(context="quiz").memories) == (2, 2)
    with pytest.raises(InvalidInputError, match="not a date"):
        s.mind.stats(since="lately")


def test_the_stats_command(s, cli, monkeypatch):
    monkeypatch.setenv("COMIND_DATABASE_URL", s.db.url)
    assert json.loads(cli("stats", "--tenant", "acme", "--json").stdout) == s.mind.stats().model_dump()
    text = cli("stats", "--tenant", "acme", "--context", "quiz", "--since", "2024-01-01").stdout
    assert "1 (1 verified, 0 failed)" in text and f"tokens per success  {s.escalated.spent.tokens:,}" in text
    assert "'default' has had no turn" in cli("stats").stdout
    empty = s.db.tenant("default").stats()
    assert (empty.memories, empty.tiers, empty.turns, empty.tokens_per_success) == (0, {}, 0, None)


def test_the_transcript_counts_all_that_was_written_to_the_thread(agent, admin):
    mind, _ = agent()
    mind.remember("x" * 100, thread="t")
    mind.record_turn("12345", "123", thread="t")
    mind.remember("x" * 1000, thread="t", at="2020-01-01")
    mind.remember("elsewhere", thread="u")
    mind.run_agent("Hello!", branch=mind.branch(thread="t").id)
    mind.record_turn("12", "123", thread="t")
    sizes = admin.execute("SELECT transcript_characters FROM comind_analytics.turns ORDER BY id").fetchall()
    assert sizes == [(105,), (1114,), (1110,)]


def test_erased_text_shows_in_no_view(agent, admin):
    def views_holding_it():
        views = admin.execute("SELECT viewname FROM pg_views WHERE schemaname = 'comind_analytics'").fetchall()
        search = "SELECT FROM comind_analytics.{} v WHERE v::text LIKE '%{}%'"
        return {view for [view] in views if admin.execute(search.format(view, story.SECRET)).rowcount}

    mind, _ = agent(options={"llm": None, "models": story.models()})
    seen = mind.remember(f"My locker is {story.SECRET}")
    mind.conclude("FACT", "It is a locker", sources=[{"id": seen.id, "quote": story.SECRET}])
    mind.set_tier(seen.id, "hot", reason=story.SECRET)
    mind.run_agent("What is in my locker?", tools=[story.locker])
    assert views_holding_it() == {
        "memories",
        "provenance",
        "audit_events",
        "turns",
        "tool_calls",
        "origins",
        "verdicts",
    }
    before = mind.stats().tokens
    mind.forget(seen.id)
    assert (views_holding_it(), mind.stats().tokens) == (set(), before)
