from fractions import Fraction
from itertools import product
from math import prod

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rubricate import formulas

weight = st.integers(-10, 10).filter(bool)
share = st.floats(0, 1)


@st.composite
def graded(draw):
    weights = draw(st.lists(weight, min_size=1, max_size=8))
    met = draw(st.lists(st.booleans(), min_size=len(weights), max_size=len(weights)))
    homes = [draw(st.integers(0, 2)) for _ in weights]
    return weights, met, [[i for i, h in enumerate(homes) if h == k] for k in set(homes)]


def test_forks_worked_example():
    credits = formulas.unit_credits([[0, 1], [0, 3], []], 4)
    assert credits == [1, Fraction(1, 2), 0, Fraction(1, 2)]
    correct = [True, True, True, False]
    precision = sum(c >= Fraction(1, 2) and ok for c, ok in zip(credits, correct, strict=True)) / 4
    recall = formulas.additive([5, 3, 2], [1, 1, 0])
    assert (precision, recall) == (0.5, 0.8)
    assert formulas.f_beta(precision, recall, 1) == pytest.approx(0.6154, abs=5e-5)
    assert formulas.f_beta(precision, recall, 1.25) == pytest.approx(0.6482, abs=5e-5)


@given(graded(), st.data())
def test_prorubrics_marginal_pay(case, data):
    """Getting a criterion right pays W_k / ΣW times the chance that the rest of its group holds."""
    weights, _, groups = case
    chances = [data.draw(share) for _ in weights]
    target = data.draw(st.integers(0, len(weights) - 1))

    def expected_reward(target_holds):
        odds = [target_holds if i == target else p for i, p in enumerate(chances)]
        return sum(
            prod(p if q else 1 - p for q, p in zip(held, odds, strict=True))
            * formulas.conjunctive(
                weights, [q == (w > 0) for q, w in zip(held, weights, strict=True)], groups
            )
            for held in product([False, True], repeat=len(weights))
        )

    [group] = [g for g in groups if target in g]
    stage = sum(abs(weights[i]) for i in group) / sum(map(abs, weights))
    pay = stage * prod(chances[i] for i in group if i != target)
    assert expected_reward(1) - expected_reward(0) == pytest.approx(pay, abs=1e-9)


@given(graded(), st.integers(1, 50), st.data())
def test_rewards_are_bounded_monotone_and_free_of_scale(case, scale, data):
    weights, met, groups = case
    fixed = data.draw(st.integers(0, len(weights) - 1))
    better = [w > 0 if i == fixed else s for i, (w, s) in enumerate(zip(weights, met, strict=True))]
    for reward in (formulas.additive, lambda w, s: formulas.conjunctive(w, s, groups)):
        assert 0 <= reward(weights, met) <= reward(weights, better) <= 1
        assert reward([w * scale for w in weights], met) == pytest.approx(reward(weights, met))
        assert reward(weights, [w > 0 for w in weights]) == 1


@given(st.lists(st.sets(st.integers(0, 9))))
def test_each_matched_criterion_gives_exactly_one_credit(matches):
    assert sum(formulas.unit_credits(matches, 10)) == sum(map(bool, matches))


@given(share, share, st.floats(0.1, 10))
def test_f_beta_lies_between_its_terms(precision, recall, beta):
    value = formulas.f_beta(precision, recall, beta)
    assert min(precision, recall) - 1e-9 <= value <= max(precision, recall) + 1e-9
    assert formulas.f_beta(0, recall, beta) == formulas.f_beta(precision, 0, beta) == 0


def test_penalties_alone_start_at_one():
    assert [formulas.additive([-3, -1], met) for met in ([0, 0], [0, 1], [1, 1])] == [1, 0.75, 0]


def test_lengths_that_differ_are_an_error():
    with pytest.raises(ValueError, match="shorter"):
        formulas.additive([1, 2], [True])


def test_length_penalty_covers_the_second_half_of_the_budget():
    assert [formulas.length_penalty(n, 100) for n in (10, 50, 75, 100, 900)] == [
        0,
        0,
        0.25,
        0.5,
        0.5,
    ]
