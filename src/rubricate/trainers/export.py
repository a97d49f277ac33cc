"""Rows in the shape that each trainer loads, and back."""

import logging
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import orjson

from rubricate.data import AS_IT_IS, to_group
from rubricate.data.score import own_columns
from rubricate.errors import InputError
from rubricate.io import Layout, Row, as_chat, as_template_chat, is_score, pick
from rubricate.io.files import file_type
from rubricate.io.nested import structure
from rubricate.io.rows import DIMENSIONS, HELD_OUT, RESPONSE, RUBRIC
from rubricate.io.scores import output_name
from rubricate.rewards.control import control_column
from rubricate.text.reasoning import REASONING
from rubricate.trainers.held_out import ALL_HELD_OUT, held_out_part, trained_part
from rubricate.trainers.selection import Numbered, Selection
from rubricate.types import Group, Message, Rollout

EXPORT_FORMAT = 1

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
    data: Path, limit: int | None = None, layout: Layout = AS_IT_IS
) -> Iterator[tuple[int, Row, Group]]:
    """The rows that have something to reward."""
    left_out = number = 0
    for number, where, row in layout.rows(data, limit):
        group = to_group(row, number, where)
        if group.rubric.trained:
            yield number, row, group
        else:
            left_out += 1
    if left_out == number:
        raise InputError(f"{data}: {ALL_HELD_OUT}: remove the tags, or train on another file")
    if left_out:
        logging.getLogger("rubricate").warning(
            f"{data}: left out {left_out:,} of {number:,} rows, in which {ALL_HELD_OUT}."
        )


def sft_rows(
    data: Path,
    limit: int | None = None,
    selection: Selection | None = None,
    layout: Layout = AS_IT_IS,
) -> Iterator[dict[str, Any]]:
    """Of scores, each group's best response. Of other rows, the reference, else the response."""

    def shaped(row: Row, group: Group, rollout: Rollout) -> dict[str, Any]:
        chat = as_template_chat((*group.prompt, *_thinking_aloud(rollout)))
        return _with_columns("sft", {"messages": chat, "id": str(group.id)}, row, group)

    def rows() -> Iterator[Numbered]:
        return layout.rows(data, limit)

    if selection or any(is_score(row) for *_, row in rows()):
        for best, _ in (selection or Selection()).picked(rows(), data, pairs=False):
            yield shaped(best.row, best.group, best.group.rollout)
        return
    for number, where, row in rows():
        group = to_group(row, number, where)
        answer = group.with_rollout(group.reference) if group.reference else group
        if not (answer.rollouts and answer.rollout.response):
            raise InputError(f"{group.where}: SFT needs a `reference_answer` or a `response`")
        yield shaped(row, group, answer.rollout)


def dpo_rows(
    data: Path, limit: int | None, selection: Selection, layout: Layout = AS_IT_IS
) -> Iterator[dict[str, Any]]:
    """Each group's best response against its worst."""
    pairs = list(selection.picked(layout.rows(data, limit), data, pairs=True))
    columns = [[_users_columns(own_columns(side.row)) for side in pair] for pair in pairs]
    differing = {name: None for a, b in columns for name in b if str(a.get(name)) != str(b[name])}
    for (best, worst), (_, own) in zip(pairs, columns, strict=True):
        shaped = {
            "prompt": as_template_chat(best.group.prompt),
            "chosen": as_template_chat(_thinking_aloud(best.group.rollout), best.group.prompt),
            "rejected": as_template_chat(_thinking_aloud(worst.group.rollout), best.group.prompt),
            "id": str(best.group.id),
            "id_rejected": str(worst.group.id),
            "reward_chosen": best.reward,
            "reward_rejected": worst.reward,
        }
        shaped |= {f"{output_name(name)}_rejected": own.get(name) for name in differing}
        yield _with_columns("dpo", shaped, best.row, best.group)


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


def _thinking_aloud(rollout: Rollout) -> list[Message]:
    """With the reasoning in the text. A chat template silently drops a field that it lacks."""
    turns, block = list[Message](), ""
    for are_reasoning, run in groupby(rollout.turns_and_reasoning(), lambda t: t.role == REASONING):
        if are_reasoning:
            block = "<think>\n" + "\n\n".join(text for _, text in run) + "\n</think>\n\n"
            turns.append(Message("assistant", block))
            continue
        first, *rest = run
        if block and first.role == "assistant":
            first = Message("assistant", turns.pop().content + first.content)
        turns += first, *rest
    return turns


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
    return {"prompt": as_template_chat(group.prompt), **rubric_fields(row, group)}


def for_verl(row: Row, group: Group, number: int, split: str = "train") -> dict[str, Any]:
    # `compute_score` is passed `extra_info` and no prompt, so everything travels there.
    extra = {"version": EXPORT_FORMAT, "index": number, "split": split}
    return {
        "data_source": str(row.get("data_source") or "rubricate"),
        "prompt": as_template_chat(group.prompt),
        "reward_model": {"style": "rubric", "ground_truth": ""},
        "extra_info": extra | {"prompt": _json(as_chat(group.prompt))} | rubric_fields(row, group),
    }


def for_http(row: Row, group: Group, number: int) -> dict[str, Any]:
    """OpenRLHF and slime send the server a label and a prompt that their template has rendered."""
    label = {"version": EXPORT_FORMAT, "prompt": as_chat(group.prompt)} | rubric_fields(row, group)
    return {"prompt": as_template_chat(group.prompt), "label": _json(label)}


SHAPES: dict[str, Callable[[Row, Group, int], dict[str, Any]]] = {
    "verl": for_verl,
    "verl-validation": lambda row, group, number: for_verl(row, group, number, "validation"),
    "trl": for_trl,
    "openrlhf": for_http,
    "slime": for_http,
}


def exported(trainer: str, row: Row, group: Group, number: int) -> dict[str, Any]:
    """The row in the trainer's shape, with the user's own columns for a second reward to read."""
    return _with_columns(trainer, SHAPES[trainer](row, group, number), row, group)


def _with_columns(trainer: str, shaped: dict[str, Any], row: Row, group: Group) -> dict[str, Any]:
    own = _users_columns(own_columns(row) if is_score(row) else row)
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
