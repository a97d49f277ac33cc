"""Write tasks in the shape that each trainer loads, and read them back from a trainer's label."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import orjson

from rubricate.errors import InputError, input_at, logger
from rubricate.io import Layout, Row, as_chat, as_template_chat, is_score, pick, to_task
from rubricate.io.files import file_type
from rubricate.io.nested import structure
from rubricate.io.rows import DIMENSIONS, HELD_OUT, RESPONSE, RUBRIC, refuse_unread_rubric
from rubricate.rewards.online_criteria import control_in
from rubricate.trainers.grader import ALL_HELD_OUT
from rubricate.types import Task

EXPORT_FORMAT = 1

_REWRITTEN = {"id", "prompt", "messages", "compiled", "extra_info.id", "extra_info.prompt"}
_REWRITTEN |= {*RESPONSE, *RUBRIC, *DIMENSIONS, *HELD_OUT}
"""An export has these in its own form. A second copy of the rubric could be read in its place."""


def read(data: Path, layout: Layout, limit: int | None = None) -> Iterator[tuple[int, Task]]:
    """Each row's number and task, but for the rows whose criteria are all held out."""
    left_out, number = set(), 0
    for number, where, row in layout.rows(data, limit):
        task = to_task(row, number, where)
        with input_at(task.where):
            refuse_unread_rubric(task)
        if task.rubric and not task.rubric.trained:
            left_out.add(number)  # A row with several responses comes once for each.
        else:
            # A second reward may read the prompt under its first name, such as `question`.
            yield number, task if is_score(row) else task.replace(columns=row)
    if len(left_out) == number:
        raise InputError(f"{data}: {ALL_HELD_OUT}: remove the tags, or train on another file")
    if left_out:
        logger.warning(
            f"{data}: left out {len(left_out):,} of {number:,} rows, in which {ALL_HELD_OUT}."
        )


def rows_for(trainer: str, data: Path, layout: Layout, limit: int | None) -> list[dict[str, Any]]:
    """The rows in the trainer's shape, with the user's own columns for a second reward to read."""
    tasks = list(read(data, layout, limit))
    if bare := {number for number, task in tasks if not task.rubric}:
        logger.warning(
            f"{data}: {len(bare):,} rows have no rubric, so they suit only a reward that needs "
            "none. If the rubric is under another name, pass --field rubric=PATH."
        )
    if trainer.startswith("verl"):
        split = "validation" if trainer == "verl-validation" else "train"
        return [for_verl(task, number, split) for number, task in tasks]
    shape = for_trl if trainer == "trl" else _for_http
    return [with_columns(trainer, shape(task), task) for _, task in tasks]


def for_trl(task: Task) -> dict[str, Any]:
    return {"prompt": as_template_chat(task.prompt), **_rubric_fields(task)}


def for_verl(task: Task, number: int, split: str = "train") -> dict[str, Any]:
    """`compute_score` is passed only `extra_info` and the ground truth, so all travels there."""
    own = users_columns(task.columns)
    source = str(own.pop("data_source", None) or "rubricate")
    extra, reward_model = (own.pop(name, None) or {} for name in ("extra_info", "reward_model"))
    if not (isinstance(extra, dict) and isinstance(reward_model, dict)):
        raise InputError("verl needs `extra_info` and `reward_model` to be objects: rename yours")
    if reward_model.get("ground_truth") in (None, "") and "ground_truth" in own:
        reward_model["ground_truth"] = own["ground_truth"]
    ours = {"version": EXPORT_FORMAT, "index": extra.get("index", number), "split": split}
    ours |= {"prompt": _json(as_chat(task.prompt))} | _rubric_fields(task)
    return {
        "data_source": source,
        "prompt": as_template_chat(task.prompt),
        "reward_model": {"style": "rubric", "ground_truth": ""} | reward_model,
        "extra_info": own | extra | ours,
    } | own


def _for_http(task: Task) -> dict[str, Any]:
    """OpenRLHF and slime send the server a label and a prompt that their template has rendered."""
    label = {"version": EXPORT_FORMAT, "prompt": as_chat(task.prompt)} | _rubric_fields(task)
    label = users_columns(task.columns) | label  # A reward on the server may read them.
    return {"prompt": as_template_chat(task.prompt), "label": _json(label)}


def _rubric_fields(task: Task) -> dict[str, Any]:
    """Rubrics are written as JSON text, since Arrow would pad those of other shapes with nulls."""
    trained = task.rubric.trained.fields
    return {
        "id": str(task.id),
        "rubric": _json(trained.get("rubric", [])),
        "dimensions": _json(trained.get("dimensions", [])),
        "held_out": _json(task.rubric.held_out.fields.get("rubric", [])),
        "reference": task.reference or "",
    } | control_column(task, "control")


def control_column(task: Task, name: str | None) -> dict[str, Any]:
    """The column that holds the control of `online_criteria`, if the task has it."""
    value = control_in(task.columns, name) if name else None
    return {} if value is None else {str(name): value}


def _json(value: Any) -> str:
    return orjson.dumps(value, default=str).decode()


def with_columns(trainer: str, shaped: dict[str, Any], task: Task) -> dict[str, Any]:
    own = users_columns(task.columns)
    # The user's `reference` and `control` are read just as ours are.
    if taken := own.keys() & shaped.keys() - {"reference", "control"}:
        name = min(taken)
        raise InputError(f"{task.where}: {trainer} needs the name {name!r}: rename your column")
    return shaped | own


def users_columns(columns: Row, prefix: str = "") -> dict[str, Any]:
    """The columns without those that an export rewrites, also inside verl's nested ones."""
    kept = {}
    for name, value in columns.items():
        path = f"{prefix}{name}"
        if name in ("extra_info", "reward_model") and value is not None:
            inner = structure(value, name)
            if isinstance(inner, Mapping) and not (value := users_columns(inner, f"{path}.")):
                continue
        if path not in _REWRITTEN:
            kept[name] = value
    return kept


def loadable(trainer: str, rows: list[dict[str, Any]], out: Path) -> list[dict[str, Any]]:
    """The rows in an order in which the trainer can load their tool calls from `out`."""
    chats = {"sft": ["messages"], "dpo": ["prompt", "chosen", "rejected"]}.get(trainer, ["prompt"])
    for chat in chats:
        calling = (n for n, row in enumerate(rows) if any("tool_calls" in m for m in row[chat]))
        if (first := next(calling, None)) is None:
            continue
        if file_type(out) in (".parquet", ".csv"):
            # Arrow pads each call with null for the arguments of the others.
            raise InputError(f"{out} cannot hold these rows' tool calls as they are: write .jsonl")
        # `datasets` takes a column's type from the first 10 MB, and fails on calls that come later.
        if sum(len(str(row)) for row in rows[:first]) > 2**20:
            rows = [rows[first], *rows[:first], *rows[first + 1 :]]
    return rows


def with_label(row: Row, label: Any) -> dict[str, Any]:
    """The row with the fields in a label or a ground truth: a whole row, or only its rubric."""
    if label is None or pick(row, RUBRIC) is not None:
        return dict(row)  # The ground truth may then be a reference answer.
    if isinstance(label, str) and label.lstrip().startswith("{"):
        try:
            label = orjson.loads(label)
        except orjson.JSONDecodeError as error:
            raise InputError(f"the label is not valid JSON: {error}") from None
    return {**row, **(label if isinstance(label, Mapping) else {"rubric": label})}
