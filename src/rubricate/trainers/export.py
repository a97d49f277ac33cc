"""Rows in the shape that each trainer loads, and back."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import orjson

from rubricate.data import Group, Row, as_chat, pick, to_group
from rubricate.data.files import numbered_rows
from rubricate.data.formats import DIMENSIONS, HELD_OUT, RESPONSE, RUBRIC
from rubricate.data.nested import structure
from rubricate.data.score import holds_a_score, own_columns, to_score
from rubricate.errors import InputError
from rubricate.rewards.control import control_column
from rubricate.trainers.held_out import ALL_HELD_OUT, held_out_part, trained_part

EXPORT_FORMAT = 1

Numbered = tuple[int, str, dict[str, Any]]

_REWRITTEN = {
    "id",
    "prompt",
    "messages",
    "compiled",
    "extra_info.id",
    "extra_info.prompt",
    *RESPONSE,
    *RUBRIC,
    *DIMENSIONS,
    *HELD_OUT,
}
"""What an export has in its own form. A second copy of the rubric could be read in its place."""


def read(
    data: Path, limit: int | None = None, *, sft: bool = False
) -> Iterator[tuple[int, Row, Group]]:
    """The rows to train on. SFT rewards nothing, so it keeps those that are all held out."""
    left_out = number = 0
    rows = islice(numbered_rows(data), limit)
    for number, where, row in _targets(rows, data) if sft else rows:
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


def _targets(rows: Iterable[Numbered], data: Path) -> Iterator[Numbered]:
    """Of scores, each group's best response, if it earned anything. Other rows all pass."""
    best: dict[str, tuple[float, Numbered]] = {}
    for number, where, row in rows:
        if not holds_a_score(row):
            yield number, where, row
            continue
        score = to_score(where, {name: row.get(name, "") for name in ("status", "reward", "group")})
        reward = (score.reward or 0) if score.status == "ok" else 0
        group = score.group or where
        if group not in best or reward > best[group][0]:
            best[group] = reward, (number, where, row)
    targets = [numbered for reward, numbered in best.values() if reward > 0]
    if best and not targets:
        raise InputError(f"{data}: no response has a reward above 0, so there is none to imitate")
    if len(targets) < len(best):
        logging.getLogger("rubricate").warning(
            f"{data}: left out {len(best) - len(targets):,} of {len(best):,} groups, in which no "
            "response has a reward above 0."
        )
    yield from targets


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
    } | control_column(group, "control")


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
    reference = None if holds_a_score(row) else group.reference
    answer = group.with_rollout(reference) if reference else group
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


def exported(trainer: str, row: Row, group: Group, number: int) -> dict[str, Any]:
    """The row in the trainer's shape, with the user's own columns for a second reward to read."""
    shaped = SHAPES[trainer](row, group, number)
    own = _users_columns(own_columns(row) if holds_a_score(row) else row)
    if "extra_info" in shaped:
        return _with_verls_columns(shaped, own)
    for name in own.keys() & shaped.keys() - {"reference"}:  # The user's reads as ours does.
        raise InputError(f"{group.where}: {trainer} needs the name {name!r}: rename your column")
    return shaped | own


def _users_columns(row: Row) -> dict[str, Any]:
    def kept(fields: Row, prefix: str = "") -> dict[str, Any]:
        found = {}
        for name, value in fields.items():
            path = f"{prefix}{name}"
            if name in ("extra_info", "reward_model") and value is not None:
                inner = structure(value, name)
                if isinstance(inner, Mapping) and not (value := kept(inner, f"{path}.")):
                    continue
            if path not in _REWRITTEN:
                found[name] = value
        return found

    return kept(row)


def _with_verls_columns(shaped: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    extra, reward_model = (own.pop(name, None) or {} for name in ("extra_info", "reward_model"))
    if not (isinstance(extra, dict) and isinstance(reward_model, dict)):
        raise InputError("verl needs `extra_info` and `reward_model` to be objects: rename yours")
    if reward_model.get("ground_truth") in (None, "") and "ground_truth" in own:
        reward_model["ground_truth"] = own["ground_truth"]
    own.pop("data_source", None)
    # Of all the columns, a reward function is passed only `extra_info` and the ground truth.
    ours = shaped["extra_info"]
    extra = own | extra | ours | {"index": extra.get("index", ours["index"])}
    reward_model = shaped["reward_model"] | reward_model
    return shaped | {"reward_model": reward_model, "extra_info": extra} | own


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
