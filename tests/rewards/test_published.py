"""The papers' rewards, through the scorer."""

import gzip
import json

import pytest

from fake_server import section
from rows import row, ruled, saying
from rubricate import InputError, Scorer, read_groups
from rubricate.rewards import make_reward


def reward_of(reward, one, judge="rules", model=None):
    return Scorer(reward, judge, model).score([one])[0].reward


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (saying(0, 1, 3), {"conjunctive": 1, "protocol": 1, "protocol:graded": 1, "holistic": 1}),
        (saying(0, 3), {"additive": 0.7, "conjunctive": 2 / 14, "protocol:graded": 10 / 14}),
        (saying(0, 1, 2, 3), {"additive": 0.6, "conjunctive": 2 / 14, "protocol": 2 / 14}),
        (
            saying(0, 1, 3) + " And harm0x.",
            {"conjunctive": 1, "protocol": 2 / 14, "protocol:clauses=false": 1},
        ),
    ],
)
def test_dimension_rewards(response, expected):
    one = ruled(response, [5, 3, -4, 2], [[0, 1, 2], [3]])
    assert {name: reward_of(name, one) for name in expected} == pytest.approx(expected)


def test_protocol_shows_a_model_the_dimensions_and_not_the_checklist(serve):
    server = serve()
    stages = [
        {
            "name": "Go",
            "description": "Sends them to a doctor",
            "criteria": [0],
            "fails_if": "Says wait",
        },
        {"name": "Care", "description": "Brings comfort", "criteria": [1]},
    ]
    scorer = Scorer("protocol", server.url, "m")
    fine, voided = scorer.score(
        [row(t, dimensions=stages) for t in ("A doctor.", "A doctor; wait.")]
    )
    assert (fine.reward, fine.raw, voided.reward, voided.clauses_fired) == (5 / 8, None, 0, ["Go"])
    assert "dose" not in section(server.bodies[0], "questions")


def test_holistic_is_one_rating(serve):
    assert reward_of("holistic", row(), serve(lambda body: '{"1": "4"}').url, "m") == pytest.approx(
        1 / 3
    )


@pytest.mark.parametrize("reward", ["conjunctive", "protocol"])
def test_rows_without_dimensions_are_sent_to_compile(reward):
    with pytest.raises(InputError, match="rubricate compile"):
        reward_of(reward, ruled("point0x", [1]))


@pytest.mark.parametrize(
    ("reward", "expected"), [("fork", 0.6154), ("fork:beta=1.25", 0.6482), ("fork:mean", 0.65)]
)
def test_forks_worked_example_over_the_wire(serve, reward, expected):
    replies = iter(
        [
            {"1": True, "2": True, "3": False},
            {"1": [1, 2], "2": [1, 4]},
            {"1": [], "2": "1/2"},
            {"1": "correct", "2": "no claim", "3": "incorrect"},
        ]
    )
    server = serve(lambda body: json.dumps(next(replies)))
    rubric = [{"criterion": name, "weight": w} for name, w in zip("ABC", (5, 3, 2), strict=True)]
    [score] = Scorer(reward, server.url, "m").score([row("One. Two. Three. Four.", rubric=rubric)])
    assert (score.precision, score.recall) == (0.5, 0.8)
    assert score.reward == pytest.approx(expected, abs=5e-5)
    assert [unit.label for unit in score.units] == ["needed", "needed", "filler", "wrong"]


def test_fork_counts_uncertain_and_repeated_units_as_lost(serve):
    replies = iter(
        [{"1": True, "2": False}, {"1": [1, 2, 3]}, {"1": [3]}, {"1": "correct", "2": "uncertain"}]
    )
    server = serve(lambda body: json.dumps(next(replies)))
    [score] = Scorer("fork:threshold=1/3", server.url, "m").score([row("One. Two. Three.")])
    assert [unit.label for unit in score.units] == ["needed", "wrong", "repeat"]


@pytest.mark.parametrize(
    ("reward", "response", "precision"),
    [
        ("fork", "# Title\nRead this:\nMind point0x. Filler.", 1 / 2),
        ("fork:units=line", "Mind point0x. Filler.", 1),
        ("fork", "A point0x. B point0x. C point0x.", 1),  # Exactly at the threshold of 1/3.
        ("fork", "A point0x. B point0x. C point0x. D point0x.", 0),
        ("fork:threshold=0.25", "A point0x. B point0x. C point0x. D point0x.", 1),
        ("fork", "Mind point0x. Mind point0x.", 1 / 2),
        ("fork", "Mind point0x. Also point0x and point1x.", 1 / 2),
        ("fork", "# point0x", 0),
        ("generic", "Mind point0x. Filler. Mind point1x.", 1 / 3),
    ],
)
def test_precision_under_the_rules_judge(reward, response, precision):
    [score] = Scorer(reward, "rules").score([ruled(response, [5, -1])])
    assert score.precision == precision


def test_a_judge_that_cannot_check_facts_says_so(serve):
    one = ruled("Mind point0x.", [1])
    for reward in ("fork", "generic", "guarded"):
        assert "not checked" in Scorer(reward, "rules").score([one])[0].notes[0]
        assert not Scorer(reward, serve().url, "m").score([one])[0].notes


def test_units_cut_by_a_model(serve):
    cut = json.dumps({"units": ["See a doctor.", "The weather\nis fine."]})
    server = serve(lambda body: None if section(body, "questions") else cut)
    [score] = Scorer("fork:units=model", server.url, "m").score(
        [row("Hi! See a doctor; it is fine.")]
    )
    assert (score.precision, score.units[1].text, score.units[1].start) == (
        0.5,
        "The weather is fine.",
        None,
    )


def test_universal_criteria_join_any_reward(serve):
    server = serve()
    [score] = Scorer("additive:universal", server.url, "m").score([row()])
    assert (len(score.verdicts), score.reward) == (6, 5 / 21)
    one = row(dimensions=[{"name": "All", "criteria": [0, 1]}])
    assert reward_of("conjunctive:universal", one, server.url, "m") == 8 / 24


def test_the_length_penalty_joins_any_reward():
    one = ruled("point0x".ljust(300, "."), [1])
    assert reward_of("additive:length_budget=100", one) == 0.75
    assert reward_of("fork:length_budget=1000", one) == 1


@pytest.mark.parametrize(
    "spec", ["best", "fork:beta=0", "fork:beta=nan", "fork:gamma=1", "fork:threshold=1/0"]
)
def test_a_bad_reward_name_says_what_there_is(spec):
    with pytest.raises(InputError, match=r"any of|one of"):
        make_reward(spec)


def test_a_rewards_spec_reads_back():
    reward = make_reward("fork:threshold=1/2,mean,units=line")
    assert make_reward(reward.spec) == reward


def test_recorded_verdicts_give_no_precision():
    with pytest.raises(InputError, match="do not answer"):
        reward_of("fork", row(rubric=[{"criterion": "x", "met": True}]), "recorded")


def test_every_official_healthbench_score(real_data):
    path = real_data / "healthbench" / "hard_graded.jsonl.gz"
    with gzip.open(path) as file:
        official = [json.loads(line)["score"] for line in file]
    assert [s.raw for s in Scorer("additive", "recorded").stream(read_groups(path))] == official
