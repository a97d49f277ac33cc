import json
from pathlib import Path

import pytest

import agents
from fake_server import error
from rows import row, ruled
from rubricate import InputError, Scorer
from rubricate.errors import JudgeUnavailable
from rubricate.io import read_scores
from rubricate.trainers.trl import training
from rubricate.trainers.trl.recipe import read_recipe

pytest.importorskip("trl")
pytestmark = pytest.mark.filterwarnings("ignore")
RECIPES = Path(__file__).parents[3] / "recipes" / "trl"


@pytest.fixture
def small(tiny_policy, jsonl, tmp_path):
    rows = [ruled("point0x", [1] * n) | {"held_out": ruled("", [1])["rubric"]} for n in (2, 3, 4)]
    places = [f"policy={tiny_policy}", f"data={jsonl(rows)}", f"output={tmp_path / 'out'}"]
    usual = [*places, "grpo.max_completion_length=8", "grpo.learning_rate=1e-2", "grpo.max_steps=4"]
    return lambda *changes: read_recipe(RECIPES / "small.yaml", [*usual, *changes])


@pytest.mark.parametrize("path", sorted(RECIPES.glob("*.yaml")), ids=lambda path: path.stem)
def test_each_recipe_loads_under_trls_own_config(path):
    section = "sft" if path.stem == "sft" else "grpo"
    recipe = read_recipe(path, [f"{section}.use_cpu=true"])
    config, _ = recipe.configs()
    recipe.training_options()
    Scorer(judge="rules", **recipe.scorer)
    assert 0 < config.learning_rate < 1e-3
    assert config.output_dir == f"runs/{path.stem}"


def test_a_run_resumes_from_its_last_whole_checkpoint_to_the_same_weights(small, jsonl):
    recipe, scorer = small("options.held_out_every=1"), Scorer("additive", "rules")
    training.train(recipe, scorer)
    weights = recipe.output / "adapter_model.safetensors"
    uninterrupted = weights.read_bytes()
    with pytest.raises(InputError, match="--resume"):
        training.train(recipe, scorer)
    with pytest.raises(InputError, match="differs in its reward,"):
        training.train(recipe, scorer.using("guarded"), resume=True)
    other = jsonl([ruled("", [1]) | {"held_out": ruled("", [1])["rubric"]}], "other.jsonl")
    with pytest.raises(InputError, match="differs in its data,"):
        training.train(recipe.model_copy(update={"data": other}), scorer, resume=True)

    weights.unlink()
    (recipe.output / "checkpoint-4" / "trainer_state.json").write_text('{"global_st')
    (recipe.output / "rollouts" / "step-000001.jsonl").unlink()
    training.train(recipe, scorer, resume=True)

    assert weights.read_bytes() == uninterrupted
    log = json.loads((recipe.output / "trainer_state.json").read_text())["log_history"]
    assert [entry["step"] for entry in log if "rubricate/alarm" in entry] == [1, 2, 3, 4]
    files = sorted((recipe.output / "rollouts").iterdir())
    assert [file.stem for file in files] == ["step-000000", "step-000002", "step-000003"]
    assert len(list(read_scores(files[-1]))) == 8


def test_a_run_in_which_every_group_ties_says_so(small, jsonl, caplog):
    scorer, never = Scorer("additive", "rules"), [{"criterion": "Never.", "pattern": "zzzzzz"}]
    training.train(small("grpo.max_steps=1"), scorer)
    assert "nothing to learn from" not in caplog.text
    data = jsonl([row(rubric=never)] * 2, "never.jsonl")
    training.train(small("grpo.max_steps=1", f"data={data}", f"output={data}.run"), scorer)
    assert "nothing to learn from" in caplog.text
    assert "raise grpo.max_completion_length" in caplog.text
    assert "a higher grpo.temperature, or harder or easier prompts" in caplog.text


def test_a_judge_that_refuses_stops_the_run_before_the_policy_loads(small, serve, jsonl):
    recipe = small("policy=nowhere", f"data={jsonl([row()], 'plain.jsonl')}")
    with pytest.raises(JudgeUnavailable):
        training.train(recipe, Scorer("additive", serve(lambda body: error(401)).url, "m"))


def test_sft_needs_no_judge(small):
    recipe = small("grpo=null", "sft={max_steps: 1, use_cpu: true, bf16: false, report_to: none}")
    training.train(recipe, None)
    assert (recipe.output / "adapter_model.safetensors").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("grpo.max_stepz=1", "`grpo`.*max_stepz"),
        ("lora.rank=1", "`lora`.*rank"),
        ("options.drop=1", "training options are"),
        ("polcy=x", "A recipe has"),
        ("grpo", "NAME=VALUE"),
        ("data=none.jsonl", "none.jsonl"),
        ("sft={}", "not both"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(small, change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        training.train(small(change), Scorer("additive", "rules"))
    assert not (tmp_path / "out").exists()


def test_a_custom_reward_reads_the_rows_columns_whatever_their_names_and_types(small, jsonl):
    rows = [
        ruled("", [1]) | {"image": 1},
        ruled("", [1]) | {"bonus": 0.75, "image": "a", "task": 9},
    ]
    recipe = small(
        f"data={jsonl(rows, 'own.jsonl')}", "grpo.max_steps=1", "options.truncated=score"
    )
    training.train(recipe, Scorer(agents.Bonus(), "rules"))
    scores = read_scores(recipe.output / "rollouts" / "step-000000.jsonl")
    assert {(score.id, score.reward) for score in scores} == {(1, 0), (2, 0.75)}


def test_rows_with_no_rubric_train_in_groups_and_are_evaluated_alone(small, serve, jsonl):
    data = jsonl([{"prompt": "Help."}, {"prompt": "Help. um"}], "bare.jsonl")
    changes = [f"data={data}", f"eval_data={data}", "grpo.eval_on_start=true", "grpo.max_steps=1"]
    recipe, judge = small(*changes, "options.truncated=score"), serve().url
    with pytest.raises(InputError, match="no rubric"):
        training.train(recipe, Scorer("additive", judge, "m"))
    training.train(recipe, Scorer("ranked", judge, "m"))

    def others(name):
        scores = list(read_scores(recipe.output / "rollouts" / f"{name}-000000.jsonl"))
        assert {score.status for score in scores} == {"ok"}
        return max(score.parts.get("compared_with", 0) for score in scores)

    assert (others("step"), others("eval")) == (3, 0)
