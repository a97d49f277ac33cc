"""Rows in the shape that each trainer loads, and back."""

import logging
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from rubricate.data import Group, Row, as_chat, pick, to_group
from rubricate.data.files import numbered_rows
from rubricate.data.formats import RUBRIC
from rubricate.errors import InputError
from rubricate.trainers.held_out import ALL_HELD_OUT, held_out_part, trained_part

EXPORT_FORMAT = 1


def read(
    data: Path, limit: int | None = None, *, sft: bool = False
) -> Iterator[tuple[int, Row, Group]]:
    """The rows to train on. SFT rewards nothing, so it keeps those that are all held out."""
    left_out = number = 0
    for number, where, row in islice(numbered_rows(data), limit):
        group = to_group(row, number, where)
        if sft or group.rubric.trained:
            yield number, row, group
        else:
            left_out += 1
    if left_out == number:
        raise InputError(f"{data}: {ALL_HELD_OUT}: remove the tags, or train on another file")
    if left_out:
        logging.getLogger("rubricate").warning(
            f"{data}: left out {left_out:,} of {number:,} rows, in which {ALL_HELD_OUT}."
        )


def messages(group: Group) -> list[dict[str, str]]:
    return as_chat(group.prompt)


def _json(value: Any) -> str:
    return orjson.dumps(value).decode()


def rubric_fields(row: Row, group: Group) -> dict[str, str]:
    """As JSON text: Arrow would pad rubrics of different shapes with nulls."""
    trained, held_out = trained_part(group).rubric.fields, held_out_part(row, group)
    return {
        "id": str(group.id),
        "rubric": _json(trained["rubric"]),
        "dimensions": _json(trained.get("dimensions", [])),
        "held_out": _json(held_out.rubric.fields["rubric"] if held_out else []),
        "reference": group.reference or "",
    }


def for_trl(row: Row, group: Group, number: int) -> dict[str, Any]:
    return {"prompt": messages(group), **rubric_fields(row, group)}


def for_verl(row: Row, group: Group, number: int, split: str = "train") -> dict[str, Any]:
    # `compute_score` is passed `extra_info` and no prompt, so everything travels there.
    extra = {"version": EXPORT_FORMAT, "index": number, "split": split}
    return {
        "data_source": str(row.get("data_source") or "rubricate"),
        "prompt": messages(group),
        "reward_model": {"style": "rubric", "ground_truth": ""},
        "extra_info": extra | {"prompt": _json(messages(group))} | rubric_fields(row, group),
    }


def for_http(row: Row, group: Group, number: int) -> dict[str, Any]:
    """OpenRLHF and slime send the server a label and a prompt that their template has rendered."""
    label = {"version": EXPORT_FORMAT, **for_trl(row, group, number)}
    return {"prompt": messages(group), "label": _json(label)}


def for_sft(row: Row, group: Group, number: int) -> dict[str, Any]:
    answer = group.with_rollout(group.reference) if group.reference else group
    if not (answer.rollouts and answer.rollout.response):
        raise InputError(f"{group.where}: SFT needs a `reference_answer` or a `response`")
    return {"messages": as_chat((*group.prompt, *answer.rollout.turns))}


SHAPES: dict[str, Callable[[Row, Group, int], dict[str, Any]]] = {
    "verl": for_verl,
    "verl-validation": lambda row, group, number: for_verl(row, group, number, "validation"),
    "trl": for_trl,
    "openrlhf": for_http,
    "slime": for_http,
    "sft": for_sft,
}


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
