import asyncio

import pytest

from agents import Ranking
from fake_server import responses_in
from rubricate import InputError, Scorer
from rubricate.io import to_sample
from rubricate.trainers import monitor
from rubricate.trainers.grader import Grader, Step
from rubricate.trainers.options import Options


@pytest.fixture
def group(tenths, worth):
    def make(*points, **fields):
        row = {"prompt": "Help.", "rubric": tenths, "held_out": tenths[:2]} | fields
        return [to_sample(row | {"response": worth(n)}) for n in points]

    return make


def grade(judge, samples, reward="ranked", options=None, **step):
    grader = Grader(Scorer(reward, judge.url, "m"), Options.read(options or {}))
    return asyncio.run(grader.grade(samples, Step(**step)))


def shown(judge):
    """How many responses each request showed, of those that could show several."""
    return sorted(filter(None, (len(responses_in(body)) for body in judge.bodies)))


@pytest.mark.parametrize(("training", "sizes"), [(True, [3]), (False, [1, 1, 1])])
def test_training_compares_a_group_and_evaluation_does_not(serve, group, training, sizes):
    judge = serve()
    grade(judge, group(1, 2, 3), training=training)
    assert shown(judge) == sizes


def test_a_custom_reward_keeps_its_group_in_evaluation(serve, group):
    scores = grade(serve(), group(1, 2), Ranking(), training=False)
    assert [score.reward for score in scores] == [0.5, 1]


def test_a_row_with_no_rubric_trains_if_the_reward_allows_it(serve, group):
    judge, bare = serve(), group(1, 2, rubric=None)
    options = {"drop_criteria": 0.5, "drop_dimensions": 0.5, "held_out_every": 1}
    scores = grade(judge, bare, options=options)
    assert [(score.reward, score.held_out.reward) for score in scores] == [(0.9, 0.5), (0.9, 1)]
    with pytest.raises(InputError, match="no rubric"):
        grade(judge, bare, "additive")


def test_held_out_criteria_are_judged_when_due_and_never_rewarded(serve, group, tenths):
    tagged = [tenths[0], tenths[5] | {"tags": ["held_out"]}]
    judge, samples = serve(), group(1, 2, 3, 4, rubric=tagged, held_out=None)
    options = {"held_out_every": 2, "held_out_samples": 2}

    def checked(**arguments):
        scores = grade(judge, samples, "additive", options, **arguments)
        assert [score.reward for score in scores] == [1] * 4
        return [score.held_out.reward for score in scores if score.held_out]

    assert checked(number=2) == [0, 0]
    assert checked(number=2, size=8) == [0]
    assert checked(number=1) == checked(number=2, training=False) == []


@pytest.mark.parametrize(
    ("reward", "alone"), [("ranked", 0.41), (Ranking(), 0.3), ("additive", None)]
)
def test_a_relative_reward_has_an_absolute_figure_beside_held_out(serve, group, reward, alone):
    scores = grade(serve(), group(1, 5), reward, {"held_out_every": 1})
    metrics = monitor.batch_metrics(scores)
    assert (metrics["held_out"], metrics.get("reward_alone")) == (0.75, pytest.approx(alone))


@pytest.mark.parametrize(("relative", "absolute", "rings"), [(0.4, 0.9, 1), (0.9, 0.4, 0)])
def test_the_alarm_goes_by_the_absolute_figure(relative, absolute, rings):
    first = {"reward": 0.5, "reward_alone": 0.5, "held_out": 0.8, "held_out_error": 0.01}
    later = first | {"reward": relative, "reward_alone": absolute, "held_out": 0.3}
    assert monitor.alarm_rings([first, later]) == rings
