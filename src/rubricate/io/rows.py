"""Turn a row of any supported format into a task and its rollout.

The formats differ mostly in what they call things, so to support another, add its names here.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from rubricate.errors import InputError, input_at
from rubricate.io.criteria import known_fields, parse_criteria, parse_tags, rubric_items
from rubricate.io.messages import parse_prompt, parse_text, parse_turns, split_chat
from rubricate.io.nested import Row, as_list, expected_field, pick, present, structure
from rubricate.io.scores import SAVED, is_score, recorded_verdicts, saved_fields, saved_input
from rubricate.io.unread import check_row
from rubricate.rubric import Dimension, Rubric
from rubricate.text.reasoning import Reasoning, cut_reasoning
from rubricate.types import Message, Rollout, Sample, Score, Task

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


NO_RESPONSE = (
    "no response: put it in a field `response`, or pass --responses FILE or --field response=PATH. "
    "In `messages`, it is what follows the user's last turn"
)

_Turns = tuple[Message, ...]


class _Dimensions(BaseModel):
    dimensions: tuple[Dimension, ...]


def to_task(row: Row, number: int = 1, where: str = "") -> Task:
    """The row without its response. Its `number`, from 1, stands in for a missing id."""
    return _read(row, number, where)[0]


def to_sample(
    row: Row, number: int = 1, where: str = "", reasoning: Reasoning | None = None
) -> Sample:
    """A row that must hold a response. `reasoning` says how to find the reasoning in it."""
    found = parse_row(row, number, where, reasoning)
    if isinstance(found, Task):
        raise InputError(f"{found.where}: {NO_RESPONSE}")
    return found


def parse_row(
    row: Row, number: int = 1, where: str = "", reasoning: Reasoning | None = None
) -> Sample | Task:
    """The row's sample, or its task if it holds no response. The row may be a saved score."""
    task, turns, fields = _read(row, number, where)
    if turns is None:
        return task
    with input_at(task.where):
        rollout = rollout_in(fields, turns, reasoning)
        recorded = recorded_verdicts(fields, task.rubric, *_written_rubric(fields))
    return Sample(task, replace(rollout, recorded=recorded), group_in(fields, task))


def to_score(where: str, row: Row) -> Score:
    """A row that `--out` wrote, in any released version."""
    if not is_score(row):
        raise InputError(f"{where}: not a score: write one with `rubricate score --out`")
    with input_at(where):
        score = saved_fields(row)
    return score.of(to_sample(row, where=where), score.method)


def rollout_in(row: Row, turns: _Turns, reasoning: Reasoning | None) -> Rollout:
    """The rollout of these turns, with what their row says about it."""
    is_truncated = str(row.get("truncated")).lower() in ("true", "1", "1.0") or (
        str(row.get("finish_reason")) == "length"
    )
    if saved := row.get(SAVED):
        # Version 0.2.0 kept these two fields only as the user's columns.
        known = saved.rollout | {"truncated": is_truncated or saved.rollout["truncated"]}
        return replace(cut_reasoning(turns, "none"), **known)
    return replace(cut_reasoning(turns, reasoning), truncated=is_truncated)


def group_in(row: Row, task: Task) -> str:
    """Rows are compared if they have the same task and the same `group`, or none."""
    if saved := row.get(SAVED):
        return str(saved.group or task.key)
    name = pick(row, ("group",))
    return task.key if name is None or str(name) == "" else f"{task.key}:{name}"


def _read(row: Row, number: int, where: str) -> tuple[Task, _Turns | None, Row]:
    """The task, the turns of any response, and the row as it was before it was scored."""
    where = where or f"row {number}"
    with input_at(where):
        if not isinstance(row, Mapping):
            raise ValueError(f"a row must be an object with named fields, not {type(row).__name__}")
        row = saved_input(row) if is_score(row) else row
        if (identifier := parse_id(row)) is not None:
            where += f" (id {str(identifier)[:80]})"
    with input_at(where):
        prompt, turns = _conversation(row)
        task = Task(
            id=number if identifier is None else identifier,
            prompt=prompt,
            rubric=_rubric(row),
            reference=_reference(row),
            tools=tuple(_listed(row, ("tools",))),
            tags=tuple(parse_tags(pick(row, TAGS))),
            columns=row[SAVED].columns if SAVED in row else _own_columns(row),
            where=where,
        )
    return task, turns, row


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


def _conversation(row: Row) -> tuple[_Turns, _Turns | None]:
    asked, response, chat = pick(row, PROMPT), pick(row, RESPONSE), pick(row, ("messages",))
    if asked is None:
        raise ValueError(f"no prompt: {expected_field(PROMPT, row, 'prompt')}")
    prompt, turns = parse_prompt(asked), None if response is None else parse_turns(response)
    if turns is None and chat is not None:
        before, turns = split_chat(chat, () if asked is chat else prompt)
        prompt = before if turns else prompt
    # Anthropic's requests have `system` beside `messages`. Elsewhere it may name a model.
    if system := pick(row, SYSTEM_PROMPT if chat is None else (*SYSTEM_PROMPT, "system")):
        message = Message("system", parse_text(system, "system prompt"))
        prompt = prompt if message in prompt else (message, *prompt)
    return prompt, turns


def _written_rubric(row: Row) -> tuple[list[Any], list[Any]]:
    """The criteria and the dimensions as they were written."""
    items = rubric_items(pick(row, RUBRIC))
    if pick(row, ("compiled.version",)):  # It was checked then, so its nulls are parquet's padding.
        items = [present(item) if isinstance(item, Mapping) else item for item in items]
    return items, as_list(pick(row, DIMENSIONS), "dimensions")


def _rubric(row: Row) -> Rubric:
    items, clauses = _written_rubric(row)
    if not clauses and pick(row, ("compiled.error",)):
        raise ValueError(
            "it failed to compile, so it has no dimensions or clauses: run `rubricate compile` on "
            "this file again, with --judge rules to go without clauses"
        )
    rubric = _parse_rubric(json.dumps([items, clauses, _listed(row, HELD_OUT)], default=_as_json))
    check_row(row, rubric.weights, bool(clauses))
    return rubric


@lru_cache(maxsize=64)  # The rows of a group repeat their rubric, and so share one object.
def _parse_rubric(written: str) -> Rubric:
    items, clauses, second = json.loads(written)
    with input_at("held_out"):
        held_out = Rubric(parse_criteria(second))
    return Rubric(parse_criteria(items), parse_dimensions(clauses), held_out.criteria)


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _listed(row: Row, names: tuple[str, ...]) -> list[Any]:
    """The list in one of these fields. Any other value there is the user's own."""
    value = structure(pick(row, names), names[0])
    return list(value) if isinstance(value, list | tuple) else []


def parse_dimensions(items: list[Any]) -> tuple[Dimension, ...]:
    return _Dimensions.model_validate({"dimensions": [*map(_dimension, items)]}).dimensions


def _reference(row: Row) -> str | None:
    value = pick(row, REFERENCE)  # A list or an object under this name holds citations.
    return parse_text(value, "reference") or None if isinstance(value, str | int | float) else None


def _own_columns(row: Row) -> dict[str, Any]:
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
    return known_fields(fields, Dimension)
