"""What a release imported is corrected by a new run, and is neither doubled nor brought back."""

import json

import pytest

from comind_pg import Comind
from comind_pg.importing import import_file
from comind_pg.testing import HashEmbedder
from tests.released.story import import_files
from tests.support.exports import ALSO_PLAIN, folder_of
from tests.support.import_helpers import contents, counts, stored

READ_ALIKE = {
    "ids.csv": "id,who,text\n1,Ann,I keep bees\n2,Bo,I like goats\n",
    "timed.csv": "date,author,text\n2023-03-21,Ann,I keep bees\n2023-03-22,Bo,I like goats\n",
    "chat.json": json.dumps(
        {"title": "Pets", "messages": [{"role": "user", "content": "I keep bees"}, "I like goats"]}
    ),
    "page.md": "# Pets\n\nI keep bees\n\nI like goats\n",
}
FILES = ALSO_PLAIN | READ_ALIKE
# The others change thread or context, or are divided anew.
UPDATED_IN_PLACE = {"langchain.json", "result.json", *READ_ALIKE}


def saying(mind, word):
    return [memory for memory in stored(mind) if word in memory.content]


def test_a_new_run_knows_the_released_rows(release, url, tmp_path):
    folder = folder_of(tmp_path / "files", FILES)
    release.run((import_files, {"url": url}, {name: folder / name for name in FILES}))

    with Comind(url, embedder=HashEmbedder(16), autonomy=False) as db:
        for name in FILES:
            mind = db.tenant(name)
            assert import_file(mind, folder / name).created == 0, name
            db.run_jobs()
            [only] = saying(mind, "bees")
            mind.forget(only.id)
            assert (import_file(mind, folder / name).erased, saying(mind, "bees")) == (1, []), name


@pytest.mark.parametrize("release", ["0.1.0"], indirect=True)
def test_a_new_run_corrects_the_rows_that_a_release_misread(release, url, tmp_path):
    folder = folder_of(tmp_path / "files", FILES)
    tenants = {f"{purpose}-{name}": folder / name for name in FILES for purpose in ("kept", "erased")}
    release.run((import_files, {"url": url}, tenants))

    with Comind(url, embedder=HashEmbedder(16), autonomy=False) as db:
        for name in FILES:
            mind, fresh = db.tenant(f"kept-{name}"), db.tenant(f"fresh-{name}")
            (old,) = saying(mind, "bees")
            fact = mind.conclude("FACT", "Ann has hives", sources=[old.id])
            report = import_file(mind, folder / name)
            import_file(fresh, folder / name)
            db.run_jobs()

            assert report.created == 0, name
            assert shown(mind) == shown(fresh), name
            assert (saying(mind, "bees")[0].id == old.id) == (name in UPDATED_IN_PLACE), name
            [kept] = mind.list_memories(descendants=True, types=["FACT"])
            assert (kept.content, kept.status, kept.expires_at) == (fact.content, "active", None), name
            assert kept.context == saying(mind, "bees")[0].context, name
            assert (kept.id == fact.id) == (kept.context == fact.context), name
            assert counts(import_file(mind, folder / name))[:2] == (0, 0), name

            mind = db.tenant(f"erased-{name}")
            mind.forget(saying(mind, "bees")[0].id)
            assert import_file(mind, folder / name).erased == 1, name
            assert (saying(mind, "bees"), len(saying(mind, "goats"))) == ([], 1), name
            import_file(mind, folder / name, restore_erased=True)
            assert sorted(contents(mind)) == sorted(row[0] for row in shown(fresh)), name


def shown(mind):
    memories = mind.list_memories(descendants=True, types=["OBSERVATION"])
    return sorted((m.content, m.context, m.speaker, m.role, m.title) for m in memories)
