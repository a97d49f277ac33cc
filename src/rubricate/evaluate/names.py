"""Name each model, and read its seed and step from the name: "guarded-seed1/checkpoint-50"."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from rubricate.errors import InputError
from rubricate.io import Row, pick

_SEED = re.compile(r"(?:^|[-_/ .])seed[-_ ]?(\d+)(?=$|[-_/ .])")
_SUFFIX = re.compile(r"\.(jsonl?|ndjson|parquet|[ct]sv)(\.gz)?$")
_STEP = re.compile(r"(?:^|[-_/ .])(?:checkpoint|global_step|step)[-_ ]?(\d+)$")


def named(specs: Sequence[str]) -> list[tuple[str, str]]:
    """Split each `[NAME=]SOURCE` in two. A path is named by what sets it apart."""
    pairs = [_given_name(spec) for spec in specs]
    unnamed = (source for name, source in pairs if not name and _exists(source))
    paths = {source: Path(os.path.abspath(source)) for source in unnamed}  # noqa: PTH100
    # A checkpoint keeps the name of its run.
    folders = [p.parent.parent if _is_checkpoint(p) else p.parent for p in paths.values()]
    common = os.path.commonpath(folders) if folders else ""
    short = {s: _SUFFIX.sub("", path.relative_to(common).as_posix()) for s, path in paths.items()}
    return [(name or short.get(source, ""), source) for name, source in pairs]


def _given_name(spec: str) -> tuple[str, str]:
    name, equals, source = spec.partition("=")
    is_source = not equals or "://" in name or _exists(spec)
    return ("", spec) if is_source else (name, source)


def _exists(source: str) -> bool:
    return "://" not in source and Path(source).exists()


def _is_checkpoint(path: Path) -> bool:
    return path.is_dir() and split_step(path.name)[0] == ""


def model_name(file: str, by: str | None, where: str, row: Row, files: int) -> str:
    """The model that a row's response is from."""
    if by is None:
        return file
    value = pick(row, (by,))
    if value is None:
        raise InputError(f"{where}: no field {by!r}, which --by says names the model")
    # A bare number would not say that it is a step or a seed.
    name = f"{by}-{value}" if str(value).isdigit() else str(value)
    return f"{file}/{name}" if files > 1 else name


def refuse_repeats(names: Sequence[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two models are named {twice[0]}: tell them apart with NAME=SOURCE")


def _split(pattern: re.Pattern[str], name: str) -> tuple[str, int | None]:
    found = pattern.search(name)
    if not found:
        return name, None
    return (name[: found.start()] + name[found.end() :]).lstrip("-_/ ."), int(found.group(1))


split_seed, split_step = partial(_split, _SEED), partial(_split, _STEP)


def series(
    split: Callable[[str], tuple[str, int | None]], names: Iterable[str]
) -> dict[str, list[tuple[int, str]]]:
    """The names that differ only in their seed or step, in order, under what they share."""
    found = defaultdict(list)
    for name in names:
        rest, number = split(name)
        if number is not None:
            found[rest].append((number, name))
    return {rest: sorted(own) for rest, own in found.items() if len(own) > 1}


def in_order(names: Sequence[str]) -> list[str]:
    """Keep the given order, but sort seeds and steps: a shell lists step-100 before step-50."""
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
