"""A profile is fitted through recall itself, and is judged on what it was not fitted to."""

import json

import pytest

from benchmarks.retrieval import data, fit
from comind_pg.testing import HashEmbedder


def labelled(tmp_path, birds):
    """In this data the assistant's messages are the evidence, and a dozen of the user's match a little worse."""
    conversations = [
        {
            "name": bird,
            "memories": [
                {"id": "answer", "content": f"{bird} seen nesting", "role": "assistant"},
                *({"id": f"m{n}", "content": f"{bird} seen nesting near place{n}", "role": "user"} for n in range(12)),
            ],
            "questions": [{"question": f"{bird} nest", "evidence": ["answer"]}],
        }
        for bird in birds
    ]
    (path := tmp_path / "birds.json").write_text(json.dumps({"conversations": conversations}))
    return data.load_all([path])


def test_a_fit_learns_what_the_default_gets_wrong(url, tmp_path, mind, capsys):
    weights = fit.run(url, str(tmp_path), HashEmbedder(), labelled(tmp_path, ["heron", "stork"]))
    assert weights["assistant"] < mind.profile()["assistant"]
    [row] = [line for line in capsys.readouterr().out.splitlines() if "second half" in line]
    assert row.replace("|", " ").split()[-3:] == ["0.000", "1.000", "1.000"]
    assert mind.set_profile("default", weights).items() >= weights.items()


def test_one_question_is_too_few(tmp_path):
    with pytest.raises(data.DataError, match="at least two questions"):
        fit.parts(labelled(tmp_path, ["heron"]))
