import math

import psycopg
import pytest

from comind_pg import Comind, InvalidInputError
from tests.support.helpers import contents, day, ids

NOW = day("2024-06-01")


def say(mind, *lines, **fields):
    return mind.remember_many({"content": line, "at": NOW} | fields for line in lines)


def test_meaning_finds_what_shares_no_word(real_mind):
    say(real_mind, "The train leaves at noon", "My puppy chewed the sofa", "Rates rose again")
    best = real_mind.recall("dog")[0]
    assert (best.content, best.signals["words"]) == ("My puppy chewed the sofa", 0)


def test_bm25_is_the_textbook_formula_over_the_tenants_own_statistics(db):
    mind = db.tenant("a")
    say(mind, "apple apple pear", "apple plum fig lime kiwi", "grape")
    say(db.tenant("b"), *["apple tart"] * 20)

    def textbook(occurrences, length, holders):
        idf = math.log(1 + (3 - holders + 0.5) / (holders + 0.5))
        return idf * occurrences * 2.2 / (occurrences + 1.2 * (0.5 + 0.5 * length / 3))

    scores = [hit.signals["bm25"] for hit in mind.recall("apples or pears", profile="words_only")]
    assert scores == pytest.approx([textbook(2, 3, 2) + textbook(1, 3, 1), textbook(1, 5, 2)])


@pytest.mark.parametrize("fixture", ["mind", "words_mind"])
def test_freshness_has_a_30_percent_share_on_every_path(request, fixture):
    mind = request.getfixturevalue(fixture)
    for at in ("2024-06-01", "2023-12-04", "2023-06-07", "1900-01-01"):
        mind.remember("the boiler was serviced", at=at)
    hits = mind.recall("boiler", now=NOW)
    assert [hit.freshness for hit in hits] == pytest.approx([1, 0.5, 0.25, 0])
    assert [hit.freshness_category for hit in hits] == ["fresh", "recent", "aging", "stale"]
    assert [hit.score / hit.relevance for hit in hits] == pytest.approx([1, 0.85, 0.775, 0.7])


def test_a_fresh_irrelevant_memory_does_not_beat_an_old_answer(real_mind):
    real_mind.remember("My blood type is O negative", at="2015-01-01")
    say(real_mind, "I had toast today", "What type of paint did you buy?")
    assert "negative" in real_mind.recall("what is my blood type?", now=NOW)[0].content


def test_importance_breaks_a_tie(mind):
    important = mind.remember("water the fern", importance=1, at=NOW)
    say(mind, "water the fern")
    assert mind.recall("fern")[0].id == important.id


def test_an_answer_is_found_through_the_question_before_it(words_mind):
    say(words_mind, "Good morning", "What is your favourite opera?", "Tosca, easily", "Nice", thread="t")
    say(words_mind, "Unrelated remark", thread="other")
    hits = words_mind.recall("favourite opera")
    [question] = [hit for hit in hits if hit.content.endswith("?")]
    assert hits[0].content == "Tosca, easily"
    assert hits[0].signals["neighbours"] == pytest.approx(words_mind.profile()["previous"] * question.signals["words"])
    assert "Unrelated remark" not in contents(hits)


def test_a_thread_is_ordered_by_event_time_not_arrival(words_mind):
    for minute, line in [(9, "much later"), (2, "the reply"), (1, "opera?"), (5, "later")]:
        words_mind.remember(line, thread="t", at=f"2024-01-01T10:0{minute}")
    lent = {hit.content: hit.signals["neighbours"] for hit in words_mind.recall("opera")}
    assert lent["the reply"] > lent["later"] > 0 and "much later" not in lent


def test_a_match_in_a_thread_on_the_topic_ranks_higher(words_mind):
    [*_, on_topic] = say(words_mind, "sourdough starter", "one", "two", "three", "starter died", thread="a")
    [off_topic] = say(words_mind, "starter died", thread="b")
    ranked = ids(words_mind.recall("sourdough starter"))
    assert ranked.index(on_topic.id) < ranked.index(off_topic.id)


@pytest.mark.parametrize("name", ["Ann", "Will", "Zoë"])
def test_naming_a_speaker_favours_what_they_said(words_mind, name):
    [own] = say(words_mind, "Bob, I adore jazz", speaker=name)
    say(words_mind, f"Well, {name}, I adore jazz", speaker="Bob")
    first, second = words_mind.recall(f"does {name} adore jazz?")
    assert (first.id, first.signals["speaker"], second.signals["speaker"]) == (own.id, 1, 0)


def test_a_named_date_favours_what_was_said_then(words_mind):
    times = ["2022-07-20", "2023-03-03T15:00", "2023-03-22", "2023-10-05", "2024-05-22", "2024-05-31T09:00"]
    for at in [*times, NOW]:
        words_mind.remember("went hiking", at=at)
    for when, expected in {
        "on 3 March 2023": "2023-03-03",
        "on March 3rd, 2023": "2023-03-03",
        "on 2023-03-03": "2023-03-03",
        "on the 20th of March 2023": "2023-03-22",
        "in October 2023": "2023-10-05",
        "in Oct.": "2023-10-05",
        "in 2022": "2022-07-20",
        "yesterday": "2024-05-31",
        "last week": "2024-05-22",
        "on 31 February 2022": "2024-06-01",
        "to hut 2022": "2024-06-01",
        "if I may": "2024-06-01",
    }.items():
        assert str(words_mind.recall(f"hiking {when}", now=NOW)[0].at.date()) == expected, when


def test_a_date_alone_finds_that_day(words_mind):
    words_mind.remember("bought a kettle", at="2023-03-03")
    words_mind.remember("sold the bike", at="2023-08-08")
    assert contents(words_mind.recall("what happened on 3 March 2023?")) == ["bought a kettle"]


def test_a_context_sees_its_ancestors_and_on_request_its_descendants(mind):
    for context in ["", "users", "users/ann", "users/ann/work", "users/anna", "users/ann-x", "users/%"]:
        mind.remember("note", context=context)

    def seen(context, **options):
        return sorted(hit.context for hit in mind.recall("note", context=context, **options))

    assert seen("") == [""]
    assert seen("users/ann") == ["", "users", "users/ann"]
    assert seen("users/ann", descendants=True) == ["", "users", "users/ann", "users/ann/work"]
    assert seen("users/%", descendants=True) == ["", "users", "users/%"]
    assert len(seen("", descendants=True)) == 7


def test_contexts_that_share_a_shelf_stay_apart(mind, admin):
    one, other = admin.execute(
        "SELECT min(path), max(path) FROM generate_series(1, 300000) n, concat('u', n) path"
        " GROUP BY hashtext(path) HAVING count(*) > 1 LIMIT 1"
    ).fetchone()
    mind.remember("a secret", context=one)
    assert mind.recall("secret", context=other) == []


def test_lookalike_tenants_on_one_connection_see_only_their_own(db, url):
    tenants = ["a_b", "a-b", "a_b2", "%", "A_B", "a_b ", "o'; --"]
    with psycopg.connect(url) as connection:
        for tenant in tenants:
            db.tenant(tenant).using(connection).remember(f"note of {tenant}")
        for tenant in tenants:
            assert contents(db.tenant(tenant).using(connection).recall("note")) == [f"note of {tenant}"]


def test_filters_apply_before_the_limit_and_to_neighbours(mind):
    say(mind, *["garden party"] * 150, thread="t", tags=["a"], metadata={"from": {"app": "web"}})
    fields = {"speaker": "Ann", "tags": ["a", "b"], "metadata": {"from": {"app": "sms", "v": 2}}}
    wanted = mind.remember("a long note that mentions the garden once", thread="u", at="2020-01-01", **fields)
    say(mind, "garden party", thread="u")
    for filters in [
        {"tags": ["b", "a"]},
        {"metadata": {"from": {"app": "sms"}}},
        {"speaker": "Ann"},
        {"since": "2020-01-01", "until": NOW},
        {"thread": "u", "until": "2021-01-01"},
    ]:
        assert ids(mind.recall("garden party", **filters)) == [wanted.id], filters
        assert ids(mind.list_memories(**filters).items) == [wanted.id], filters
    assert {hit.thread for hit in mind.recall("garden party", thread="u")} == {"u"}
    assert mind.recall("garden", tags=["absent"]) == []


def test_min_relevance_can_leave_nothing(real_mind):
    say(real_mind, "My puppy chewed the sofa", "The train leaves at noon", "I prefer green tea")
    assert contents(real_mind.recall("when is the train?", min_relevance=0.25)) == ["The train leaves at noon"]
    assert real_mind.recall("quantum chromodynamics", min_relevance=0.25) == []


FINDABLE = {
    "我住在北京": ["北京", "京"],
    "東京タワーに行きました": ["タワー"],
    "저는 서울에 살아요": ["서울"],
    "ฉันอาศัยอยู่ที่กรุงเทพ": ["กรุงเทพ"],
    "Я живу в Москве": ["москве", "МОСКВЕ"],
    "Ταξίδι στην Αθήνα": ["αθηνα"],
    "أسكن في القَاهِرة": ["القاهرة"],
    "मैं दिल्ली में रहता हूँ।": ["दिल्ली"],
    "Flew to Zürich": ["zurich", "ZÜRICH", "Zu\u0308rich", "ｚｕｒｉｃｈ"],
    "Straße in Łódź": ["strasse", "lodz"],
    "I write C++ daily": ["c++"],
    "I write C# daily": ["C#"],
    "I write C daily": ["c"],
    "Ported it to .NET": [".net"],
    "Mended the old fishing net": ["fishing net"],
    "My phone is on AT&T": ["at&t"],
    "Mail ann.lee@example.com": ["ann.lee@example.com", "lee"],
    "See /etc/nginx/nginx.conf": ["nginx.conf", "nginx"],
    "Upgrade to v2.10.1": ["v2.10.1"],
    "Upgrade to v2.1.10": ["v2.1.10"],
    "Wrap <section> around it": ["section"],
    "We won 🎉": ["🎉"],
    "To be, or not to be": ["to be or not to be", "not be"],
    "Not to be, or to be": ["not to be or"],
    "We saw The Who live": ["the who", "tickets for The Who"],
    "Fine :-)": [":-)"],
}


def test_words_alone_find_every_kind_of_text(words_mind):
    for content in FINDABLE:
        say(words_mind, content)
    for content, queries in FINDABLE.items():
        for query in queries:
            hits = words_mind.recall(query, profile="words_only")
            assert content in [hit.content for hit in hits if hit.score == hits[0].score], query
    assert len({hit.score for hit in words_mind.recall("c++", limit=2)}) == 2


@pytest.mark.parametrize("query", ["cat & !dog", "cat:* | (", "cat'); DROP TABLE x; --", "%(x)s cat :y \\", "-cat"])
def test_a_query_is_never_syntax(words_mind, query):
    say(words_mind, "a cat and a dog", "fish")
    assert contents(words_mind.recall(query)) == ["a cat and a dog"]


def test_the_language_decides_the_stems_and_can_change(url):
    with Comind(url, embedder="none", language="german") as db:
        mind = db.tenant("t")
        mind.remember("Die Häuser sind alt")
        assert (len(mind.recall("Haus")), mind.status().language) == (1, "german")
        mind.set_language("simple")
        assert (len(mind.recall("Haus")), len(mind.recall("hauser")), mind.status().memories) == (0, 1, 1)
        with pytest.raises(InvalidInputError, match=r"language must be one of .*french"):
            mind.set_language("klingon")


def test_a_tenant_overrides_a_profile_for_itself_alone(db):
    mine, other = db.tenant("mine"), db.tenant("other")
    for mind in (mine, other):
        mind.remember("old news", at="1990-01-01")
    assert mine.set_profile("default", {"freshness": 0})["half_life_days"] == 180
    mine.set_profile("harsh", {"freshness": 0.9})

    def kept(mind, **options):
        [hit] = mind.recall("news", **options)
        return round(hit.score / hit.relevance, 6)

    assert (kept(mine), kept(mine, profile="harsh"), kept(other)) == (1, 0.1, 0.7)
    mine.set_profile("default", {})
    assert mine.profile() == other.profile()
    for weights, cause in [({"freshness": 2}, "between 0 and 1"), ({"colour": 1}, "weight must be one of")]:
        with pytest.raises(InvalidInputError, match=cause):
            mine.set_profile("default", weights)


def test_bad_arguments_name_their_cause(mind):
    for arguments, cause in [
        ({"query": " "}, "query is empty"),
        ({"query": "word " * 20_000}, "limit is 65536"),
        ({"limit": 0}, "limit must be between 1 and 1000"),
        ({"limit": 10**12}, "limit"),
        ({"colour": "red"}, "'colour' is unknown here. It takes .*tags"),
        ({"since": "2024-02-01", "until": "2024-01-01"}, "since is later than until"),
        ({"now": "soon"}, "not a date"),
        ({"min_relevance": 2}, "min_relevance"),
        ({"profile": "nope"}, "profile must be one of .*default"),
    ]:
        with pytest.raises(InvalidInputError, match=cause):
            mind.recall(**{"query": "x"} | arguments)


def test_recall_from_sql_is_read_only_and_needs_no_vector(url, new_role):
    _, app_url = new_role(url, "IN ROLE comind_app")
    with psycopg.connect(app_url) as app:
        app.execute("SELECT comind.remember('acme', 'Oslo is home', embedding => '[1,0]', model => 'm')")
        app.execute("SELECT comind.remember('acme', 'Bergen is wet', embedding => '[0,1]', model => 'm')")
        app.commit()
        app.read_only = True
        assert app.execute("SELECT content FROM comind.recall('acme', 'oslo')").fetchall() == [("Oslo is home",)]
        by_vector = app.execute("SELECT content FROM comind.recall('acme', 'rain', '[0.1,1]', \"limit\" => 1)")
        assert by_vector.fetchall() == [("Bergen is wet",)]
        for vector, cause in [("[1,2,3]", "have 3 dimensions"), ("[NaN,1]", "NaN"), ("[0,0]", "all zeros")]:
            app.rollback()
            with pytest.raises(psycopg.Error, match=cause):
                app.execute("SELECT * FROM comind.recall('acme', 'rain', %s)", [vector])


@pytest.mark.parametrize(
    ("stored", "query"),
    [
        ("我搬到了奥斯陆", "天" * 20_000 + "奥斯陆"),
        ("The blob is " + "ab12" * 1000, "ab12" * 1000),
        ("The heron came back", "a" + "\u0301\u0316" * 15_000 + " heron"),
    ],
    ids=["unpunctuated", "one word", "combining marks"],
)
def test_a_long_query_is_read_to_its_end(words_mind, stored, query):
    say(words_mind, stored, "Something else")
    assert contents(words_mind.recall(query)) == [stored]
