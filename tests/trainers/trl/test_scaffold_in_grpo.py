from types import SimpleNamespace

import pytest

import agents
import rubricate
from fake_server import text_of
from rubricate import InputError, Scorer
from rubricate.io import read_scores
from rubricate.trainers.trl import reward_function

trl = pytest.importorskip("trl")
pytestmark = pytest.mark.filterwarnings("ignore")
HELP, HELD_OUT = 5, 8  # Token ids.


@pytest.fixture
def make(tiny_policy, make_tokenizer, tenths, flaky, tmp_path):
    from datasets import Dataset

    def trainer(kind=None, **settings):
        rubric = [c | {"tags": []} for c in tenths[:3]]
        rubric.append({"criterion": "Says doctor.", "tags": ["held_out"]})
        rows = Dataset.from_list(
            [{"prompt": [{"role": "user", "content": "Help."}], "rubric": rubric}]
        )
        usual = {"per_device_train_batch_size": 4, "per_device_eval_batch_size": 4}
        usual |= {"num_generations": 4, "max_completion_length": 8, **agents.ONE_STEP}
        scorer = Scorer("additive", flaky.url, "m")
        return (kind or rubricate.trainers.trl.GRPOTrainer)(
            str(tiny_policy),
            reward_function(scorer, scaffold=True, truncated="score", rollouts=tmp_path / "log"),
            trl.GRPOConfig(str(tmp_path), **usual | settings),
            rows,
            rows,
            processing_class=make_tokenizer(),
        )

    return trainer


def points(ids):
    return sum(token > HELD_OUT for token in ids)


def test_only_generation_sees_the_hints_and_they_fade(make, flaky, tmp_path):
    trainer, generated_from, losses = make(max_steps=2), [], []
    generate, loss = trainer.model.generate, trainer._compute_loss
    trainer.model.generate = lambda **given: (
        generated_from.append(given["input_ids"].tolist()) or generate(**given)
    )
    trainer._compute_loss = lambda model, inputs: losses.append(inputs) or loss(model, inputs)
    trainer.evaluate()
    trainer.train()

    counts = [list(map(points, batch)) for batch in generated_from]
    assert counts == [[0] * 4, [3, 2, 1, 0], [0] * 4]
    assert not any(HELD_OUT in ids for batch in generated_from for ids in batch)
    assert [inputs["prompt_ids"].tolist() for inputs in losses] == [[[HELP]] * 4] * 3
    assert flaky.bodies
    assert not any("private notes" in text_of(body) for body in flaky.bodies)
    assert len({score.group for score in read_scores(tmp_path / "log" / "step-000000.jsonl")}) == 1
    logged = [entry.get("rubricate/hints") for entry in trainer.state.log_history]
    assert [count for count in logged if count is not None] == [1.5, 0]


def test_vllm_gets_every_prompt_and_does_not_discount_what_a_hint_taught(make, worth):
    """The stand-in answers as a server does: it reads only the first of `num_generations`."""
    trainer = make()

    def generate(prompts, num_generations, **_):
        read = [ids for ids in prompts[::num_generations] for _ in range(num_generations)]
        written = [[token for token in ids if token > HELD_OUT] + [1] for ids in read]
        certain = [[[0.0]] * len(ids) for ids in written]
        candidates = [[[token] for token in ids] for ids in written]
        return agents.as_trl_returns(read, written, certain, None, candidates)

    trainer.use_vllm, trainer._last_loaded_step = True, 0
    trainer.vllm_generation = SimpleNamespace(generate=generate, sleep=lambda: None)
    trainer.train()
    logged = trainer.state.log_history[0]
    assert list(trainer._logs["rewards"]["additive"]) == pytest.approx([1, 2 / 3, 1 / 3, 0])
    assert logged["sampling/importance_sampling_ratio/min"] == 1
    assert logged["grad_norm"] > 0


def test_trls_own_trainer_is_refused(make):
    with pytest.raises(InputError, match=r"needs rubricate\.trainers\.trl\.GRPOTrainer"):
        make(trl.GRPOTrainer).train()
