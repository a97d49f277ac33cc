"""Read a rubric as a row has it: its criteria, its dimensions and any verdicts on them."""

import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import lru_cache
from itertools import count, pairwise
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from rubricate import limits
from rubricate.errors import input_at
from rubricate.io.checklists import parse_checklist, starts_as_a_list
from rubricate.io.nested import Row, as_list, decoded, expected_field, is_null, present, structure
from rubricate.rubric import TEXT_FIELDS, WEIGHT_FIELDS, Criterion, Dimension, Rubric, evidence_key
from rubricate.types import Evidence, Finding

NAMED_WEIGHTS = {"critical": 4, "major": 3, "minor": 2, "additional": 1}
"""Weights that are words become even steps."""

_READ = frozenset({*WEIGHT_FIELDS, *Criterion.model_fields, "met", "criteria_met", "probability"})
_VERDICT_FIELDS = {"met", "criteria_met", "fired", "level"}
_LEVEL_FIELD = re.compile(
    r"(?i)(?:(?:score|level)[ _]?)?(\d{1,3})(?:[ _]description| points?| ?[-–:] ?.+| \(.+\))?"
    r"|(?!example|note|source)\D+ \((\d{1,3})(?:[-–]\d+)?(?: points?| pts)?\)"
)
_NUMBERED_LEVEL = re.compile(r"(?i)(?:level )?(\d+(?:\.\d+)?) ?(?:[-–:=()]|\. |points?\b|$)")
GRADE = re.compile(
    r"(?i)(?:level|score)?[\d\W]*(?:(?P<best>excellent|outstanding|exemplary)"
    r"|(?P<worst>poor|unsatisfactory|inadequate|not at all))(?: ?[^\w ].*)?"
)
"""A level that is named as one end of a scale."""
_ASSERTION = re.compile(
    r"(not-)?(?:(llm-rubric)|i?contains.*|equals|starts-with|is-json|javascript)"
)
"""The types of promptfoo's assertions."""
_OBJECTS = re.compile(r"\[?\s*([{\]]|$)")
_VERIFIER_TAGS = ("verifier", "function", "parameters")

_WORDS = {
    "weight": "weight w points pts score importance priority severity essential critical required",
    "sign": "penalty penalties deductions pitfall negative polarity invert pass",
    "scale": "scale options",
    "children": "children sub",
    "check": "pattern regex function",
    "label": "id index no number version at line page step turn difficulty",
}
"""What a word in the name of a criterion's field suggests. Only a label is harmless to ignore."""
_MEANING = {word: meaning for meaning, words in _WORDS.items() for word in words.split()}
_ADVICE = {
    "weight": "name it with --field weight=PATH, or put it in `weight` as a number",
    "sign": "make a penalty's `weight` negative",
    "scale": "list its steps in `levels`, from worst to best",
    "children": "list them as criteria of their own",
    "check": "use `pattern`, a regular expression, or `check`, the name of a function",
}


class _Parts(BaseModel):
    """Validating through this model puts a place such as `rubric[2].weight` in each error."""

    rubric: tuple[Criterion, ...] = ()
    dimensions: tuple[Dimension, ...] = ()


class _Verdict(BaseModel):
    met: bool | None = Field(None, validation_alias=AliasChoices("met", "criteria_met", "fired"))
    probability: float | None = Field(None, ge=0, le=1)


class _Level(BaseModel):
    level: int


def parse_rubric(items: list[Any], dimensions: list[Any], held_out: list[Any]) -> Rubric:
    """The rows of a group repeat their rubric, so they share one object and all that it caches."""
    try:
        written = json.dumps([items, dimensions, held_out])
    except TypeError:  # Rows from Python may hold arrays, or any other object.
        return _rubric(items, dimensions, held_out)
    return _rubric_in(written)


@lru_cache(maxsize=64)
def _rubric_in(written: str) -> Rubric:
    return _rubric(*json.loads(written))


def _rubric(items: list[Any], dimensions: list[Any], held_out: list[Any]) -> Rubric:
    with input_at("held_out"):
        second = Rubric(parse_criteria(held_out))
    return Rubric(parse_criteria(items), parse_dimensions(dimensions), second.criteria)


def rubric_items(value: Any) -> list[Any]:
    """The criteria as they were written: in a list, in a list as text, or one by itself."""
    if isinstance(value, str) and starts_as_a_list(value):
        return list(parse_checklist(value).values())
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
    criteria = _Parts.model_validate({"rubric": [*map(_criterion, objects, count())]}).rubric
    refuse_null_weights(objects, map("rubric[{}]".format, count()))
    return criteria


def parse_dimensions(items: list[Any]) -> tuple[Dimension, ...]:
    return _Parts.model_validate({"dimensions": [*map(_dimension, items)]}).dimensions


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
    # In a sheet this name may hold prose, and not the responses and verdicts of a list.
    if isinstance(prose := fields.get("examples"), str) and not _OBJECTS.match(prose):
        del fields["examples"]
        fields["guidance"] = f"{fields.get('guidance', '')}\nExamples: {prose}".strip()
    if str(fields.get("pass_criteria")).lower() == "yes" and not str(weight).startswith("-"):
        del fields["pass_criteria"]  # It says what the weight says.
    read = _READ | {text, "level" if "levels" in fields else text}
    _refuse_unread(fields, read, weight, f"rubric[{index}]")
    if isinstance(tags := structure(fields.get("tags"), "tags"), Mapping):
        _refuse_unread(tags, _VERIFIER_TAGS, weight, f"rubric[{index}].tags")
        if tags.get("verifier") not in (None, "", "llm"):
            fields["verifier"] = str(tags.get("function") or tags["verifier"])
            if not (fields.get("pattern") or fields.get("check")):
                fields |= {"check": fields.pop("verifier"), "args": tags.get("parameters")}
    if fields.get("verifier") == "llm":
        del fields["verifier"]
    fields |= {"criterion": fields[text], "weight": weight, "tags": parse_tags(tags)}
    return _known_fields(present(fields), Criterion)


def _dimension(item: Any) -> dict[str, Any]:
    fields = present(item)
    for name in fields.keys() - Dimension.model_fields.keys():
        # A misspelt clause would be a safeguard that silently does nothing.
        slips = get_close_matches(str(name).lower(), Dimension.model_fields, 1, 0.8)
        meant = "check" if name in ("fails_check", "function") else "".join(slips)
        if meant in ("fails_if", "fails_pattern", "critical", "check"):
            raise ValueError(f"a dimension has {name!r}, which is not read: rename it {meant!r}")
    return _known_fields({"fails_if": fields.get("clause")} | fields, Dimension)


def _known_fields(fields: Mapping[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    """The fields that the model has. A table holds lists and objects as JSON, or with padding."""
    known = {name: fields[name] for name in model.model_fields if name in fields}
    if "args" in known:
        known["args"] = present(structure(known["args"], "args") or {})
    for name in known.keys() & {"levels", "examples"}:
        known[name] = structure(known[name], name)
    return known


def _numbered_levels(fields: dict[str, Any]) -> dict[str, Any]:
    """Take out fields such as `score1_description` or `Level 1`, and give them as `levels`."""
    numbered = sorted(
        (int(found[1] or found[2]), name)
        for name, value in fields.items()
        if isinstance(value, str) and value.strip() and (found := _LEVEL_FIELD.fullmatch(str(name)))
    )
    if len(numbered) < 2:
        return {}
    if len({after[0] - before[0] for before, after in pairwise(numbered)}) > 1:
        names = ", ".join(name for _, name in numbered)
        raise ValueError(f"levels are evenly spaced, and {names} are not: fill the gap")
    refuse_best_first([name for _, name in numbered], "its numbering")
    return {"levels": [fields.pop(name) for _, name in numbered]}


def refuse_best_first(levels: Any, place: str) -> None:
    """Refuse levels whose numbers fall, or whose ends are named the other way round."""
    if not isinstance(levels, list | tuple) or len(levels) < 2:
        return
    numbers = [float(n[1]) for level in levels if (n := _NUMBERED_LEVEL.match(str(level)))]
    falls = len(numbers) == len(levels) and numbers[0] > numbers[-1]
    first, last = GRADE.fullmatch(str(levels[0])), GRADE.fullmatch(str(levels[-1]))
    if falls or (first and first["best"]) or (last and last["worst"]):
        raise ValueError(
            f"{place}: the levels seem to run from best to worst, as {levels[0]!r:.40} is first: "
            "start with the worst, and let any numbers rise"
        )


def parse_tags(value: Any) -> list[str]:
    if not isinstance(value, str) or value.startswith(('["', "['", "[]")):
        value = structure(value, "tags")
    if isinstance(value, Mapping):
        return [f"{name}:{tag}" for name, tag in value.items() if isinstance(tag, str)]
    if isinstance(value, list | tuple):
        return [str(tag) for tag in value if tag is not None]
    return [str(value)] if value else []


def _refuse_unread(fields: Row, read: Collection[str], weight: Any, place: str) -> None:
    """Refuse a criterion's field that would change its score if it were read.

    `read` names the fields that are read, and `weight` is None if the criterion has none.
    """
    for name, value in fields.items():
        if name not in read and (meaning := _looks_like(str(name), value, weight)):
            raise ValueError(
                f"{place} has {name!r}, which looks like its {meaning} and is not read: "
                f"{_ADVICE[meaning]}, and remove the field"
            )


def _looks_like(name: str, value: Any, weight: Any, depth: int = 0) -> str | None:
    """What part of a criterion this field, or one inside it, seems to be. None for metadata."""
    value, meaning = decoded(value), _meaning(name)
    if is_null(value) or value in ("", [], {}) or depth > limits.NESTING:
        return None
    if callable(value):
        return "check"
    # A `key_points` that holds prose is a note, and so is a `sub_category` that holds any text.
    is_note = isinstance(value, str) and (" " in value.strip() or meaning == "children")
    if meaning in _ADVICE and (meaning == "check" or not is_note):
        return meaning
    if isinstance(value, str):  # A value such as "Negative" must agree with the weight.
        said = _MEANING.get(value.strip().lower())
        if name == "type" and (assertion := _ASSERTION.fullmatch(value)):
            if not assertion[2]:
                return "check"
            said = assertion[1] and "sign"
        if said == "sign" and not str(weight).startswith("-"):
            return said
        return said if said == "weight" and weight is None else None
    if type(value) in (int, float):  # Whatever its name, it may stand in for a missing weight.
        return "weight" if weight is None and not depth and not meaning else None
    for inner in value if isinstance(value, list | tuple) else [value]:
        if isinstance(inner, Mapping):
            if "criterion" in inner:
                return "children"
            found = (_looks_like(str(n), held, weight, depth + 1) for n, held in inner.items())
            if meaning := next(filter(None, found), None):
                return meaning
    return None


@lru_cache(maxsize=4096)
def _meaning(name: str) -> str | None:
    """What the words of a name suggest, however they are cased, joined or misspelt."""
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
    for word in reversed(words):  # The last word says what the field is, as in `score_id`.
        alike = [known for known in _MEANING if known[0] == word[0] and len(known) > 4]
        for known in (word, *get_close_matches(word, alike, 1, 0.83)):
            if known in _MEANING:
                return _MEANING[known]
    return None


def recorded_verdicts(rubric: Rubric, written: list[Any], saved: Evidence) -> Evidence:
    """The verdicts that are written on the criteria, and then on the dimensions, of a rubric.

    A finding in `saved` has more detail, so it stays unless someone has corrected the verdict.
    """
    evidence, items = dict(saved), list(map(as_object, written))
    if all(map(_VERDICT_FIELDS.isdisjoint, items)):
        return evidence
    keys = (*rubric.keys, *(evidence_key(d.clause_wording) for d in rubric.dimensions))
    for index, (key, item) in enumerate(zip(keys, items, strict=True)):
        found, levels = saved.get(key), len(rubric[index].levels) if index < len(rubric) else 0
        if levels and item.get("level") not in (None, ""):
            level = _Level.model_validate(present(item)).level
            if not 0 <= level < levels:
                raise ValueError(f"a `level` is {level}, and must be from 0 to {levels - 1}")
            if not (found and found.label == str(level)):
                evidence[key] = Finding(level / (levels - 1), label=str(level))
        elif item.keys() & _VERDICT_FIELDS - {"level"}:
            verdict = _Verdict.model_validate(present(item))
            if verdict.met is not None and not (found and (found.value >= 0.5) == verdict.met):
                # Someone may have corrected `met`, and left the probability as it was.
                chance = verdict.probability
                if chance is None or (chance >= 0.5) != verdict.met:
                    chance = float(verdict.met)
                evidence[key] = Finding(chance)
    return evidence
