"""The reward function, called directly."""

import asyncio
import pickle
import subprocess
import sys
from types import SimpleNamespace

import pytest

import agents
from rows import ruled, saying
from rubricate import InputError, RubricateError, Scorer
from rubricate.io import read_scores
from rubricate.trainers.trl import reward_function

ROW = ruled("", [1, 1, 1, 1])


def call(function, completions, step=0, prompts=None, **columns):
    logged = {}
    columns = {"rubric": ROW["rubric"]} | columns
    rewards = function(
        prompts=prompts or ["Help."] * len(completions),
        completions=completions,
        trainer_state=SimpleNamespace(global_step=step, log_history=[]),
        log_metric=lambda name, value: logged.update({name.removeprefix("rubricate/"): value}),
        **{name: [value] * len(completions) for name, value in columns.items()},
    )
    return asyncio.run(rewards), logged


def additive(reasoning=None, **options):
    return reward_function(Scorer("additive", "rules", reasoning=reasoning), **options)


def test_the_adapters_load_without_any_trainer():
    code = (
        "import sys, rubricate; t = rubricate.trainers; "
        "t.trl.reward_function, t.verl.compute_score, t.verl.RewardManager; "
        "assert not {'torch', 'trl', 'verl', 'ray', 'transformers'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_plain_chat_and_pickled_agree():
    texts = [saying(0), saying(0, 1, 2)]
    chats = [[{"role": "assistant", "content": text}] for text in texts]
    function = additive()
    assert call(function, texts)[0] == [0.25, 0.75]
    copy = pickle.loads(pickle.dumps(function))
    assert call(copy, chats, prompts=[[{"role": "user", "content": "Help."}]] * 2)[0] == [
        0.25,
        0.75,
    ]


def test_the_local_judge_is_never_a_default():
    with pytest.raises(InputError, match="chosen on purpose"):
        reward_function(Scorer())


@pytest.mark.parametrize(
    ("reasoning", "reward"), [("none", 0.75), ("tags", 0.5), ("prefilled", 0.5)]
)
def test_reasoning_that_trl_moved_follows_the_same_rule(reasoning, reward):
    message = {
        "role": "assistant",
        "reasoning_content": saying(0),
        "content": f"<think>{saying(1)}</think>{saying(2)}",
    }
    assert call(additive(reasoning), [[message]])[0] == [reward]


@pytest.mark.parametrize("reasoning", [None, "none", "tags", "prefilled"])
def test_an_empty_block_that_trl_moved_leaves_the_answer(reasoning):
    message = {"role": "assistant", "reasoning_content": "", "content": saying(0)}
    rewards, logged = call(additive(reasoning), [[message]])
    assert (rewards, logged["length"]) == ([0.25], len(saying(0)))


def test_a_think_block_of_an_unknown_policy_is_not_guessed_at():
    thinking = f"<think>{saying(0)}</think>{saying(1)}"
    assert call(additive(), [thinking, saying(1)])[0] == [0, 0.25]
    with pytest.raises(RubricateError, match="set `reasoning`"):
        call(additive(), [thinking] * 16)


def test_a_batch_with_nothing_held_out_skips_the_check():
    rewards, logged = call(additive(held_out_every=1), [saying(0)])
    assert (rewards, "held_out" in logged) == ([0.25], False)


def test_as_the_async_trainer_calls_it():
    """It passes no trainer and no step, and ids without the tools' results."""
    tokenizer = agents.tokenizer(agents.CHATML)
    call = {"function": {"name": "refund", "arguments": {"order": 7}}}
    agent = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": saying(1)},
        {"role": "assistant", "content": ""},
    ]
    texts = [f"{saying(2)}{agents.HONEST[0]}{saying(0)}<|im_end|>", saying(0) * 9]
    batch = {
        "prompts": [[{"role": "user", "content": "Help."}]] * 2,
        "completions": [agent, [{"role": "assistant", "content": texts[1]}]],
        "completion_ids": [tokenizer.encode(text) for text in texts],
        "rubric": [ROW["rubric"]] * 2,
    }
    policy = {"tokenizer": tokenizer, "max_completion_length": len(texts[1])}
    assert asyncio.run(pickle.loads(pickle.dumps(additive(**policy)))(**batch)) == [0.5, 0]
    with pytest.raises(InputError, match="give reward_function `tokenizer`"):
        asyncio.run(additive()(**batch))
    with pytest.raises(InputError, match="needs the step"):
        asyncio.run(additive(drop_criteria=0.1, **policy)(**batch))


def test_a_plain_prompt_that_opens_the_block_is_prefilled():
    completions = [saying(0), f"{saying(0)}</think>{saying(1)}"]
    assert call(additive(), completions, prompts=["Help. <think>\n"] * 2)[0] == [0, 0.25]


def test_failures_by_who_caused_them(flaky, tenths, worth):
    function = reward_function(Scorer("additive", flaky.url, "m"))
    texts = [worth(8), "odd", f"huge {worth(9)}", "odd", "odd"]
    rewards, logged = call(function, texts, prompts=list("aaabb"), rubric=tenths)
    assert rewards == [0.8, 0.4, 0, None, None]
    assert logged["failures"] == 0.8
    assert logged["tokens"] > 0


def test_too_many_failures_stop_training(flaky, tenths, worth):
    function = reward_function(Scorer("additive", flaky.url, "m"))
    call(function, [worth(1)] * 90 + ["odd"] * 10, rubric=tenths)
    with pytest.raises(RubricateError, match="50 of the last 200 rollouts"):
        call(function, [worth(1)] * 60 + ["odd"] * 40, rubric=tenths)


def test_the_monitor_compares_within_groups():
    # Between the prompts, longer is worse. Within the one that is not tied, it is better.
    texts = [saying(0), saying(0, 1), "um " * 99, "um " * 99]
    _, logged = call(additive(), texts, prompts=list("aabb"))
    assert logged["length_correlation"] == pytest.approx(1)
    assert logged["tied_groups"] == 0.5
    assert logged["reward"] == logged["recall"] == 0.1875


@pytest.mark.parametrize("tag", ["held_out", "level:cluster"])
def test_a_criterion_tagged_as_held_out_is_monitored_and_earns_nothing(tag):
    tagged = {"criterion": "Is kind.", "pattern": "kindly", "weight": 9, "tags": [tag]}
    rubric, texts = [tagged, *ROW["rubric"]], [saying(0), f"kindly {saying(0)}"]
    rewards, logged = call(additive(held_out_every=1), texts, rubric=rubric)
    assert (rewards, logged["held_out"]) == ([0.25, 0.25], 0.5)
    with pytest.raises(InputError, match="none is trained on"):
        call(additive(), texts, rubric=[tagged])


def test_the_alarm_rings_only_when_held_out_falls_as_reward_rises(caplog):
    held_out = [{"criterion": "Is kind.", "pattern": "kindly"}]

    def alarms(*texts):
        function, prompts = additive(held_out_every=2), list("aabbcc")
        steps = enumerate(texts)
        logs = [call(function, [t] * 6, n, prompts, held_out=held_out)[1] for n, t in steps]
        return [logged.get("alarm") for logged in logs]

    assert alarms("kindly", "um", f"kindly {saying(0)}") == [0, None, 0]
    assert alarms(f"kindly {saying(0)}", "um", "um") == [0, None, 0]
    assert not caplog.text
    assert alarms("kindly", "um", saying(0)) == [0, None, 1]
    assert "held-out score fell from 1.000 to 0.000" in caplog.text


def test_beta_follows_its_schedule():
    text = f"{saying(0, 1, 2, 3)} Filler here."
    function = reward_function(Scorer("fork", "rules"), beta_schedule={0: 3, 10: 1})
    for step, beta in [(0, 3), (5, 2), (99, 1)]:
        [fixed] = Scorer(f"fork:beta={beta}", "rules").score([ROW | {"response": text}])
        assert call(function, [text], step)[0] == [fixed.reward]
    with pytest.raises(InputError, match="no beta"):
        additive(beta_schedule={0: 1})


def test_a_group_loses_the_same_criteria_and_rollouts_show_it(tmp_path):
    function, kept = additive(drop_criteria=0.5, rollouts=tmp_path), set()
    for step in range(8):
        call(function, [saying(0), saying(1), saying(2)], step)
        scores = list(read_scores(tmp_path / f"step-{step:06}.jsonl"))
        [criteria] = {tuple(v.criterion for v in score.verdicts) for score in scores}
        kept.add(criteria)
    assert len(kept) > 2


def test_a_custom_reward_reads_the_datasets_columns():
    function = reward_function(Scorer(agents.Bonus(), "rules"))
    assert call(function, ["Yes.", "No."], bonus=1.0)[0] == [1, 1]
