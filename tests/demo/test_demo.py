"""The demo, through its commands and Textual's pilot."""

import asyncio
import io
import re

import pytest

from comind_pg import Comind
from comind_pg.demo import case, proofs
from comind_pg.demo.investigation import TENANT, Investigation
from comind_pg.demo.scripted import answer, scripted_detective
from comind_pg.demo.tui import DetectiveApp

WHOLE_CASE = [""] * (len(case.DISPATCHES) + 1)
HOSTILE = "[bold]x[/nope] [@click=app.quit]y \x1b[2J"
HOSTILE_SHOWN = "[bold]x[/nope] [@click=app.quit]y \\x1b[2J"
CLUES = [
    "The suspects are Ada, Bo and Cy.",
    "The theft happened at noon.",
    "The door is bolted.",
    "There is balloon ballast on the roof.",
    "Ada cannot fly.",
    "Bo has an alibi for noon.",
    "Cy flies a balloon.",
]


def unwrapped(text):
    return " ".join(text.replace("│", " ").split())


@pytest.fixture
def repl(cli, monkeypatch):
    def run(*lines):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        result = cli("demo", "repl")
        assert result.exit_code == 0, result.stderr
        return [unwrapped(reply) for reply in result.stdout.split("\n> ")[1:]]

    return run


def test_the_case_is_solved_and_can_run_again_without_touching_other_tenants(cli):
    cli("remember", "Mine", "--tenant", "comind-demo")
    for _ in range(2):
        result = cli("demo")
        shown = unwrapped(result.stdout)
        assert result.exit_code == 0 and "the model is scripted" in shown and "rejected" not in shown
        assert shown.count("· empty window") == len(case.DISPATCHES)
        assert re.findall(r"the thief is (\w+ \w+)", shown) == ["Mother Marzipan", case.THIEF]
        assert "replaces “The theft happened at midnight" in shown
        assert f"moon thief is {case.THIEF}. ← inferred, from dispatch 2, 3, 4, 6, 7 replaces" in shown
    assert len(cli("trace", "--list", "--tenant", TENANT).stdout.splitlines()) == len(case.DISPATCHES)
    assert "Mine" in cli("recall", "Mine", "--tenant", "comind-demo").stdout


def test_completing_the_goal_reorders_the_same_memories(url, local_embedder):
    with Comind(url, embedder=local_embedder, llm=scripted_detective()) as db:
        scenes = Investigation(db.tenant(TENANT), None).scenes()
        change = next(scene for scene in scenes if hasattr(scene, "before"))
    before, after = ([hit.id for hit in hits] for hits in (change.before, change.after))
    assert set(before) == set(after) and not set(before[:2]) & set(after[:2])


def answer_to(clues, about='said by "Dispatch" (user)'):
    lines = [f'[m{number}] 2024-01-10 {about}: "{clue}"' for number, clue in enumerate(clues, 1)]
    return answer("\n".join([*lines, "## Request", "Who did it?"]))["response"]


def test_the_scripted_model_needs_every_clue_and_knows_no_name():
    assert answer_to(CLUES).endswith("the thief is Cy.")
    for missing in CLUES:
        assert "cannot name the thief" in answer_to([clue for clue in CLUES if clue != missing])
    for hearsay in ("said (assistant)", "said (user) (outdated)"):
        assert "cannot name the thief" in answer_to(CLUES, hearsay)


def test_a_planted_clue_changes_the_verdict_and_forgetting_ends_it(repl):
    lines = ["The theft happened at midnight.", "/wipe", "Who stole the moon?", "/why", "/forget", "Who stole it?"]
    *_, verdict, grounds, _, after_forgetting, _ = repl(*WHOLE_CASE, *lines)
    assert "empty window" in verdict and "the thief is Mother Marzipan" in verdict
    assert "chat 1: “The theft happened at midnight" in grounds
    assert "cannot name the thief" in after_forgetting


def test_the_repl_survives_mistakes_and_shows_text_as_it_is(repl):
    *errors, said, goals, done = repl(
        "/nope", "/done 9", "/goal", "/why", HOSTILE, f"/goal {HOSTILE}", "/done 2", "/quit"
    )[:-1]
    assert [reply[:6] for reply in errors] == ["error:"] * 4
    assert all(HOSTILE_SHOWN in reply and "\x1b" not in reply for reply in (said, goals, done))


def test_a_configured_model_is_used_unless_offline(cli, monkeypatch):
    monkeypatch.setenv("COMIND_LLM", "openai:some-model")
    monkeypatch.setenv("COMIND_LLM_API_KEY", "unused")
    monkeypatch.setattr("sys.stdin", io.StringIO())
    assert "some-model" in cli("demo", "repl").stdout
    for arguments in (["--offline", "repl"], ["repl", "--offline"]):
        assert "the model is scripted" in cli("demo", *arguments).stdout


def test_every_proof_passes(cli):
    result = cli("demo", "prove")
    assert (result.exit_code, result.stdout.count("PASS"), result.stdout.count("FAIL")) == (0, 6, 0), result.stdout


def test_proofs_fail_when_their_claims_are_false(cli, monkeypatch):
    monkeypatch.setattr(proofs, "PROVIDER_LIBRARIES", ("pydantic",))
    monkeypatch.setattr(proofs, "remembered_clues", lambda prompt: [])
    monkeypatch.setattr(proofs.ListStore, "search", lambda *_: [])
    turn = Investigation._turn
    monkeypatch.setattr(Investigation, "_turn", lambda self, message, speaker, _: turn(self, message, speaker, "one"))
    guess = {"response": f"{case.THIEF}, or else Baron Quibble."}
    monkeypatch.setattr("comind_pg.demo.scripted.answer", lambda prompt: guess)
    result = cli("demo", "prove")
    assert (result.exit_code, result.stdout.count("FAIL")) == (1, 6), result.stdout


def test_the_tui_needs_a_terminal(cli):
    result = cli("demo", "tui")
    assert result.exit_code == 1 and "needs a terminal" in result.stderr


def test_the_tui_plays_the_case_in_a_small_terminal(url, local_embedder):
    async def drive(app):
        async def screen_after(*lines):
            for line in lines:
                app.query_one("Input").value = line
                await pilot.press("enter")
            await app.workers.wait_for_complete()
            await pilot.pause()
            return {
                name: unwrapped(" ".join(line.text for line in widget.render_lines(widget.outer_size.region)))
                for name, widget in [
                    ("mind", app.query_one("#mind")),
                    ("latest", app.query("#case > Static").last()),
                    ("reranking", app.query_one("#reranking")),
                ]
            }

        async with app.run_test(size=(80, 24)) as pilot:
            assert "Dispatch 1" in (await screen_after())["latest"]
            midway = await screen_after(*[""] * 5)
            assert "Before" in midway["reranking"] and "↑" in midway["reranking"]
            assert "way in" not in midway["mind"]
            end = await screen_after(*[""] * 3)
            assert f"the thief is {case.THIEF}" in end["latest"] and "score intent" in end["mind"]
            assert HOSTILE_SHOWN in (await screen_after(HOSTILE))["latest"]
            app.query_one("Input").value = "/quit"
            await pilot.press("enter")
            assert app.return_code == 0

    with Comind(url, embedder=local_embedder, llm=scripted_detective()) as db:
        asyncio.run(drive(DetectiveApp(Investigation(db.tenant(TENANT), None))))
