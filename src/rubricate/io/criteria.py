"""Read a rubric's items, which may be text or objects, into criteria."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import count, pairwise
from typing import Any

from pydantic import BaseModel

from rubricate import limits
from rubricate.io.checklists import parse_checklist, starts_as_a_list
from rubricate.io.nested import as_list, expected_field, present, structure
from rubricate.io.unread import check_criterion
from rubricate.rubric import TEXT_FIELDS, WEIGHT_FIELDS, Criterion

NAMED_WEIGHTS = {"critical": 4, "major": 3, "minor": 2, "additional": 1}
"""Even steps, for weights that are words."""

_READ = frozenset({*WEIGHT_FIELDS, *Criterion.model_fields, "met", "criteria_met", "probability"})
_LEVEL_FIELD = re.compile(r"(?i)(?:score|level)[ _]?(\d+)(?:[ _]description)?")
_VERIFIER_TAGS = ("verifier", "function", "parameters")


class _Rubric(BaseModel):
    rubric: tuple[Criterion, ...]


def rubric_items(value: Any) -> list[Any]:
    """Of a list, of a list that is written out as text, or of one criterion by itself."""
    if isinstance(value, str) and starts_as_a_list(value):
        return [item for _, item in parse_checklist(value)]
    if isinstance(value := structure(value, "rubric"), Mapping):
        if any(isinstance(value.get(name), str) for name in TEXT_FIELDS):
            return [value]
        raise ValueError(
            f"the rubric must be a list, and is an object with {', '.join(map(str, value))[:200]}: "
            "make its criteria one list, or name the list with --field rubric=PATH"
        )
    return as_list(value, "rubric")


def parse_criteria(items: list[Any]) -> tuple[Criterion, ...]:
    if len(items) > limits.CRITERIA:
        raise ValueError(f"{len(items):,} criteria are over the limit of {limits.CRITERIA:,}")
    objects = list(map(as_object, items))
    criteria = _Rubric.model_validate({"rubric": [*map(_criterion, objects, count())]}).rubric
    refuse_null_weights(objects, map("rubric[{}]".format, count()))
    return criteria


def as_object(item: Any) -> Any:
    if not isinstance(item, str):
        return item
    return structure(item, "rubric") if item.startswith('{"') else {"criterion": item}


def _weights(item: Mapping[str, Any]) -> list[Any]:
    return [item[name] for name in WEIGHT_FIELDS if item.get(name) is not None]


def refuse_null_weights(objects: Sequence[Mapping[str, Any]], places: Iterable[str]) -> None:
    """Beside weights, a null is one that got lost, and 1 in its place could pay for a penalty."""
    if any(map(_weights, objects)):
        for item, place in zip(objects, places, strict=False):
            if item.keys() & WEIGHT_FIELDS and not _weights(item):
                raise ValueError(f"{place}: its `weight` is null, unlike others: set it")


def _criterion(item: Any, index: int) -> dict[str, Any]:
    fields = present(item)
    text = next((name for name in TEXT_FIELDS if str(fields.get(name, "")).strip()), None)
    if text is None:
        raise ValueError(
            f"rubric[{index}] has no text: {expected_field(TEXT_FIELDS, fields, 'criterion')}"
        )
    weight, *others = _weights(fields) or [None]
    if any(other != weight for other in others):
        raise ValueError(f"rubric[{index}] has a `weight` and `points` that differ: keep one")
    if isinstance(weight, bool):
        raise ValueError(f"rubric[{index}]: the weight must be a number, not {weight}")
    if isinstance(weight, str):
        weight = NAMED_WEIGHTS.get(weight.strip().lower(), weight)
    if "levels" not in fields:
        fields |= _numbered_levels(fields)
    if str(fields.get("pass_criteria")).lower() == "yes" and not str(weight).startswith("-"):
        del fields["pass_criteria"]  # It says what the weight says.
    read = _READ | {text, "level" if "levels" in fields else text}
    check_criterion(fields, read, weight, f"rubric[{index}]")
    if "tags" in fields:
        tags = structure(fields["tags"], "tags")
        if isinstance(tags, Mapping):
            check_criterion(tags, _VERIFIER_TAGS, weight, f"rubric[{index}].tags")
            if tags.get("verifier") not in (None, "", "llm"):
                fields["verifier"] = str(tags.get("function") or tags["verifier"])
                if not (fields.get("pattern") or fields.get("check")):
                    fields |= {"check": fields.pop("verifier"), "args": tags.get("parameters")}
        fields["tags"] = parse_tags(tags)
    if fields.get("verifier") == "llm":
        del fields["verifier"]
    fields |= {"criterion": fields[text]} | ({} if weight is None else {"weight": weight})
    return known_fields(fields, Criterion)


def known_fields(fields: Mapping[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    """The fields that the model has. A table holds lists and objects as JSON, or with padding."""
    known = {name: fields[name] for name in model.model_fields if name in fields}
    if "args" in known:
        known["args"] = present(structure(known["args"], "args") or {})
    if "levels" in known:
        known["levels"] = structure(known["levels"], "levels")
    return known


def _numbered_levels(fields: dict[str, Any]) -> dict[str, Any]:
    """Take out fields such as `score1_description` or `Level 1`, and give them as `levels`."""
    numbered = sorted(
        (int(found[1]), name)
        for name, value in fields.items()
        if isinstance(value, str) and value.strip() and (found := _LEVEL_FIELD.fullmatch(str(name)))
    )
    if len(numbered) < 2:
        return {}
    if len({after[0] - before[0] for before, after in pairwise(numbered)}) > 1:
        names = ", ".join(name for _, name in numbered)
        raise ValueError(f"levels are evenly spaced, and {names} are not: fill the gap")
    return {"levels": [fields.pop(name) for _, name in numbered]}


def parse_tags(value: Any) -> list[str]:
    if not isinstance(value, str) or value.startswith(('["', "['", "[]")):
        value = structure(value, "tags")
    if isinstance(value, Mapping):
        return [f"{name}:{tag}" for name, tag in value.items() if isinstance(tag, str)]
    if isinstance(value, list | tuple):
        return [str(tag) for tag in value if tag is not None]
    return [str(value)] if value else []
