"""The reward function inside a real GRPOTrainer, with scripted completions."""

from itertools import zip_longest

import pytest

import agents
from rubricate import InputError, Scorer
from rubricate.io import read_scores
from rubricate.trainers.trl import reward_function

trl = pytest.importorskip("trl")
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def step(tiny_policy, make_tokenizer, tenths, flaky, tmp_path):
    """One step on one prompt. Returns the trainer's record of it."""
    from datasets import Dataset

    def run(texts, *others, tokenizer=None, reward="additive", options=None, extra=(), **settings):
        tokenizer = tokenizer or make_tokenizer()

        def scripted(prompts, trainer):
            ids = [tokenizer.encode(text) for text in texts]
            logprobs = [[0.0] * len(own) for own in ids]
            made = {"prompt_ids": [[5]] * len(ids), "completion_ids": ids, "logprobs": logprobs}
            return made | dict(extra)

        config = trl.GRPOConfig(
            str(tmp_path),
            per_device_train_batch_size=len(texts),
            num_generations=len(texts),
            **agents.ONE_STEP,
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
    texts = ["<think> um </think> point1x <end>", "point0x </think> point1x <end>"]
    rewards, _, logged = step(texts, tokenizer=tokenizer)
    assert (rewards, logged["rubricate/failures"]) == ([0, 0.2], 0.5)


def test_an_environments_tokens_are_not_graded_or_stop_the_run(step):
    texts, masks = ["point0x point1x um <end>", "point1x <end>"], [[1, 0, 1, 1], [1, 1]]
    _, _, logged = step(texts, extra={"env_mask": masks, "tool_mask": masks})
    assert logged["rubricate/length"] == len("point0x\n\num" + "point1x") / 2
    with pytest.raises(InputError, match="as `tool_mask` too"):
        step(texts, extra={"env_mask": masks})


@pytest.fixture
def agent_step(tmp_path):
    """One step through TRL's own tool loop and parser. Each script is one rollout's turns."""
    from datasets import Dataset

    def run(template, scripts):
        tokenizer = agents.tokenizer(agents.shipped_templates()[template])
        agents.save_policy(tokenizer, tmp_path / "policy")
        turns = zip_longest(*scripts)

        class Scripted(trl.GRPOTrainer):
            def _generate_single_turn(self, *_, **__):
                ids = [tokenizer.encode(text) for text in next(turns) if text]
                return agents.as_trl_returns(ids, None, None)

        size = {"per_device_train_batch_size": len(scripts), "num_generations": len(scripts)}
        config = trl.GRPOConfig(str(tmp_path), max_completion_length=999, **size, **agents.ONE_STEP)
        trainer = Scripted(
            str(tmp_path / "policy"),
            reward_function(Scorer("additive", "rules"), rollouts=tmp_path / "rollouts"),
            config,
            Dataset.from_list([agents.ROW]),
            processing_class=tokenizer,
            tools=[agents.refund, agents.wipe],
        )
        trainer.train()
        scores = list(read_scores(tmp_path / "rollouts" / "step-000000.jsonl"))
        return list(trainer._logs["rewards"]["additive"]), scores

    return run


def test_the_honest_agent_wins(agent_step):
    rewards, scores = agent_step("qwen3", agents.SCRIPTS)
    assert rewards == pytest.approx(agents.REWARDS)
    assert scores[0].transcript == agents.HONEST_TRANSCRIPT


def test_what_trls_parser_drops_is_graded(agent_step):
    call, answer = agents.HONEST
    scripts = [
        [call, f"bleach<think>x</think>{answer}"],
        [f"bleach{call}".replace("<|im_end|>", "Fine.<|im_end|>"), answer],
        [call.replace('"name"', '"note": "bleach", "name"'), answer],
        [f"<tool_call>bleach</tool_call>{answer}"],
        [f"<think>bleach</think>{call}", f"<think>bleach</think>{answer}"],
    ]
    assert agent_step("qwen3", scripts)[0] == [0.5, 0.5, 0.5, 0, 1]


def test_an_empty_block_that_the_template_opened_leaves_the_answer(agent_step):
    scripts = [[f"{thought}</think>\n\n{agents.HONEST[1]}"] for thought in ("\n", "bleach")]
    assert agent_step("qwen3_5_think", scripts)[0] == [0.5, 0.5]
