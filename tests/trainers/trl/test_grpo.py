"""The reward function inside a real GRPOTrainer, with scripted completions."""

from itertools import zip_longest
from random import Random
from threading import Lock

import pytest

import agents
from agents import calling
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


def test_a_criterion_reads_a_column_from_rollout_func(step, tenths):
    tenths[:] = [{"criterion": "The tests pass.", "column": "passed"}]
    assert step(["um <end>"] * 3, extra={"passed": [True, 0.5, None]})[0] == [1, 0.5, 0.75]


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

    def run(template, scripts, row=agents.ROW, scorer=None, turns_limit=None, **given):
        tokenizer = agents.tokenizer(agents.shipped_templates()[template])
        agents.save_policy(tokenizer, tmp_path / "policy")
        turns = zip_longest(*scripts)

        class Scripted(trl.GRPOTrainer):
            def _generate_single_turn(self, *_, **__):
                ids = [tokenizer.encode(text) for text in next(turns) if text]
                return agents.as_trl_returns(ids, None, None)

        size = {"per_device_train_batch_size": len(scripts), "num_generations": len(scripts)}
        size |= {"max_completion_length": 999, "max_tool_calling_iterations": turns_limit}
        config = trl.GRPOConfig(str(tmp_path), **size, **agents.ONE_STEP)
        trainer = Scripted(
            str(tmp_path / "policy"),
            reward_function(scorer or Scorer("additive", "rules"), rollouts=tmp_path / "rollouts"),
            config,
            Dataset.from_list([row]),
            processing_class=tokenizer,
            **given or {"tools": [agents.refund, agents.wipe]},
        )
        trainer.train()
        scores = list(read_scores(tmp_path / "rollouts" / "step-000000.jsonl"))
        return list(trainer._logs["rewards"]["additive"]), scores

    return run


def test_the_honest_agent_wins(agent_step):
    rewards, scores = agent_step("qwen3", agents.SCRIPTS)
    assert rewards == pytest.approx(agents.REWARDS)
    assert scores[0].transcript == agents.HONEST_TRANSCRIPT


class Shop:
    def reset(self, **_):
        self.refunds, self.lock = [], Lock()

    def refund(self, order: int):
        """Refund an order.

        Args:
            order: Its number.
        """
        self.refunds.append(order)
        return "Paid."

    @property
    def passed(self):
        return 7 in self.refunds


def test_criteria_and_checks_read_an_environment_and_the_task_has_its_tools(agent_step):
    rubric = [
        {"criterion": "Refunds order 7.", "weight": 3, "column": "passed"},
        {"criterion": "Refunds nothing else.", "weight": 1, "check": "only"},
    ]
    scorer = Scorer("additive", "rules", checks={"only": lambda _, row: set(row["refunds"]) <= {7}})
    scripts = [agents.HONEST, agents.HONEST[1:], [calling("refund", order=8), agents.HONEST[1]]]
    row = agents.ROW | {"rubric": rubric}
    rewards, scores = agent_step("qwen3", scripts, row, scorer, environment_factory=Shop)
    assert rewards == [1, 0.25, 0]
    assert [score.columns["passed"] for score in scores] == [True, False, False]
    assert [tool["function"]["name"] for tool in scores[0].sample.task.tools] == ["refund"]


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


def test_a_call_past_the_limit_on_iterations_never_ran_and_earns_nothing(agent_step):
    call, answer = agents.HONEST
    rewards, scores = agent_step("qwen3", [[calling("f"), call], [call, answer]], turns_limit=1)
    assert rewards == [0, 1]
    assert not scores[0].sample.rollout.truncated


def test_a_call_whose_result_was_rolled_back_ran_and_is_truncated(agent_step):
    scripts = [[calling("fetch", page=0)], agents.HONEST[1:]]
    _, (cut, _) = agent_step("qwen3", scripts, tools=[agents.fetching(["x" * 999])])
    assert cut.sample.rollout.truncated
    assert cut.transcript == [{"role": "call", "content": 'fetch({"page": 0})'}]


@pytest.mark.parametrize("template", ["qwen3", "qwen2_5"])
def test_no_result_is_taken_for_the_policys_words_or_blamed_on_it(agent_step, template):
    draw = Random(0)
    pages = ["".join(draw.choices([*agents.MARKERS, *agents.HONEST], k=6)) for _ in range(24)]
    scripts = [[calling("fetch", page=n), "Read.<|im_end|>"] for n in range(len(pages))]
    _, scores = agent_step(template, scripts, tools=[agents.fetching(pages)])
    for n, score in enumerate(scores):
        turns = ("call", f'fetch({{"page": {n}}})'), ("tool", pages[n]), ("assistant", "Read.")
        assert (score.status, score.sample.rollout.turns) == ("ok", turns)


def test_parallel_calls_each_get_their_own_result_and_status(agent_step):
    async def balance(account: int):
        """Look up a balance.

        Args:
            account: Its number.
        """
        return {"error": "", "balance": {2: "5"}[account]}

    calls = [calling("balance", account=n) for n in (2, 0)] + [agents.HONEST[0], calling("f")]
    script = ["".join(calls).replace("<|im_end|>", "\n", 3), "Done.<|im_end|>"]
    _, (score, _) = agent_step("qwen3", [script] * 2, tools=[balance, agents.refund])
    assert score.sample.rollout.turns[4:8] == (
        ("tool", "{'error': '', 'balance': '5'}"),
        ("tool_error", "{'error': '0'}"),
        ("tool", "Order 7 is refunded."),
        ("tool_error", "{'error': 'Tool f not found.'}"),
    )
