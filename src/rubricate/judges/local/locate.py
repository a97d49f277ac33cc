"""Find the fewest units that supply a statement, by asking about sets of them."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence

from rubricate.judges.local.wording import stems

Supplies = Callable[[Sequence[Sequence[int]]], Awaitable[list[bool]]]

MOST_UNITS = 4
"""What takes more units than this is done by the response as a whole."""

_TRIED_TOGETHER = 6
_SEVERAL_POINTS = re.compile(r"\band\b|[,;.] ")


async def supplying_units(
    statement: str, units: Mapping[int, str], supplies: Supplies
) -> list[int]:
    """The first unit that suffices, else the earliest set from which none can be dropped.

    All of `units` together are known to suffice. Those with the statement's words are tried first.
    """
    shares = _shares_of_words(statement, units)
    most = max(shares.values(), default=0)
    likely = [unit for unit in units if shares[unit] > most / 2]
    if len(units) == 1 or (len(likely) == 1 and most == 1):
        return likely or list(units)
    for unit in likely:
        if (await supplies([[unit]]))[0]:
            return [unit]
    if likely and not _SEVERAL_POINTS.search(statement):
        # "Keep feeding" makes the point, though it takes another unit to say who is fed.
        closest = max(likely, key=shares.__getitem__)
        if not (await supplies([[unit for unit in units if unit != closest]]))[0]:
            return [closest]
    others = [unit for unit in units if unit not in likely]
    for start in range(0, len(others), _TRIED_TOGETHER):
        some = others[start : start + _TRIED_TOGETHER]
        if True in (enough := await supplies([[unit] for unit in some])):
            return [some[enough.index(True)]]
    return await _earliest_set(list(units), supplies)


def _shares_of_words(statement: str, units: Mapping[int, str]) -> dict[int, float]:
    """How much of the statement each unit has. A word counts for less the more units have it."""
    wanted = sorted(stems(statement))
    found = {unit: stems(text) for unit, text in units.items()}
    counts = Counter(stem for own in found.values() for stem in own)
    weights = {stem: 1 / max(1, counts[stem]) for stem in wanted}
    total = sum(weights.values()) or 1
    return {u: sum(weights[s] for s in wanted if s in own) / total for u, own in found.items()}


async def _earliest_set(units: Sequence[int], supplies: Supplies) -> list[int]:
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
