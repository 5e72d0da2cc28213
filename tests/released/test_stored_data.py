"""A released client works on today's schema, and what a release stored opens whole. story.py is the program."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from comind_pg import Comind, EmbeddedServer
from comind_pg.store.migrations.revisions import numbers
from comind_pg.testing import HashEmbedder
from scripts import ROOT
from scripts.releases import releases
from scripts.schema import sample_export
from tests.released import story
from tests.support import cluster, whole_tenant
from tests.support.helpers import columns_holding, eventually
from tests.support.migration_helpers import value

HEAD = numbers()[-1]
BEHIND_HEAD = [version for version, record in releases().items() if record["revision"] != HEAD]


def losses(before, after, path=""):
    """Where `after` lacks or changes something of `before`. A later version may add fields."""
    if isinstance(before, dict) and isinstance(after, dict):
        gone = [f"{path}/{key} is gone" for key in before if key not in after]
        return gone + [
            loss for key in before if key in after for loss in losses(before[key], after[key], f"{path}/{key}")
        ]
    if isinstance(before, list) and isinstance(after, list):
        if len(before) != len(after):
            return [f"{path} had {len(before)} items, and has {len(after)}"]
        return [loss for index, item in enumerate(before) for loss in losses(item, after[index], f"{path}/{index}")]
    return [] if before == after else [f"{path} was {before!r:.80}, and is {after!r:.80}"]


def secrets_in(url):
    with psycopg.connect(url) as admin:
        return {code: columns for code in story.SECRETS.values() if (columns := columns_holding(admin, code))}


def place_of(url, secret="the story's own key"):
    return {"url": url, "audit_hmac_secret": secret}


def test_a_released_client_and_todays_share_a_database(release, url, empty_url, admin, new_role, tmp_path):
    place, other, file = place_of(new_role(url, "IN ROLE comind_app")[1]), place_of(empty_url), tmp_path / "new.jsonl"
    story.migrate(other)

    # Each client tells a tenant's history, and reads both. The released one moves a tenant to another database.
    story.tell(place, "new")
    *_, old, new, moved = release.run(
        (story.tell, place, "old"),
        (story.export, place, "new", file),
        (story.load, other, "new", file),
        (story.read, place, "old"),
        (story.read, place, "new"),
        (story.read, other, "new"),
    )
    assert losses(old, story.read(place, "old")) == []
    assert losses(new, story.read(place, "new")) == []
    assert losses(new, moved) == []
    assert set(secrets_in(url)) == set(story.SECRETS.values())

    # Each continues and erases what the other began.
    story.go_on(place, "old")
    _, old, new = release.run((story.go_on, place, "new"), (story.read, place, "old"), (story.read, place, "new"))
    assert secrets_in(url) == {}
    assert losses(old, story.read(place, "old")) == []
    assert losses(new, story.read(place, "new")) == []

    release.run((story.erase_everything, place, "old"), (story.erase_everything, place, "new"))
    assert [word for word in ("Bergen", "Parcel", "likes tea", "order 9") if columns_holding(admin, word)] == []


def test_a_released_database_and_its_export_open_whole(release, url, empty_url, tmp_path):
    migrated, imported, file = place_of(empty_url), place_of(url), tmp_path / "acme.jsonl"
    revision, _, before, _ = release.run(
        (story.migrate, migrated),
        (story.tell, migrated, "acme"),
        (story.read_with_views, migrated, "acme"),
        (story.export, migrated, "acme", file),
    )
    assert (revision, story.migrate(migrated)) == (release.revision, HEAD)
    story.load(imported, "acme", file)
    for place in (migrated, imported):
        assert losses(before, story.read_with_views(place, "acme")) == []
        story.go_on(place, "acme")
        assert secrets_in(place["url"]) == {}


@cluster.on_cluster
def test_a_released_cluster_opens_whole_for_both_clients(release):
    with cluster.roles_to_ourselves(), cluster.empty_cluster() as name:
        place = place_of(cluster.url_at(name))
        *_, before = release.run(
            (story.migrate, place),
            (story.distribute, place, cluster.SHARDS),
            (story.tell, place, "acme"),
            (story.read_with_views, place, "acme"),
        )
        assert story.migrate(place) == HEAD
        story.distribute(place, cluster.SHARDS)
        assert losses(before, story.read_with_views(place, "acme")) == []
        story.tell(place, "new")
        story.go_on(place, "acme")
        release.run((story.go_on, place, "new"))
        assert secrets_in(place["url"]) == {}


@pytest.mark.parametrize("release", ["0.1.0"], indirect=True)
def test_a_released_merge_is_undone_and_a_released_fact_is_known_again(release, empty_url):
    place = place_of(empty_url)
    _, (kept, repeat, his) = release.run((story.migrate, place), (story.merge_two_people, place, "acme"))
    story.migrate(place)
    with Comind(embedder=HashEmbedder(16), autonomy=False, **place) as db:
        mind = db.tenant("acme")
        [restored] = mind.undo_merge(repeat)
        assert (restored.content, restored.status, len(restored.sources)) == ("Andrea is allergic to nuts", "active", 3)
        assert mind.get(kept).sources == his
        outcomes = [mind.conclude("FACT", f"the limit is 100 {unit}.", sources=his).outcome for unit in ("MB", "Mb")]
        assert outcomes == ["updated", "created"]


def test_the_sample_with_rows_in_every_table_opens_whole(release, url, empty_url, tmp_path):
    secret = whole_tenant.OPTIONS["audit_hmac_secret"]
    migrated, imported, file = place_of(empty_url, secret), place_of(url, secret), tmp_path / "sample.jsonl"
    file.write_bytes(gzip.decompress((ROOT / sample_export.FOLDER / f"{release.revision}.jsonl.gz").read_bytes()))
    _, rows, before = release.run(
        (story.migrate, migrated), (story.load, migrated, "acme", file), (story.read_with_views, migrated, "acme")
    )
    assert story.migrate(migrated) == HEAD
    assert story.load(imported, "acme", file) == rows
    assert losses(before, story.read_with_views(migrated, "acme")) == []
    assert losses(before, story.read_with_views(imported, "acme")) == []


@pytest.mark.parametrize("is_stopped", [True, False], ids=["stopped", "left running"])
def test_a_released_home_opens_whole(release, is_stopped, tmp_path, request):
    place, server = {"home": tmp_path / "home"}, EmbeddedServer(tmp_path / "home")
    request.addfinalizer(server.stop)
    steps = [(story.tell, place, "acme"), (story.read_with_views, place, "acme")]
    if is_stopped:
        steps.append((story.stop, place))
    before = release.run(*steps)[1]
    assert len({entry["key_id"] for entry in before["audit"].values()}) == 2
    left = server.status()
    assert left.running != is_stopped

    assert losses(before, story.read_with_views(place, "acme")) == []
    assert value(server.url, "SELECT comind.schema_version()") == HEAD
    assert is_stopped or server.status().pid == left.pid
    story.go_on(place, "acme")
    assert secrets_in(server.url) == {}


def test_the_comparison_notices_what_a_migration_could_lose(url, admin):
    place = place_of(url)
    story.tell(place, "acme")
    before = story.read_with_views(place, "acme")
    for table in ("vectors", "postings", "memory_versions", "edges", "uses", "identities", "model_calls", "verdicts"):
        admin.execute(f"DELETE FROM comind_private.{table}")
    found = "\n".join(losses(before, story.read_with_views(place, "acme")))
    for loss in ("vector_only is gone", "words_only is gone", "versions had 2", "edges had", "last used was"):
        assert loss in found
    for loss in ("identities/users/ann had 2", "views/model_calls/tokens is gone", "views/verdicts/code is gone"):
        assert loss in found


@pytest.mark.parametrize("release", BEHIND_HEAD, indirect=True)
def test_no_call_of_a_released_client_fails_during_the_migration(release, empty_url):
    place, count = place_of(empty_url), "SELECT count(*) FROM comind_private.memories"
    release.run((story.migrate, place))
    with ThreadPoolExecutor() as pool:
        working = pool.submit(release.run, (story.work_until_migrated, place))
        eventually(lambda: working.done() or value(empty_url, count))
        story.migrate(place)
        assert working.result() == [value(empty_url, count)]
