"""Refuse a field that would change a score if it were read, and let metadata pass.

A field is judged by the words of its name, however they are cased, joined or misspelt, together
with the kind of its value: `key_points` that holds text is a note, and `max_points` is a scale.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from numbers import Number
from typing import Any

from rubricate import limits
from rubricate.io.nested import Row, is_null, structure


def _vocabulary(**meanings: str) -> dict[str, str]:
    return {word: meaning for meaning, words in meanings.items() for word in words.split()}


_ALWAYS = _vocabulary(
    weight="weight weighting wt wgt pts importance priority severity multiplier coefficient",
    sign="penalty penalties penalize penalise polarity sign negate negated invert inverted",
    scale="scale scoring",
    children="children subcriteria subtask subitem subrubric",
    check="pattern regex checker",
)
_WITH_A_QUANTITY = _vocabulary(
    weight="point score value mark credit reward worth cost factor bonus required mandatory "
    "optional essential critical gate veto",
    sign="negative positive deduct deduction pitfall pass fail expected desired desirable reverse "
    "reversed should forbidden",
    scale="max min maximum minimum threshold range",
)
_WITH_A_LIST = _vocabulary(
    scale="levels options choices anchors bands grades ratings scores",
    children="sub child criteria rubric rubrics depends dependencies prerequisites requires",
)
_WHOLE_NAMES = _vocabulary(
    weight="point points score value", sign="direction valence", check="check args function fn"
)
_LABELS = _vocabulary(
    sign="negative penalty pitfall deduction detrimental forbidden undesirable",
    weight="essential critical important optional mandatory required major minor bonus",
)
_COUNTERS = _vocabulary(
    metadata="id uid idx index i n no num number order position step turn line page year date time "
    "timestamp at version count length tokens seed annotator rater author category group "
    "confidence difficulty"
)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_QUANTITY = re.compile(r"(?i)\s*([-+−]?\d+([.,]\d+)?%?|yes|no|true|false)\s*")
_ADVICE = {
    "weight": "name it with --field weight=PATH, or put it in `weight` as a number",
    "sign": "make a penalty's `weight` negative",
    "scale": "list its steps in `levels`, from worst to best",
    "children": "list them as criteria of their own",
    "check": "use `pattern`, a regular expression, or `check`, the name of a function",
}


def check_criterion(fields: Row, read: Collection[str], weight: Any, place: str) -> None:
    """`read` names the fields that are. `weight` is None if the criterion has none."""
    for name, value in fields.items():
        if name not in read and (found := _find(str(name), value, weight)):
            path, meaning = found
            raise ValueError(
                f"{place} has {path!r}, which looks like its {meaning} and is not read: "
                f"{_ADVICE[meaning]}, and remove the field"
            )


def check_row(row: Row, weights: Sequence[float], has_dimensions: bool) -> None:
    """Of the fields beside the rubric."""
    nested = (row.get(name) for name in ("extra_info", "reward_model"))
    for fields in (row, *(found for found in nested if isinstance(found, Mapping))):
        for name, value in fields.items():
            meant = _meant(str(name))
            if not meant or not (items := _items(value)):
                continue
            if meant in ("dimensions", "held_out"):
                is_read = has_dimensions if meant == "dimensions" else fields.get(meant) is not None
                if not is_read and (meant == "held_out" or isinstance(items[0], Mapping)):
                    raise ValueError(f"{name!r} is not read: rename it {meant!r}")
            elif items != list(weights) and (meant == "weights" or _one_each(value, weights)):
                raise ValueError(
                    f"{name!r} looks like the criteria's weights, and is not read: give each "
                    "criterion its `weight`, and remove the field"
                )


def _one_each(value: Any, weights: Sequence[float]) -> bool:
    """Whether it lists a number for each criterion, and they have no weights of their own."""
    items = _decoded(value)
    fits = isinstance(items, list) and len(items) == len(weights) and set(weights) == {1}
    return fits and all(map(_is_quantity, items))


@lru_cache(maxsize=4096)
def _meant(name: str) -> str | None:
    for right in ("dimensions", "held_out"):
        if name != right and get_close_matches(name.strip().lower(), [right], 1, 0.85):
            return right
    if _meaning(name, _ALWAYS) in ("weight", "sign"):
        return "weights"
    return "quantities" if {"points", "scores", "values"} & set(_words(name)) else None


def _find(name: str, value: Any, weight: Any, depth: int = 0) -> tuple[str, str] | None:
    """The path of the first field in `value` that would change a score, and what it looks like."""
    items = _items(value)
    if is_null(value) or items == [] or (isinstance(value, str) and not value.strip()):
        return None
    if meaning := _looks_like(name, value, items, weight, depth):
        return name, meaning
    if items and depth < limits.NESTING:
        value = _decoded(value)
        for holder in [value] if isinstance(value, Mapping) else items:
            for inner, held in holder.items() if isinstance(holder, Mapping) else ():
                if found := _find(str(inner), held, weight, depth + 1):
                    return f"{name}.{found[0]}", found[1]
    return None


def _looks_like(
    name: str, value: Any, items: list[Any] | None, weight: Any, depth: int
) -> str | None:
    if callable(value):
        return "check"
    if items and any(isinstance(item, Mapping) and "criterion" in item for item in items):
        return "children"
    meaning = _meaning(name, _ALWAYS) or (not depth and _WHOLE_NAMES.get(name.strip().lower()))
    if not meaning and items:
        meaning = _meaning(name, _WITH_A_LIST)
    if not meaning and all(map(_is_quantity, items or [value])):
        meaning = _meaning(name, _WITH_A_QUANTITY)
    if meaning:
        return meaning
    # Whatever its name, such a value stands in for a weight that is missing, or contradicts one.
    if isinstance(value, str):
        label = _LABELS.get(value.strip().lower())
        agrees = str(weight).startswith("-") if label == "sign" else weight is not None
        return None if agrees else label
    is_number = isinstance(value, Number) and not isinstance(value, bool)
    is_unexplained = weight is None and not depth and not _meaning(name, _COUNTERS)
    return "weight" if is_number and is_unexplained else None


def _meaning(name: str, vocabulary: dict[str, str]) -> str | None:
    return next((vocabulary[word] for word in _words(name) if word in vocabulary), None)


@lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    """Each as it is written, in the singular, and as the word that it may be a slip for."""
    written = [word.lower() for word in _WORD.findall(name)]
    singular = [word.removesuffix("s") for word in written]
    slips = [
        meant
        for word in written
        for meant in ("weight", "points", "penalty", "importance", "pattern")
        if word[0] == meant[0]
        and abs(len(word) - len(meant)) <= 1
        and get_close_matches(word, [meant], 1, 0.8)
    ]
    return *written, *singular, *slips, *(word.removesuffix("s") for word in slips)


def _is_quantity(value: Any) -> bool:
    return bool(_QUANTITY.fullmatch(value)) if isinstance(value, str) else isinstance(value, Number)


def _decoded(value: Any) -> Any:
    try:
        return structure(value, "field")
    except ValueError:  # Text that only opens with a bracket.
        return value


def _items(value: Any) -> list[Any] | None:
    """What a list or an object holds. None for any other value."""
    value = _decoded(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    return [v for v in value if v is not None] if isinstance(value, list | tuple) else None
