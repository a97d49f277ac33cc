import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import TypeAdapter
from scipy import stats

from rubricate.stats import (
    ByPrompt,
    StoredAsChange,
    StoredAsOrder,
    difference,
    estimate,
    students_mean,
)


def sample(values, prompts=None):
    made = ByPrompt()
    for prompt, value in zip(prompts or range(len(values)), values, strict=True):
        made.add(str(prompt), value)
    return made


def ends(figure):
    return figure.low, figure.high


def test_a_means_interval_agrees_with_scipys_bca_and_students():
    values = np.random.default_rng(1).beta(2, 5, 400)
    found = estimate(sample(values))
    bca = stats.bootstrap([values], np.mean, rng=np.random.default_rng(2)).confidence_interval
    assert found.mean == values.mean()
    assert ends(found) == pytest.approx(bca, abs=0.002)
    assert ends(found) == pytest.approx(
        stats.ttest_1samp(values, 0).confidence_interval(), abs=0.002
    )


def test_a_difference_is_paired_and_uses_only_shared_prompts():
    random = np.random.default_rng(3)
    theirs = random.normal(0, 1, 300)
    ours = theirs + random.normal(0.02, 0.05, 300)
    found = difference([sample([*ours, 1000.0])], [sample(theirs)])
    assert (found.n, found.rose) == (300, True)
    assert ends(found) == pytest.approx(
        stats.ttest_rel(ours, theirs).confidence_interval(), abs=0.001
    )
    assert difference([sample([1], ["a"])], [sample([1], ["b"])]) is None


def test_the_interval_over_seeds_is_students():
    values = [0.31, 0.35, 0.29]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert ends(students_mean(values)) == pytest.approx(expected)
    assert ends(students_mean([0.3])) == (None, None)


def test_repeating_a_prompts_response_adds_no_certainty():
    values = list(np.random.default_rng(4).random(40))
    repeated = estimate(sample(values * 8, list(range(40)) * 8))
    assert ends(repeated) == pytest.approx(ends(estimate(sample(values))))


def test_a_clean_sweep_does_not_claim_certainty():
    assert ends(estimate(sample([1.0] * 20))) == pytest.approx((0.8389, 1.0), abs=1e-4)


def test_too_few_prompts_get_no_interval():
    assert ends(estimate(sample([0.1, 0.5, 0.9]))) == (None, None)


def test_an_average_counts_each_benchmark_once_after_clipping_it():
    assert estimate(sample([0.8] * 100), sample([-0.4] * 10), clip=True).mean == pytest.approx(0.4)


def test_intervals_cover_the_truth_in_simulation():
    random = np.random.default_rng(5)
    figures = [estimate(sample(random.beta(2, 5, 20))) for _ in range(400)]
    assert 0.92 <= np.mean([f.low <= 2 / 7 <= f.high for f in figures]) <= 0.98


@given(st.lists(st.tuples(st.floats(-2, 1), st.floats(-2, 1)), min_size=10, max_size=25))
def test_swapping_the_models_mirrors_the_difference(pairs):
    ours, theirs = ([sample(values)] for values in zip(*pairs, strict=True))
    forward, backward = difference(ours, theirs), difference(theirs, ours)
    assert forward.low <= forward.mean <= forward.high
    assert ends(forward) == pytest.approx((-backward.high, -backward.low), abs=1e-9)


@pytest.mark.parametrize(
    ("field", "stored"),
    [
        (StoredAsChange, {"mean": 0.5, "low": 0.25, "high": 0.75, "prompts": 9}),
        (StoredAsOrder, {"pairs": 9, "auc": 0.5, "interval": [0.25, 0.75]}),
        (StoredAsOrder, {"pairs": 9, "auc": 0.5, "interval": None}),
    ],
)
def test_an_estimate_keeps_the_keys_of_each_stored_result(field, stored):
    found = TypeAdapter(field).validate_python(stored)
    assert (found.mean, found.n) == (0.5, 9)
    assert TypeAdapter(field).dump_python(found, mode="json") == stored
