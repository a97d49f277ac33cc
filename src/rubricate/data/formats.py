"""Turn a row of any supported format into a Group.

The formats differ mostly in what they call things, so to support another, add its names here.
"""

import pickle
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel, ValidationError

from rubricate.data.criteria import parse_criteria, parse_tags, rubric_items
from rubricate.data.group import Group
from rubricate.data.messages import parse_prompt, parse_rollout, parse_text, split_chat
from rubricate.data.nested import Row, as_list, expected_field, pick, present
from rubricate.data.recorded import as_input, as_saved, recorded_evidence
from rubricate.data.rollout import Message, Rollout
from rubricate.data.rubric import Dimension, Rubric
from rubricate.data.score import own_columns
from rubricate.data.unread import check_row
from rubricate.errors import InputError, first_problem, input_at

# Where each part may be, in order of preference. A dot steps into a nested object.
ID = ("id", "prompt_id", "uid", "extra_info.id", "index", "extra_info.index")
PROMPT = (
    "prompt",
    "question",
    "query",
    "problem",
    "messages",
    "extra_info.prompt",
    "extra_info.problem",
)
SYSTEM_PROMPT = ("system_prompt", "system_message")
RESPONSE = ("response", "completion")
RUBRIC = (
    "rubric",
    "rubrics",
    "rubric_items",
    "reward_model.rubrics",
    "Rubrics",
    "extra_info.rubric",
    "extra_info.rubrics",
    "extra_info.reward_model.rubrics",
    "verdicts",
)
DIMENSIONS = ("dimensions", "extra_info.dimensions")
REFERENCE = (
    "reference_answer",
    "reference",
    "ideal_completions_data.ideal_completion",
    "extra_info.reference",
)
HELD_OUT = ("held_out", "extra_info.held_out")
TAGS = ("tags", "example_tags")

_DIMENSION_FIELDS = {*Dimension.model_fields, "weight", "value", "clause", "reason", "fired"}
_SAFEGUARDS = ("fails_if", "fails_pattern", "critical", "check")

_last: dict[bytes | None, Rubric] = {}
"""The rubric that was read last. A group's rows repeat it, and so share all that it caches."""


class _Dimensions(BaseModel):
    dimensions: tuple[Dimension, ...]


def to_group(row: Row | Group, number: int = 1, where: str = "") -> Group:
    """Check a row. Its `number`, from 1, stands in for a missing id."""
    if isinstance(row, Group):
        return row
    where = where or f"row {number}"
    try:
        written, row = row, as_input(row)
        identifier = parse_id(row)
        if identifier is not None:
            where += f" (id {str(identifier)[:80]})"
        prompt, rollout = _conversation(row)
        rubric, items, clauses = _rubric(row)
        is_score = row is not written
        if rollout and is_score:
            rollout = as_saved(rollout, written)
        if rollout and (evidence := recorded_evidence(row, rubric, items, clauses)):
            rollout = replace(rollout, recorded=evidence)
        return Group(
            id=number if identifier is None else identifier,
            prompt=prompt,
            rubric=rubric,
            rollouts=(rollout,) if rollout else (),
            reference=_reference(row),
            tags=tuple(parse_tags(pick(row, TAGS))),
            columns=_own_columns(written, is_score),
            given_key=str(row.get("group") or "") or None if is_score else None,
            where=where,
        )
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}") from None
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None


def held_out_rubric(row: Row, group: Group) -> Rubric | None:
    """The criteria in the row's `held_out` field, if it has any."""
    where = f"{group.where}, held_out"
    with input_at(where):
        criteria = as_list(pick(row, HELD_OUT), "held_out")
    return to_group({"prompt": "", "rubric": criteria}, where=where).rubric if criteria else None


def parse_id(row: Row) -> str | int | None:
    value = pick(row, ID)
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        if abs(value) > 2**53:
            raise ValueError("the id has too many digits for a number: write it as text")
        return int(value)  # pandas and Arrow widen a column of integers that has a gap.
    if value is None or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return parse_text(str(value), "id").strip() or None


def _conversation(row: Row) -> tuple[tuple[Message, ...], Rollout | None]:
    asked, response, chat = pick(row, PROMPT), pick(row, RESPONSE), pick(row, ("messages",))
    if asked is None:
        raise ValueError(f"no prompt: {expected_field(PROMPT, row, 'prompt')}")
    prompt, rollout = parse_prompt(asked), None if response is None else parse_rollout(response)
    if rollout is None and chat is not None:
        before, rollout = split_chat(chat, () if asked is chat else prompt)
        prompt = before if rollout else prompt
    # Anthropic's requests have `system` beside `messages`. Elsewhere it may name a model.
    if system := pick(row, SYSTEM_PROMPT if chat is None else (*SYSTEM_PROMPT, "system")):
        message = Message("system", parse_text(system, "system prompt"))
        prompt = prompt if message in prompt else (message, *prompt)
    return prompt, rollout


def _rubric(row: Row) -> tuple[Rubric, list[Any], list[Any]]:
    """The rubric, and its criteria and dimensions as they were written."""
    value, clauses = pick(row, RUBRIC), as_list(pick(row, DIMENSIONS), "dimensions")
    if not clauses and pick(row, ("compiled.error",)):
        raise ValueError(
            "it failed to compile, so it has no dimensions or clauses: run `rubricate compile` on "
            "this file again, with --judge rules to go without clauses"
        )
    if value is None:
        raise ValueError(
            f"no rubric: {expected_field(RUBRIC, row, 'rubric')}, or pass --rubric FILE"
        )
    items = rubric_items(value)
    if pick(row, ("compiled.version",)):  # It was checked then, so its nulls are parquet's padding.
        items = [present(item) if isinstance(item, Mapping) else item for item in items]
    key = _exact_key(items, clauses)
    if not (key and (rubric := _last.get(key))):
        criteria = parse_criteria(items)
        rubric = Rubric(criteria, parse_dimensions(clauses) if clauses else ())
        _last.clear()
        _last[key] = rubric
    check_row(row, rubric.weights, bool(clauses))
    return rubric, items, clauses


def _exact_key(*values: Any) -> bytes | None:
    """Unlike JSON or `==`, a pickle tells NaN from null and True from 1. It is never loaded."""
    try:
        return pickle.dumps(values)
    except Exception:  # A field that we do not read may hold anything.
        return None


def parse_dimensions(items: list[Any]) -> tuple[Dimension, ...]:
    return _Dimensions.model_validate({"dimensions": [*map(_dimension, items)]}).dimensions


def _reference(row: Row) -> str | None:
    value = pick(row, REFERENCE)  # A list or an object under this name holds citations.
    return parse_text(value, "reference") or None if isinstance(value, str | int | float) else None


def _own_columns(row: Row, is_score: bool) -> dict[str, Any]:
    if is_score:
        return own_columns(row)
    columns = dict(row)
    for names in (("id",), PROMPT, RESPONSE, RUBRIC, DIMENSIONS):
        columns.pop(next((name for name in names if row.get(name) is not None), names[0]), None)
    return columns


def _dimension(item: Any) -> dict[str, Any]:
    fields = present(item)
    for name in fields.keys() - _DIMENSION_FIELDS:
        # A misspelt clause would be a safeguard that silently does nothing.
        for meant in get_close_matches(str(name).lower(), _SAFEGUARDS, 1, 0.8):
            raise ValueError(f"a dimension has {name!r}, which is not read: rename it {meant!r}")
    for name in fields.keys() & {"fails_check", "function"}:
        raise ValueError(f"a dimension has {name!r}, which is not read: rename it 'check'")
    if "clause" in fields:
        fields.setdefault("fails_if", fields["clause"])
    return {name: fields[name] for name in Dimension.model_fields if name in fields}
