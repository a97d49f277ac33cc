"""Files that earlier versions wrote open whole. Each name ends in its format's version."""

import json
from math import prod
from pathlib import Path

import pytest

from rubricate import Scorer
from rubricate.io import read_scores, score_json, to_score
from rubricate.report.scores import terms_of

RELEASED = Path(__file__).parent / "released"
FILES = sorted(path.name for path in RELEASED.glob("*-[12].*"))


def holds(opened, saved):
    """Whether all that was saved is still there. Later versions add fields."""
    if isinstance(saved, dict):
        return all(holds(opened[name], value) for name, value in saved.items())
    if isinstance(saved, list):
        return len(opened) == len(saved) and all(map(holds, opened, saved))
    return opened == saved


@pytest.mark.parametrize("name", FILES)
def test_a_released_file_opens_whole_and_scores_again(name):
    path = RELEASED / name
    written = list(map(json.loads, path.with_suffix(".jsonl").read_text("utf-8").splitlines()))
    for score, saved in zip(read_scores(path), written, strict=True):
        opened = score_json(score)
        if saved["id"] == "transcript":  # Its imitations of a call were rewritten then.
            saved["response"] = saved["response"].replace("(call)", "[call]")
        for column in score.columns.keys() & saved.keys():
            if isinstance(opened[column], str) and not isinstance(saved[column], str):
                opened[column] = json.loads(opened[column])  # A table holds it as text.
        assert holds(opened, saved | {"version": 2})
    for score, saved in zip(Scorer("additive", "recorded").score(path), written, strict=True):
        assert (score.raw, score.group) == (saved["raw"], saved["group"])
        if saved["status"] == "unscored":
            assert (score.error, score.blame) == (saved["error"], saved["blame"])


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_what_was_known_of_a_rollout_comes_back(ending):
    samples = {score.id: score.sample for score in read_scores(RELEASED / f"scores-2.{ending}")}
    assert [id for id, s in samples.items() if s.rollout.truncated] == ["length", "truncated"]
    assert samples["plain"].rollout.reasoning == ((0, "Hm."),)
    agent = samples["transcript"]
    assert [turn.role for turn in agent.rollout.turns] == ["assistant", "call", "tool", "assistant"]
    assert (agent.task.tools, len(agent.rubric.held_out)) == (({"name": "rest"},), 1)


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_fired_clause_is_replayed(version, ending):
    scores = Scorer("protocol", "recorded").score(
        [s.sample for s in read_scores(RELEASED / f"scores-{version}.{ending}") if s.dimensions]
    )
    assert [(score.id, score.reward) for score in scores] == [("plain", 1), ("fired", 0)]


@pytest.mark.parametrize("version", [1, 2])
def test_every_stored_factor_is_explained(version):
    scores = [score for score in read_scores(RELEASED / f"scores-{version}.jsonl") if score.parts]
    for score in scores:
        *factors, reward = terms_of(score)
        assert prod(factor.value for factor in factors) == pytest.approx(reward.value)
        assert version == 1 or [factor.name for factor in factors] == list(score.parts)
    assert version == 1 or "worst error" in terms_of(scores[0])[3].note


def test_a_truncated_column_in_an_older_score_counts():
    saved = json.loads((RELEASED / "scores-1.jsonl").read_text("utf-8").splitlines()[0])
    assert to_score("", saved | {"truncated": True}).sample.rollout.truncated
