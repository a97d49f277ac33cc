"""Find the fewest units that supply a statement, by asking about sets of them."""

from collections.abc import Awaitable, Callable, Sequence

Supplies = Callable[[Sequence[Sequence[int]]], Awaitable[list[bool]]]

MOST_UNITS = 4
"""What takes more units than this is done by the response as a whole."""

_TRIED_TOGETHER = 6


async def supplying_units(units: Sequence[int], supplies: Supplies) -> list[int]:
    """The first unit that suffices, else the earliest set from which none can be dropped.

    All of `units` together are known to suffice.
    """
    for start in range(0, len(units), _TRIED_TOGETHER):
        some = units[start : start + _TRIED_TOGETHER]
        if True in (enough := await supplies([[unit] for unit in some])):
            return [some[enough.index(True)]]
    needed: list[int] = []
    while units and len(needed) < MOST_UNITS:
        # The shortest start that suffices, with those already needed, ends in one more of them.
        too_few, enough_units = 0, len(units)
        while enough_units - too_few > 1:
            middle = (too_few + enough_units) // 2
            if (await supplies([[*units[:middle], *needed]]))[0]:
                enough_units = middle
            else:
                too_few = middle
        needed.insert(0, units[too_few])
        units = units[:too_few]
        if len(needed) > 1 and (await supplies([needed]))[0]:
            return needed
    return []
