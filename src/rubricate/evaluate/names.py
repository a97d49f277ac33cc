"""A model's name says which seed and which step it is: "guarded-seed1/checkpoint-50"."""

import re
from collections import defaultdict
from collections.abc import Sequence

from rubricate.errors import InputError

_SEED = re.compile(r"(?:^|[-_/ .])seed[-_ ]?(\d+)(?=$|[-_/ .])")
_STEP = re.compile(r"(?:^|[-_/ .])(?:checkpoint|global_step|step)[-_ ]?(\d+)$")


def split_seed(name: str) -> tuple[str, int | None]:
    return _split(_SEED, name)


def split_step(name: str) -> tuple[str, int | None]:
    return _split(_STEP, name)


def _split(pattern: re.Pattern[str], name: str) -> tuple[str, int | None]:
    found = pattern.search(name)
    if not found:
        return name, None
    return (name[: found.start()] + name[found.end() :]).lstrip("-_/ ."), int(found.group(1))


def by_seed(names: Sequence[str]) -> dict[str, list[str]]:
    """The names that differ only in their seed, under what they have in common."""
    families = defaultdict(list)
    for name in names:
        family, seed = split_seed(name)
        if seed is not None:
            families[family].append(name)
    return {family: runs for family, runs in families.items() if len(runs) > 1}


def by_step(names: Sequence[str]) -> dict[str, list[tuple[int, str]]]:
    """The names that differ only in their step, in the order of training."""
    series = defaultdict(list)
    for name in names:
        run, step = split_step(name)
        if step is not None:
            series[run].append((step, name))
    return {run: sorted(steps) for run, steps in series.items() if len(steps) > 1}


def in_order(names: Sequence[str]) -> list[str]:
    """As they were given, but seeds and steps together: a shell lists step-100 before step-50."""
    first: dict[str, int] = {}

    def place(name: str) -> tuple[int, int, int]:
        run, step = split_step(name)
        family, seed = split_seed(run)
        return first.setdefault(family, len(first)), seed or 0, step or 0

    return sorted(names, key=place)


def baselines(names: Sequence[str], chosen: str | None) -> dict[str, str]:
    """What each model is compared with: the baseline's run of the same seed, where it has one."""
    chosen = chosen or names[0]
    family, seed = split_seed(chosen)
    seeds = {}
    if seed is not None or chosen not in names:
        seeds = {split_seed(name)[1]: name for name in names if split_seed(name)[0] == family}
    default = chosen if chosen in names else next(iter(seeds.values()), None)
    if default is None or (seed is not None and chosen not in names):
        raise InputError(f"--baseline {chosen} is none of the models: {', '.join(names)}")
    pairs = {name: seeds.get(split_seed(name)[1], default) for name in names}
    return {name: other for name, other in pairs.items() if other != name}
