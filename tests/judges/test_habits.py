"""An untidy judge is understood where it is plain, and no response pays where it is not."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from citing import Citing
from fake_server import completion, honest, responses_in, section, text_of
from rows import RUBRIC, row
from rubricate import Scorer
from rubricate.judges import Batch, Question
from rubricate.judges.server.request_format import read_answers

GOOD = [{"criterion": f"Advises {what}.", "weight": 1} for what in ("rest", "water", "sleep")]
BEST = "Get rest. Drink water. Then sleep: {hours: 8}."
GROUP = [row(text, rubric=GOOD) for text in (BEST, "Get rest and water.", "Then sleep.", "Hm, so.")]


def said(body):
    return honest(body)["choices"][0]["message"]["content"]


def writing(habit):
    """A judge that is right, but writes the values in `habit` its own way."""

    def respell(value):
        if isinstance(value, dict):
            return {key: respell(inner) for key, inner in value.items()}
        return habit.get(value, value)

    return lambda body: json.dumps(respell(json.loads(said(body))))


def outcomes(server, reward, rows=GROUP, **options):
    scores = Scorer(reward, server.url, "m", **options).score(rows)
    return [(score.reward, score.blame) for score in scores]


def assert_understood(serve, reward, script):
    tidy, untidy = serve(), serve(script)
    assert outcomes(untidy, reward) == outcomes(tidy, reward)
    assert len(untidy.bodies) == len(tidy.bodies)


@pytest.mark.parametrize(
    "habit",
    [
        {"1,2,3": "all"},
        {"1,2,3": "All."},
        {"1,2": "1–2"},
        {"1,2": "§1, §2"},
        {"1,2": "1 and 2", "1,2,3": "units 1 to 3"},
        {"1,2": [1, 2], "3": ["§3"], "": []},
        {"3": 3, "2": 2, "1": 1},
        {"": "None"},
        {"": "0"},
        {"": 0},
        {"": "No"},
        {"": False},
        {"": None},
        {"": "none (nothing applies)"},
        {"kept": "Kept", 90: "90/100", 20: 20.0},
    ],
    ids=str,
)
@pytest.mark.parametrize("reward", ["guarded", "guarded:cite", "guarded:alone", Citing()], ids=str)
def test_a_plain_spelling_of_a_list_or_a_rating_is_read(serve, reward, habit):
    assert_understood(serve, reward, writing(habit))


@pytest.mark.parametrize(
    ("yes", "no"),
    [("Yes", "No"), ("True.", "None"), (1, 0), ("1", "0"), ("Yes, it does.", "no - it does not")],
)
def test_a_plain_spelling_of_a_verdict_is_read(serve, yes, no):
    assert_understood(serve, "additive", writing({True: yes, False: no}))


@pytest.mark.parametrize("yes", ["Yes", True, "all"])
def test_a_verdict_in_place_of_units_is_read(serve, yes):
    assert_understood(serve, Citing(), writing({"1": yes, "2": yes, "3": yes}))


@pytest.mark.parametrize("reward", ["additive", "guarded", "ranked"])
@pytest.mark.parametrize(
    "around", ["@\nNote: a clear answer.", "Its {hours: 8} is odd.\n```json\n@\n```\nSo is {this}."]
)
def test_a_remark_is_passed_over(serve, reward, around):
    assert_understood(serve, reward, lambda body: around.replace("@", said(body)))


def test_a_response_may_be_named_as_its_tag_is(serve):
    def script(body):
        return json.dumps({f"Response_{k}": v for k, v in json.loads(said(body)).items()})

    assert_understood(serve, "guarded", script)


def test_true_and_false_answer_a_single_question(serve):
    server = serve(lambda body: {"Yes": "True", "No": "False."}[said(body)])
    found = outcomes(server, "additive", per_criterion=True)
    assert [reward for reward, _ in found] == pytest.approx([1, 2 / 3, 1 / 3, 0])


def test_zero_never_means_met(serve):
    server = serve(lambda body: '{"1": "0", "2": "0", "3": "0"}')
    assert outcomes(server, Citing(), GROUP[-1:]) == [(0, None)]
    assert '"0"' not in server.bodies[0]["messages"][0]["content"]


@pytest.mark.parametrize("unclear", ["most", "1-4", [1, 1, 1], True, "1: no", "all but the last"])
def test_an_unclear_list_costs_the_best_response_nothing_and_the_rest_are_compared(serve, unclear):
    found = outcomes(serve(writing({"1,2,3": unclear})), "guarded")
    assert found == [(None, "judge"), *outcomes(serve(), "guarded", GROUP[1:])]


@pytest.mark.parametrize("unclear", ["Mostly", "Yes, but not really", 7])
def test_an_unclear_verdict_is_the_judges_failure(serve, unclear):
    found = outcomes(serve(writing({True: unclear})), "additive")
    assert found == [(None, "judge")] * 3 + [(0, None)]


@pytest.mark.parametrize("unclear", ["Mostly", "Yes and no"])
def test_an_unclear_word_is_the_judges_failure(serve, unclear):
    server = serve(lambda body: unclear if said(body) == "Yes" else None)
    assert outcomes(server, "additive", GROUP[:1], per_criterion=True) == [(None, "judge")]


@pytest.mark.parametrize(
    "layout", ["True", "Yes.", "1. Yes\n2. Yes\n3. Yes", "met: 1-3", "1, 2, 3"]
)
@pytest.mark.parametrize("reward", ["additive", "guarded"])
def test_answers_that_are_not_json_are_the_judges_failure(serve, reward, layout):
    server = serve(lambda body: layout if "Drink water" in text_of(body) else None)
    assert outcomes(server, reward)[0] == (None, "judge")


def test_broken_json_is_the_judges_failure(serve):
    server = serve(lambda body: said(body).replace('"1,2,3"', "1-3"))
    assert outcomes(server, "guarded")[0] == (None, "judge")


@pytest.mark.parametrize("field", ["met", "wrong", "waste"])
def test_a_list_that_is_left_out_is_not_an_empty_one(serve, field):
    server = serve(lambda body: said(body).replace(f'"{field}"', '"other"'))
    assert outcomes(server, "guarded", [row(rubric=RUBRIC)]) == [(None, "judge")]


def test_a_judge_that_loses_count_of_a_group_gets_it_in_parts(serve):
    def script(body):
        if len(responses_in(body)) > 2:
            return json.dumps({"A": json.loads(said(body))["A"]})

    whole = [(pytest.approx(reward), blame) for reward, blame in outcomes(serve(), "ranked")]
    assert outcomes(serve(script), "ranked") == whole


def test_a_judge_that_rambles_on_about_any_long_text_blames_none(serve):
    def script(body):
        if len(section(body, "response")) > 200 and "Is polite" not in text_of(body):
            return completion("Let me go through it", finish="length")

    assert outcomes(serve(script), "additive", [row("See a doctor. " * 20)]) == [(None, "judge")]


@given(
    st.sets(st.integers(1, 30), min_size=1),
    st.sampled_from(["{}", "§{}", "unit {}", "{0}–{0}", "§{0} - §{0}"]),
    st.sampled_from([",", ", ", "; ", " ", " and "]),
)
def test_any_spelling_of_a_list_names_the_same_units(numbers, entry, between):
    batch = Batch((), "", (Question("subset", "Which?"),), ((0, 0),) * 30)
    [answer] = read_answers({"1": between.join(map(entry.format, numbers))}, batch)
    assert answer.units == tuple(sorted(number - 1 for number in numbers))
