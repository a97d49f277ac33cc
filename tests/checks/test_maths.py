import asyncio
import json
import random
from pathlib import Path

import pytest

from rubricate import InputError, Scorer
from rubricate.checks.builtin import math_verify
from rubricate.trainers.trl import reward_function
from rubricate.trainers.verl import compute_score

FORMS = Path(__file__).parents[2] / "benchmarks" / "data" / "maths-tuned.jsonl"


def row(response, answer, **args):
    right = {"criterion": "Is right.", "check": "math_verify", "args": {"answer": answer} | args}
    return {"prompt": "Solve it.", "response": response, "rubric": [right]}


@pytest.fixture(scope="module")
def scorer():
    return Scorer("additive", "rules")


def test_every_form_in_a_fresh_process(scorer):
    forms = [json.loads(line) for line in FORMS.read_text("utf-8").splitlines()]
    scores = scorer.score([row(form["response"], form["answer"]) for form in forms])
    assert [f for f, score in zip(forms, scores, strict=True) if score.reward != f["right"]] == []


def test_a_number_is_told_from_its_neighbour_at_any_size():
    draw = random.Random(0)
    for _ in range(40):
        digits, power = draw.randrange(100, 999), draw.randrange(-40, 40)
        key = float(f"{digits}e{power}")
        assert math_verify(rf"\boxed{{{digits / 100} \times 10^{{{power + 2}}}}}", key)
        assert not math_verify(rf"\boxed{{{digits + 1} \times 10^{{{power}}}}}", key)


def test_a_tolerance_is_a_share_of_the_key(scorer):
    rows = [row(rf"\boxed{{{n}e-11}}", 6.67e-11, tolerance=0.01) for n in (6.674, 6.7, 6.8)]
    assert [score.reward for score in scorer.score(rows)] == [1, 1, 0]


def test_a_number_in_a_call_or_its_result_is_no_answer(scorer):
    call = {"function": {"name": "calculate", "arguments": '{"sum": 42}'}}
    turns = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "42"}]
    said = [[*turns, {"role": "assistant", "content": text}] for text in ("Done.", "It is 42.")]
    assert [score.reward for score in scorer.score([row(t, 42) for t in said])] == [0, 1]


@pytest.mark.parametrize(
    "answer", ["", " ", r"\text{}", ["1", "2"], '["1"]', {"a": 1}, True, r"\frac{1}{", "2+"]
)
def test_a_bad_key_is_refused_before_any_row_is_scored(scorer, answer):
    with pytest.raises(InputError, match=r"row 2.*rubric\[0\].*the answer"):
        scorer.check([row("1", 1), row("1", answer)])


def test_under_a_trainer_a_bad_key_is_never_the_responses_fault(scorer):
    bad = row("1", r"\frac{1}{")
    with pytest.raises(InputError, match="not valid LaTeX"):
        function = reward_function(scorer)
        asyncio.run(function(prompts=["Go."], completions=["1"], rubric=[bad["rubric"]]))
    with pytest.raises(InputError, match="not valid LaTeX"):
        asyncio.run(compute_score("x", "1", "", bad, reward="additive", judge="rules"))


def test_a_users_own_check_of_that_name_is_not_tried_on_nothing():
    own = Scorer("additive", "rules", checks={"math_verify": lambda text, answer: int(text) == 1})
    assert own.score([row("1", [1])])[0].reward == 1


@pytest.mark.parametrize(
    ("given", "key", "is_right"),
    [
        (r"2500 \text{ J}", r"2.5 \text{ kJ}", True),
        (r"2.5 \text{ J}", r"2.5 \text{ kJ}", False),
        (r"36 \text{ km/h}", r"10 \text{ m/s}", True),
        (r"340\ \mathrm{m\,s^{-1}}", r"340 \text{ m/s}", True),
        (r"90 \text{ minutes}", r"1.5 \text{ hours}", True),
        ("9.11 × 10⁻³¹ kg", "9.11e-31", True),
        (r"6 \text{m^9^9^9^9}", r"5 \text{ m}", False),
        (r"\frac{\sqrt{L}}{\sqrt{g}}", r"\sqrt{\frac{L}{g}}", True),
        ("x", r"\sqrt{x^2}", False),
    ],
)
def test_the_same_quantity_in_other_units_or_another_form(given, key, is_right):
    assert math_verify(rf"\boxed{{{given}}}", key) == is_right
