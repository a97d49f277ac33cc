"""Routes and the cap on tokens under a real TRL trainer, a recipe and the service."""

import asyncio
import json
from pathlib import Path

import pytest
from aiohttp.test_utils import TestClient, TestServer

import agents
from rubricate import InputError, Scorer
from rubricate.errors import CapReached
from rubricate.io import read_scores
from rubricate.trainers.service import Service
from rubricate.trainers.service.app import make_app
from rubricate.trainers.transcripts import TranscriptReward
from rubricate.trainers.trl import reward_function, training
from rubricate.trainers.trl.recipe import read_recipe

pytestmark = pytest.mark.filterwarnings("ignore")
ROUTES = {"health": "additive", "gsm8k": "math_verify", "code": "pass"}
SMALL = Path(__file__).parents[2] / "recipes" / "trl" / "small.yaml"


@pytest.fixture
def rows(tenths):
    blank = {"rubric": None, "reward_model": None}
    return [
        blank | {"data_source": "health", "prompt": "Help.", "rubric": tenths},
        blank | {"data_source": "gsm8k", "prompt": "um", "reward_model": {"ground_truth": "42"}},
        blank | {"data_source": "code", "prompt": "odd"},
    ]


@pytest.fixture
def trainer_of(tiny_policy, make_tokenizer, worth, tmp_path):
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    tokenizer = make_tokenizer()
    tokenizer.add_tokens(["41", "42"])
    said = {"Help.": [worth(8), worth(2)], "um": ["41", "42"], "odd": ["um", "um um"]}

    def scripted(prompts, trainer):
        ids = [tokenizer.encode(f"{said[p][n % 2]} <end>") for n, p in enumerate(prompts)]
        ids[-1].pop()  # It is truncated, which is no reason to score a row that is passed on.
        logprobs = [[0.0] * len(own) for own in ids]
        return {"prompt_ids": [[5]] * len(ids), "completion_ids": ids, "logprobs": logprobs}

    def make(rows, *rewards):
        settings = {"per_device_train_batch_size": 6, "num_generations": 2, **agents.ONE_STEP}
        config = trl.GRPOConfig(str(tmp_path), shuffle_dataset=False, **settings)
        data = datasets.Dataset.from_list(rows)
        trainer = trl.GRPOTrainer(
            str(tiny_policy), [*rewards], config, data, None, tokenizer, rollout_func=scripted
        )
        trainer.model.resize_token_embeddings(len(tokenizer))
        return trainer

    return make


def test_a_trl_step_mixes_three_sources(trainer_of, rows, serve):
    def brevity(completion_ids, data_source, **_):
        each = zip(completion_ids, data_source, strict=True)
        return [-ids.count(ids[0]) if source == "code" else None for ids, source in each]

    server = serve()
    ours = reward_function(Scorer(judge=server.url, model="m", routes=ROUTES), max_failures=0)
    trainer = trainer_of(rows, ours, brevity)
    trainer.train()
    expected = [0.8, 0.2, 0, 1, float("nan"), float("nan")]
    assert list(trainer._logs["rewards"]["routes"]) == pytest.approx(expected, nan_ok=True)
    signs = [advantage > 0 for advantage in trainer._logs["advantages"]]
    assert signs == [True, False, False, True, True, False]
    assert len(server.bodies) == 2
    logged = trainer.state.log_history[0]
    assert (logged["rubricate/health/reward"], logged["rubricate/gsm8k/reward"]) == (0.5, 0.5)
    assert logged["rubricate/failures"] == 0 and "rubricate/code/reward" not in logged


def test_a_late_source_with_no_route_stops_the_first_step(trainer_of, rows, serve):
    server = serve()
    ours = reward_function(Scorer(judge=server.url, model="m", routes=ROUTES))
    with pytest.raises(InputError, match="'law', which has no route"):
        trainer_of([*rows, rows[0] | {"data_source": "law"}], ours).train()
    assert not server.bodies


@pytest.fixture
def recipe_of(tiny_policy, jsonl, tmp_path):
    pytest.importorskip("trl")

    def make(rows, *changes):
        places = [f"policy={tiny_policy}", f"data={jsonl(rows)}", f"output={tmp_path / 'out'}"]
        usual = ["grpo.max_completion_length=8", "options.truncated=score"]
        return read_recipe(SMALL, [*places, *usual, *changes])

    return make


def test_a_recipes_further_reward_scores_what_a_route_passes(recipe_of, rows, serve, tmp_path):
    (tmp_path / "more.py").write_text("def bonus(task, **_):\n    return task\n")
    rows[0]["held_out"], rows[2]["task"] = ["Says um"], 7
    changes = ["grpo.max_steps=1", "grpo.per_device_train_batch_size=12"]
    changes += ["options.held_out_every=1", f"reward_funcs={tmp_path / 'more.py'}"]
    recipe = recipe_of(rows, *changes)
    training.train(recipe, Scorer(judge=serve().url, model="m", routes=ROUTES))
    logged = json.loads((recipe.output / "trainer_state.json").read_text())["log_history"][0]
    assert logged["rewards/bonus/mean"] == 7 and "rubricate/health/held_out" in logged
    scores = read_scores(recipe.output / "rollouts" / "step-000000.jsonl")
    assert {score.columns["data_source"] for score in scores} == {"health", "gsm8k"}


def test_a_run_that_reaches_its_cap_resumes_from_its_last_step(recipe_of, rows, serve):
    recipe = recipe_of(rows[:1] * 2, "grpo.max_steps=6", "grpo.save_strategy='no'")
    scorer = Scorer("additive", serve().url, "m", max_judge_tokens=12_000)
    with pytest.raises(CapReached):
        training.train(recipe, scorer)
    assert scorer.usage.input_tokens + scorer.usage.output_tokens <= 12_000
    assert len(list(recipe.output.glob("checkpoint-*"))) == 1
    training.train(recipe, Scorer("additive", serve().url, "m"), resume=True)
    log = json.loads((recipe.output / "trainer_state.json").read_text())["log_history"]
    assert [e["step"] for e in log if e.get("rubricate/failures") == 0] == [1, 2, 3, 4, 5, 6]


def test_the_service_routes_and_stops_at_its_cap(rows, serve):
    rows = [row | {"response": "point0x: 42"} for row in rows]

    async def ask(cap):
        scorer = Scorer(judge=serve().url, model="m", routes=ROUTES, max_judge_tokens=cap)
        async with TestClient(TestServer(make_app(Service(scorer)))) as client:
            reply = await client.post("/score", json={"rows": rows})
            return reply.status, await reply.json(), await (await client.get("/metrics")).text()

    _, reply, figures = asyncio.run(ask(None))
    assert reply["rewards"] == [0.1, 1, None]
    assert 'rubricate_sample_sum{figure="gsm8k/reward"} 1.0' in figures
    status, reply, _ = asyncio.run(ask(10))
    assert status == 503 and "rewards" not in reply


def test_an_interface_that_needs_a_number_refuses_a_route_that_passes():
    with pytest.raises(InputError, match="no route can `pass`"):
        TranscriptReward(Scorer(judge="rules", routes=ROUTES))
