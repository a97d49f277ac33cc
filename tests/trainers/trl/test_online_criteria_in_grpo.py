import json
from pathlib import Path

import pytest

from finder import finder
from rubricate import Scorer
from rubricate.io import read_scores
from rubricate.trainers.trl import training
from rubricate.trainers.trl.recipe import read_recipe

pytest.importorskip("trl")
pytestmark = pytest.mark.filterwarnings("ignore")
SMALL = Path(__file__).parents[3] / "recipes" / "trl" / "small.yaml"


def test_grpo_trains_on_the_found_criteria_and_evaluates_without(
    tiny_policy, serve, jsonl, tmp_path
):
    row, out = {"prompt": "Help.", "rubric": ["Says point0x"]}, tmp_path / "out"
    changes = {
        "policy": tiny_policy,
        "data": jsonl([row | {"before": "See a doctor."}] * 2),
        "eval_data": jsonl([row], "eval.jsonl"),
        "output": out,
        "options.online_criteria": "before",
        "grpo.max_completion_length": 8,
        "grpo.max_steps": 2,
        "grpo.eval_strategy": "steps",
        "grpo.eval_steps": 2,
    }
    recipe = read_recipe(SMALL, [f"{name}={value}" for name, value in changes.items()])
    training.train(recipe, Scorer("additive", serve(finder).url, "m"))

    first = json.loads((out / "trainer_state.json").read_text())["log_history"][0]
    assert first["rubricate/online_criteria"] > 0
    assert first["rubricate/online_failures"] == 0
    assert first["grad_norm"] > 0
    path = out / "rollouts" / "step-000001.jsonl"
    saved = list(read_scores(path))
    rubrics = {score.group: score.given["rubric"] for score in saved}
    assert all(score.given["rubric"] == rubrics[score.group] for score in saved)
    assert any(v.criterion == "Says doctor" for score in saved for v in score.verdicts)
    replayed = Scorer("additive", "recorded", reasoning="none").score(path)
    assert [score.reward for score in replayed] == [score.reward for score in saved]
    evaluated = read_scores(out / "rollouts" / "eval-000002.jsonl")
    assert {len(score.given["rubric"]) for score in evaluated} == {1}
