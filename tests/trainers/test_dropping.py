from hypothesis import given
from hypothesis import strategies as st

from rows import ruled
from rubricate.io import to_sample
from rubricate.trainers.grader import drop_criteria
from rubricate.trainers.options import Options
from rubricate.types import Rollout

RATES = st.sampled_from([0, 0.5, 0.99])


@given(st.lists(st.sampled_from([-2, 0, 1, 3]), min_size=3).filter(any), RATES, RATES, st.data())
def test_what_is_left_is_a_valid_rubric_that_still_guards(weights, criteria, dimensions, data):
    stages = [{"criteria": list(range(k, len(weights), 3))} for k in range(3)]
    stages[0]["critical"] = data.draw(st.booleans())
    example = to_sample(ruled("", weights, data.draw(st.sampled_from([stages, None]))))
    dimensions = dimensions if example.rubric.dimensions else 0
    options, step = Options(drop_criteria=criteria, drop_dimensions=dimensions), len(weights)

    left = drop_criteria(example, options, step)

    assert (
        left.rubric
        == drop_criteria(example.replace(rollout=Rollout.of("Other.")), options, step).rubric
    )
    assert (max(left.rubric.weights) > 0) == (max(weights) > 0)
    members = {d.name: {left.rubric[i] for i in d.criteria} for d in left.rubric.dimensions}
    for dimension in example.rubric.dimensions:
        before = {example.rubric[i] for i in dimension.criteria}
        if dimension.critical:
            assert members[dimension.name] == before
        elif dimension.name in members:
            assert {c for c in before if c.weight < 0} <= members[dimension.name] <= before


def test_the_rate_is_the_share_dropped_and_a_stale_description_goes():
    example = to_sample(ruled("", [1] * 400, [{"criteria": range(400), "description": "All."}]))
    left = drop_criteria(example, Options(drop_criteria=0.25), 0)
    assert 270 < len(left.rubric) < 330
    assert left.rubric.dimensions[0].description == ""
