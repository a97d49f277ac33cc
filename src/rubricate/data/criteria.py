"""Read a rubric's items, which may be text or objects, into criteria."""

import pickle
from collections.abc import Mapping
from itertools import count
from typing import Any

from pydantic import BaseModel

from rubricate.data import limits
from rubricate.data.nested import expected_field, present, structure
from rubricate.data.rubric import TEXT_FIELDS, WEIGHT_FIELDS, Criterion
from rubricate.data.unread import check_criterion

_READ = frozenset(
    {*TEXT_FIELDS, *WEIGHT_FIELDS, *Criterion.model_fields, "met", "criteria_met", "probability"}
)
_VERIFIER_TAGS = ("verifier", "function", "parameters")

_last: dict[bytes | None, tuple[Criterion, ...]] = {}
"""The rubric that was read last, since a group's rows repeat it."""


class _Rubric(BaseModel):
    rubric: tuple[Criterion, ...]


def parse_criteria(items: list[Any]) -> tuple[Criterion, ...]:
    if len(items) > limits.CRITERIA:
        raise ValueError(f"{len(items):,} criteria are over the limit of {limits.CRITERIA:,}")
    key = _exact_key(items)
    if not (key and (criteria := _last.get(key))):
        objects = list(map(_as_object, items))
        criteria = _Rubric.model_validate({"rubric": [*map(_criterion, objects, count())]}).rubric
        _refuse_null_weights(objects)
        _last.clear()
        _last[key] = criteria
    return criteria


def _exact_key(items: list[Any]) -> bytes | None:
    """Unlike JSON or `==`, a pickle tells NaN from null and True from 1. It is never loaded."""
    try:
        return pickle.dumps(items)
    except Exception:  # A field that we do not read may hold anything.
        return None


def _as_object(item: Any) -> Any:
    if not isinstance(item, str):
        return item
    return structure(item, "rubric") if item.startswith('{"') else {"criterion": item}


def _weights(item: Mapping[str, Any]) -> list[Any]:
    return [item[name] for name in WEIGHT_FIELDS if item.get(name) is not None]


def _refuse_null_weights(objects: list[Mapping[str, Any]]) -> None:
    """Beside weights, a null is one that got lost, and 1 in its place could pay for a penalty."""
    if any(map(_weights, objects)):
        for index, item in enumerate(objects):
            if item.keys() & WEIGHT_FIELDS and not _weights(item):
                raise ValueError(f"rubric[{index}]: its `weight` is null, unlike others: set it")


def _criterion(item: Any, index: int) -> dict[str, Any]:
    fields = present(item)
    if not any(str(fields.get(name, "")).strip() for name in TEXT_FIELDS):
        raise ValueError(f"rubric[{index}] has no text: {expected_field(TEXT_FIELDS, fields)}")
    weight, *others = _weights(fields) or [None]
    if any(other != weight for other in others):
        raise ValueError(f"rubric[{index}] has a `weight` and `points` that differ: keep one")
    if isinstance(weight, bool):
        raise ValueError(f"rubric[{index}]: the weight must be a number, not {weight}")
    check_criterion(fields, _READ, weight, f"rubric[{index}]")
    if "tags" in fields:
        tags = structure(fields["tags"], "tags")
        if isinstance(tags, Mapping):
            check_criterion(tags, _VERIFIER_TAGS, weight, f"rubric[{index}].tags")
            if tags.get("verifier") not in (None, "", "llm"):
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
