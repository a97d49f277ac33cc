from hypothesis import given
from hypothesis import strategies as st

from rubricate import loop
from rubricate.judges.local.locate import MOST_UNITS, supplying_units


def locate(*sufficient):
    async def supplies(sets):
        return [any(needed <= set(some) for needed in sufficient) for some in sets]

    return loop.run(supplying_units(list(range(20)), supplies))


@given(st.sets(st.integers(0, 19), min_size=1, max_size=7))
def test_finds_exactly_the_needed_units_or_leaves_it_to_the_whole(needed):
    assert locate(needed) == (sorted(needed) if len(needed) <= MOST_UNITS else [])


def test_prefers_one_unit_and_then_the_earliest():
    assert locate({0, 1}, {15}, {9}) == [9]
    assert locate({2, 12}, {4, 7}) == [4, 7]
