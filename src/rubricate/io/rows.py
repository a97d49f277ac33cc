"""Turn a row of any supported format into a task and its rollout.

The formats differ mostly in what they call things, so to support another, add its names here.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from pydantic import BaseModel

from rubricate.errors import InputError, input_at
from rubricate.io.checklists import starts_as_a_list
from rubricate.io.criteria import parse_rubric, parse_tags, recorded_verdicts, rubric_items
from rubricate.io.episodes import GRADED_TURNS, split_chat
from rubricate.io.messages import parse_prompt, parse_text, parse_turns
from rubricate.io.nested import Row, as_list, decoded, expected_field, pick, present
from rubricate.io.scores import SavedInput, is_score, saved_fields
from rubricate.rubric import Rubric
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
    "conversations",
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
TOOLS = ("tools", "extra_info.tools")
TAGS = ("tags", "example_tags")
OF_A_CHAT = (*SYSTEM_PROMPT, *TOOLS, GRADED_TURNS)
GENERATE_ERROR = "generated_rubric.error"

NO_RESPONSE = (
    "no response: put it in a field `response`, or pass --responses FILE or --field response=PATH. "
    "If `messages` holds an episode in which the user has the last word, pass --turns all"
)

_STRAY_PART = re.compile(
    r"(?i)(?P<dimensions>dimensions?)|(?P<held_out>held.?out)"
    r"|(?P<weights>((rubrics?|criteri(on|a)).?)?(weights?|points))"
)

_NAMES_OF_A_RUBRIC = ("rubric", "rubrics", "checklist", "criteria", "criterion")

_Turns = tuple[Message, ...]
Cut = Callable[[_Turns, Reasoning | None], Rollout]
"""Sets a response's reasoning aside. A trainer's fails the rollout where a file's would raise."""


def to_task(row: Row, number: int = 1, where: str = "") -> Task:
    """The row without its response. Its `number`, from 1, stands in for a missing id."""
    found = parse_row(row, number, where, "none")
    return found if isinstance(found, Task) else found.task


def to_sample(
    row: Row,
    number: int = 1,
    where: str = "",
    reasoning: Reasoning | None = None,
    cut: Cut = cut_reasoning,
) -> Sample:
    """A row that must hold a response. `reasoning` says how to find the reasoning in it."""
    found = parse_row(row, number, where, reasoning, cut)
    if isinstance(found, Task):
        raise InputError(f"{found.where}: {NO_RESPONSE}")
    return found


def parse_row(
    row: Row,
    number: int = 1,
    where: str = "",
    reasoning: Reasoning | None = None,
    cut: Cut = cut_reasoning,
) -> Sample | Task:
    """The row's sample, or its task if it holds no response. The row may be a saved score."""
    where = where or f"row {number}"
    with input_at(where):
        if not isinstance(row, Mapping):
            raise ValueError(f"a row must be an object with named fields, not {type(row).__name__}")
        identifier = parse_id(row)
    if identifier is None:
        identifier = number
    else:
        where += f" (id {str(identifier)[:80]})"
    with input_at(where):
        saved = SavedInput(row) if is_score(row) else None
        row, columns = (saved.row, saved.columns) if saved else (row, _own_columns(row))
        prompt, turns = _conversation(row)
        rubric, written = _rubric(row)
        tools, tags = tools_in(row), tuple(parse_tags(pick(row, TAGS)))
        task = Task(identifier, prompt, rubric, _reference(row), tools, tags, columns, where)
        if turns is None:
            return task
        rollout = saved.restored(cut_reasoning(turns, "none")) if saved else cut(turns, reasoning)
        rollout = flagged(row, rollout)
        if recorded := recorded_verdicts(rubric, written, saved.evidence if saved else {}):
            rollout = replace(rollout, recorded=recorded)
    return Sample(task, rollout, saved.group if saved else group_in(row, task))


def to_score(where: str, row: Row) -> Score:
    """A row that `--out` wrote, in any released version."""
    with input_at(where):
        score = saved_fields(row)
    return score.of(to_sample(row, where=where), score.method)


def flagged(row: Row, rollout: Rollout) -> Rollout:
    """The rollout, marked as truncated or failed if its row, or a whole reply in it, says so."""
    reply = pick(row, RESPONSE)
    reply = dict(reply) if isinstance(reply, Mapping | BaseModel) else {}
    status = reply.get("status") if reply.get("object") == "response" else None
    if status not in (None, "completed", "incomplete"):
        return replace(rollout, failure=f"the API gave no response: its status is {status}")
    flag = str(row.get("truncated")).lower()
    ends = [row, reply, *map(dict, as_list(reply.get("choices"), "choices"))]
    reasons = {str(pick(end, ("finish_reason", "stop_reason"))) for end in ends}
    if flag in ("true", "1", "1.0") or status == "incomplete" or reasons & {"length", "max_tokens"}:
        return replace(rollout, truncated=True)
    return rollout


def tools_in(row: Row) -> tuple[Any, ...]:
    return tuple(_listed(row, TOOLS, Mapping))


def group_in(row: Row, task: Task) -> str:
    """Rows are compared if they have the same task and the same `group`, or none."""
    name = pick(row, ("group",))
    return task.key if name is None or str(name) == "" else f"{task.key}:{name}"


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


def _reference(row: Row) -> str | None:
    value = pick(row, REFERENCE)  # A list or an object under this name holds citations.
    return parse_text(value, "reference") or None if isinstance(value, str | int | float) else None


def _conversation(row: Row) -> tuple[_Turns, _Turns | None]:
    asked, response = pick(row, PROMPT), pick(row, RESPONSE)
    if asked is None:
        advice = expected_field(PROMPT, row, "prompt")
        raise ValueError(f"no prompt: {advice}, or a whole chat with --field messages=PATH")
    chat = asked if asked is row.get("conversations") else pick(row, ("messages",))
    prompt = () if asked is chat else parse_prompt(asked)
    turns = None if response is None else parse_turns(response)
    if chat is not None:
        prompt, turns = split_chat(chat, prompt, turns, pick(row, (GRADED_TURNS,)))
    # Anthropic's requests have `system` beside `messages`. Elsewhere it may name a model.
    if system := pick(row, SYSTEM_PROMPT if chat is None else (*SYSTEM_PROMPT, "system")):
        message = Message("system", parse_text(system, "system prompt"))
        prompt = prompt if message in prompt else (message, *prompt)
    return prompt, turns


def _rubric(row: Row) -> tuple[Rubric, list[Any]]:
    """The rubric, and its criteria and then its dimensions as they were written."""
    items, clauses = rubric_items(pick(row, RUBRIC)), as_list(pick(row, DIMENSIONS), "dimensions")
    # An agent's row keeps its checks and columns when the rest of its rubric fails.
    if pick(row, (GENERATE_ERROR,)) and all(c.is_outcome for c in parse_rubric(items, clauses, [])):
        raise ValueError(
            "its rubric failed to generate: run `rubricate generate` on this file again, or take "
            "the row out"
        )
    if not clauses and pick(row, ("compiled.error",)):
        raise ValueError(
            "it failed to compile, so it has no dimensions or clauses: run `rubricate compile` on "
            "this file again, with --judge rules to go without clauses"
        )
    if pick(row, ("compiled.version",)):  # It was checked then, so its nulls are parquet's padding.
        items = [present(item) if isinstance(item, Mapping) else item for item in items]
    rubric = parse_rubric(items, clauses, _listed(row, HELD_OUT, str, Mapping))
    refuse_stray_parts(row, rubric)
    return rubric, items + clauses


def _listed(row: Row, names: tuple[str, ...], *kinds: type) -> list[Any]:
    """The list of such items in one of these fields. Any other value there is the user's own."""
    value = decoded(pick(row, names))
    if isinstance(value, str) and value.startswith(('[{"', '["')):
        return as_list(value, names[0])  # It raises, as this is a list in JSON that is broken.
    is_list = isinstance(value, list | tuple) and all(isinstance(item, kinds) for item in value)
    return list(value) if is_list else []


def refuse_stray_parts(row: Row, rubric: Rubric) -> None:
    """Refuse a part of the rubric that stands beside it, under one of our names in another form.

    A column is such a part only if it has that part's shape, and the rubric lacks the part.
    """
    for name, value in row.items():
        found = _STRAY_PART.fullmatch(str(name))
        if not (found and isinstance(items := decoded(value), list) and items):
            continue
        if found["weights"]:
            has_one_each = len(items) == len(rubric) and all(type(i) in (int, float) for i in items)
            if has_one_each and set(rubric.weights) == {1} != set(items):
                raise ValueError(
                    f"{name!r} looks like the criteria's weights, and is not read: give each "
                    "criterion its `weight`, and remove the field"
                )
        elif found.lastgroup not in row and (found["held_out"] or isinstance(items[0], Mapping)):
            raise ValueError(f"{name!r} is not read: rename it {found.lastgroup!r}")


def refuse_unread_rubric(task: Task) -> None:
    """Refuse a task that would go without a rubric, though one of its columns plainly holds one."""
    if not task.rubric and (name := next(_columns_of_criteria(task.columns), None)):
        raise ValueError(
            f"no rubric is read, though {name!r} looks like one: pass --field rubric={name}, or "
            "rename it 'rubric'. To go without a rubric, remove the field"
        )


def _columns_of_criteria(row: Row, outer: str = "") -> Iterator[str]:
    """The columns, and the fields of those that are objects, that hold criteria."""
    for name, written in row.items():
        path, value = f"{outer}{name}", decoded(written)
        if isinstance(value, Mapping) and not outer:
            yield from _columns_of_criteria(value, f"{path}.")
        if path not in HELD_OUT and _holds_criteria(str(name), value):
            yield path


def _holds_criteria(name: str, value: Any) -> bool:
    """A list may be named as in `grading_criteria`. Prose counts only under the bare name."""
    words = re.findall(r"[a-z]+", name.lower())
    is_named = bool(words and get_close_matches(words[-1], _NAMES_OF_A_RUBRIC, 1, 0.8))
    if isinstance(value, str):
        return is_named and (starts_as_a_list(value) or (len(words) == 1 and " " in value.strip()))
    first = value[0] if isinstance(value, list | tuple) and value else None
    if isinstance(first, Mapping):
        return is_named or "criterion" in first
    return is_named and isinstance(first, str)


def _own_columns(row: Row) -> dict[str, Any]:
    columns = dict(row)
    for names in (("id",), (GRADED_TURNS,), PROMPT, RESPONSE, RUBRIC, DIMENSIONS):
        columns.pop(next((name for name in names if row.get(name) is not None), names[0]), None)
    return columns
