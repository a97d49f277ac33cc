"""Rows are compared only if they share a prompt and a whole rubric, wherever they stand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rubricate import Score, Scorer
from rubricate.rewards import Reward


class Census(Reward):
    """Notes the ids in each sample's group, and the rubric that the group was given."""

    name = "census"

    async def measure(self, sample, response, judge):
        raise NotImplementedError

    async def score_group(self, group, judge):
        notes = [str([sample.id for sample in group.samples]), str(group.rubric.fields)]
        return [Score(reward=0.0, notes=notes) for _ in group.samples]


CRITERIA = [
    {"pattern": "a"},
    {"pattern": "b"},
    {"check": "math_verify", "args": {"answer": 1}},
    {"check": "math_verify", "args": {"answer": 2}},
]


@pytest.fixture(scope="module")
def census():
    """One scorer serves every example, since each new one starts a process for its checks."""
    return Scorer(Census(), "rules")


@given(
    st.lists(
        st.tuples(st.sampled_from("AB"), st.sampled_from(CRITERIA), st.sampled_from([None, 1]))
    )
)
def test_scattered_groups_are_scored_whole_and_come_back_in_order(census, kinds):
    rows = [
        {"id": n, "prompt": prompt, "response": "a", "rubric": [{"criterion": "Is right.", **how}]}
        | {"group": group}
        for n, (prompt, how, group) in enumerate(kinds)
    ]
    for scores in (census.stream(rows), census.score(rows)):
        for n, (score, row) in enumerate(zip(scores, rows, strict=True)):
            together = [other for other, kind in enumerate(kinds) if kind == kinds[n]]
            assert (score.id, score.notes) == (n, [str(together), str({"rubric": row["rubric"]})])
