"""`compute_score` as verl calls it. These need no verl."""

import asyncio
import json

import pytest

from agents import BonusAlone, Ranking
from fake_server import responses_in
from rows import ruled, saying
from rubricate import InputError
from rubricate.trainers.verl import compute_score


def test_a_mixed_batch_has_the_same_scalar_keys_and_a_neutral_failure(flaky, tenths, worth):
    settings = {"reward": "additive", "judge": flaky.url, "model": "m"}
    samples = [("odd", tenths), (worth(8), tenths), (worth(6), tenths), (worth(1), tenths[:2])]

    async def batch():
        calls = (
            compute_score("x", text, json.dumps(rubric), {"prompt": "Help."}, **settings)
            for text, rubric in samples
        )
        return await asyncio.gather(*calls)

    results = asyncio.run(batch())
    assert [result["score"] for result in results] == pytest.approx([0.7, 0.8, 0.6, 0.5])
    assert [result["failures"] for result in results] == [1, 0, 0, 0]
    assert len({tuple(result) for result in results}) == 1
    assert {type(value) for result in results for value in result.values()} == {float}


def test_a_reference_answer_is_not_mistaken_for_the_rubric():
    extra_info = ruled("", [1, 1])
    call = compute_score("x", saying(0), '["A reference."]', extra_info, judge="rules")
    assert asyncio.run(call)["recall"] == 0.5


def test_an_agents_turns_are_refused():
    with pytest.raises(InputError, match="use RewardManager"):
        asyncio.run(compute_score("x", "Hi.", "", ruled("", [1]) | {"num_turns": 4}, judge="rules"))


@pytest.mark.parametrize("text", ["point0x</think>Hi.", "analysisSay point0x.assistantfinalHi."])
def test_reasoning_that_cannot_be_cut_earns_nothing_and_stops_nothing(text):
    result = asyncio.run(compute_score("x", text, "", ruled("", [1]), judge="rules"))
    assert (result["score"], result["failures"]) == (0, 1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "chosen on purpose"),
        ({"judge": "rules", "drop_criteria": 0.1}, "use RewardManager"),
        ({"judge": "rules", "reward": Ranking()}, "one at a time"),
        ({"judge": "rules"}, "no prompt"),
    ],
)
def test_what_it_cannot_do_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        asyncio.run(compute_score("x", "Hello.", "", {}, **settings))


def test_ranked_grades_each_rollout_alone(serve, worth):
    judge = serve()
    settings = {"reward": "ranked", "judge": judge.url, "model": "m"}

    async def batch():
        calls = (compute_score("x", worth(n), None, {"prompt": "Hi."}, **settings) for n in (1, 2))
        return [result["score"] for result in await asyncio.gather(*calls)]

    assert asyncio.run(batch()) == [0.9, 0.9]
    assert [len(responses_in(body)) for body in judge.bodies] == [1, 1]


def test_a_custom_reward_reads_the_rows_columns():
    extra_info = ruled("", [1]) | {"bonus": 1.0}
    call = compute_score("x", "Rest.", "", extra_info, judge="rules", reward=BonusAlone())
    assert asyncio.run(call)["score"] == 1
