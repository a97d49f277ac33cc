"""Read a rubric's items, which may be text or objects, into criteria."""

import pickle
from collections.abc import Mapping
from itertools import count
from typing import Any

from pydantic import BaseModel

from rubricate.data import limits
from rubricate.data.example import TEXT_FIELDS, WEIGHT_FIELDS, Criterion
from rubricate.data.nested import expected_field, present, structure

_UNREAD_WEIGHTS = frozenset({"weights", "point", "score", "value"})
_CRITERION_FIELDS = frozenset({*TEXT_FIELDS, *WEIGHT_FIELDS, "pattern", "met", "criteria_met"})

_last: dict[bytes | None, tuple[Criterion, ...]] = {}
"""The rubric that was read last, since a group's rows repeat it."""


class _Rubric(BaseModel):
    rubric: tuple[Criterion, ...]


def parse_criteria(items: list[Any]) -> tuple[Criterion, ...]:
    if len(items) > limits.CRITERIA:
        raise ValueError(f"{len(items):,} criteria are over the limit of {limits.CRITERIA:,}")
    key = _exact_key(items)
    if not (key and (criteria := _last.get(key))):
        criteria = _Rubric.model_validate({"rubric": [*map(_criterion, items, count())]}).rubric
        _last.clear()
        _last[key] = criteria
    return criteria


def _exact_key(items: list[Any]) -> bytes | None:
    """Unlike JSON or `==`, a pickle tells NaN from null and True from 1. It is never loaded."""
    try:
        return pickle.dumps(items)
    except Exception:  # A field that we do not read may hold anything.
        return None


def _criterion(item: Any, index: int) -> dict[str, Any]:
    if isinstance(item, str):
        item = structure(item, "rubric") if item.startswith('{"') else {"criterion": item}
    fields = present(item)
    if not any(str(fields.get(name, "")).strip() for name in TEXT_FIELDS):
        raise ValueError(f"rubric[{index}] has no text: {expected_field(TEXT_FIELDS, fields)}")
    weight = fields.get("weight", fields.get("points"))
    if isinstance(weight, bool):
        raise ValueError(f"rubric[{index}]: the weight must be a number, not {weight}")
    if weight is None:
        # Defaulting to 1 here would turn a penalty into a reward.
        for name in fields.keys() - _CRITERION_FIELDS:
            if str(name).strip().lower() in (*_UNREAD_WEIGHTS, *WEIGHT_FIELDS):
                raise ValueError(f"rubric[{index}] has {name!r} but no `weight`: rename it")
    if "tags" in fields:
        tags = structure(fields["tags"], "tags")
        if isinstance(tags, Mapping) and tags.get("verifier") not in (None, "", "llm"):
            fields["verifier"] = str(tags.get("function") or tags["verifier"])
        fields["tags"] = parse_tags(tags)
    if fields.get("verifier") == "llm":
        del fields["verifier"]
    return fields


def parse_tags(value: Any) -> list[str]:
    if not isinstance(value, str) or value.startswith(('["', "['", "[]")):
        value = structure(value, "tags")
    if isinstance(value, Mapping):
        return [f"{name}:{tag}" for name, tag in value.items() if isinstance(tag, str)]
    if isinstance(value, list | tuple):
        return [str(tag) for tag in value if tag is not None]
    return [str(value)] if value else []
