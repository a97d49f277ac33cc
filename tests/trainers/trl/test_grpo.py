"""The reward function inside a real GRPOTrainer, with scripted completions."""

import pytest

from rubricate import InputError, Scorer
from rubricate.trainers.trl import reward_function

trl = pytest.importorskip("trl")
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def step(tiny_policy, make_tokenizer, tenths, flaky, tmp_path):
    """One step on one prompt. Returns the trainer's record of it."""
    from datasets import Dataset

    def run(texts, *others, tokenizer=None, reward="additive", options=None, **settings):
        tokenizer = tokenizer or make_tokenizer()

        def scripted(prompts, trainer):
            ids = [tokenizer.encode(text) for text in texts]
            logprobs = [[0.0] * len(own) for own in ids]
            return {"prompt_ids": [[5]] * len(ids), "completion_ids": ids, "logprobs": logprobs}

        config = trl.GRPOConfig(
            str(tmp_path),
            max_steps=1,
            per_device_train_batch_size=len(texts),
            num_generations=len(texts),
            use_cpu=True,
            bf16=False,
            save_strategy="no",
            report_to="none",
            logging_steps=1,
            **settings,
        )
        rows = [{"prompt": [{"role": "user", "content": "Help."}], "rubric": tenths}]
        ours = reward_function(Scorer(reward, flaky.url, "m"), **options or {})
        trainer = trl.GRPOTrainer(
            str(tiny_policy),
            [ours, *others],
            config,
            Dataset.from_list(rows),
            processing_class=tokenizer,
            rollout_func=scripted,
        )
        trainer.train()
        rewards = pytest.approx(list(trainer._logs["rewards"]["additive"]))
        return rewards, list(trainer._logs["advantages"]), trainer.state.log_history[0]

    return run


def constant(completions, **_):
    return [0.0] * len(completions)


@pytest.mark.parametrize("others", [(), (constant,)])
@pytest.mark.parametrize("aggregation", ["sum_then_normalize", "normalize_then_sum"])
def test_a_judge_failure_has_no_advantage(step, worth, others, aggregation):
    texts = [f"{text} <end>" for text in (worth(8), worth(6), worth(7), "odd")]
    _, advantages, logged = step(texts, *others, multi_objective_aggregation=aggregation)
    assert advantages == pytest.approx([1.22, -1.22, 0, 0], abs=0.01)
    assert logged["rubricate/failures"] == 0.25


def test_a_cut_completion_gets_the_lowest_reward_unless_asked(step, worth):
    texts = [worth(5), f"{worth(5)} <end>"]
    rewards, _, logged = step(texts)
    assert rewards == [0, 0.5]
    assert logged["rubricate/truncated"] == 0.5
    assert step(texts, options={"truncated": "score"})[0] == [0.5, 0.5]


def test_the_length_penalty_counts_the_policys_tokens(step, worth):
    texts = [f"{worth(5)} <end>", f"{worth(5)} um um um <end>"]
    assert step(texts, reward="additive:length_budget=12")[0] == [0.5, 0.25]


SWITCH = "{% if enable_thinking is false %}<think> </think>{% endif %}"


@pytest.mark.parametrize(
    ("opening", "switches", "expected"),
    [
        ("", {}, [0.2, 0.1]),
        ("<think>", {}, [0.1, 0]),
        (SWITCH, {}, [0.1, 0.1]),
        (SWITCH, {"enable_thinking": False}, [0.2, 0.1]),
    ],
)
@pytest.mark.parametrize("special", [[], ["<think>", "</think>"]])
def test_reasoning_follows_the_template(step, make_tokenizer, opening, switches, expected, special):
    tokenizer = make_tokenizer(opening, extra_special_tokens=special)
    texts = ["<think> point0x </think> point1x <end>", "point0x <end>"]
    assert step(texts, tokenizer=tokenizer, chat_template_kwargs=switches)[0] == expected


def test_a_template_that_only_mentions_the_tags_proves_nothing(step, make_tokenizer):
    tokenizer = make_tokenizer("{# strips </think> from earlier turns #}")
    with pytest.raises(InputError, match="set `reasoning`"):
        step(["<think> um </think> point1x <end>", "um <end>"], tokenizer=tokenizer)
