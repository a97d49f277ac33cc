"""Turn a row of any supported format into an Example.

The formats differ mostly in what they call things, so to support another, add its names here.
"""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from rubricate.data import limits
from rubricate.data.example import TEXT_FIELDS, WEIGHT_FIELDS, Dimension, Example, Message
from rubricate.data.messages import parse_prompt, parse_response, parse_text
from rubricate.data.nested import Row, as_list, pick, present, structure
from rubricate.errors import InputError, first_problem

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
REFERENCE = ("reference_answer", "reference", "ideal_completions_data.ideal_completion")
HELD_OUT = ("held_out", "extra_info.held_out")
TAGS = ("tags", "example_tags")

_DIMENSION_FIELDS = {*Dimension.model_fields, "weight", "value", "clause", "reason"}
_SAFEGUARDS = ("fails_if", "fails_pattern", "critical")
_UNREAD_WEIGHTS = frozenset({"weights", "point", "score", "value"})
_CRITERION_FIELDS = frozenset({*TEXT_FIELDS, *WEIGHT_FIELDS, "pattern", "met", "criteria_met"})


def to_example(row: Row | Example, number: int = 1, where: str = "") -> Example:
    """Check a row. Its `number`, from 1, stands in for a missing id."""
    if isinstance(row, Example):
        return row
    where = where or f"row {number}"
    try:
        if not isinstance(row, Mapping):
            raise ValueError(f"a row must be an object with named fields, not {type(row).__name__}")
        identifier = parse_id(row)
        if identifier is not None:
            where += f" (id {str(identifier)[:80]})"
        prompt, response = _conversation(row)
        reference = pick(row, REFERENCE)
        return Example.model_validate(
            {
                "id": number if identifier is None else identifier,
                "prompt": prompt,
                "response": response,
                "rubric": _rubric(row),
                "dimensions": [_dimension(d) for d in as_list(pick(row, DIMENSIONS), "dimensions")],
                "reference": reference if isinstance(reference, str) else None,
                "tags": _tags(pick(row, TAGS)),
                "where": where,
            }
        )
    except ValidationError as error:
        raise InputError(f"{where}: {first_problem(error)}") from None
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None


def held_out_example(row: Row, example: Example) -> Example | None:
    """The example under the row's `held_out` criteria, if it has any."""
    where = f"{example.where}, held_out"
    try:
        criteria = as_list(pick(row, HELD_OUT), "held_out")
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    if not criteria:
        return None
    rubric = to_example({"prompt": "", "rubric": criteria}, where=where).rubric
    return example.replace(rubric=rubric, dimensions=(), where=where)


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


def _conversation(row: Row) -> tuple[tuple[Message, ...], str | None]:
    prompt, response = pick(row, PROMPT), pick(row, RESPONSE)
    if prompt is None:
        raise ValueError(f"no prompt: {_expected(PROMPT, row)}")
    messages = parse_prompt(prompt)
    if response is not None:
        return messages, parse_response(response)
    chat = () if pick(row, ("messages",)) is None else parse_prompt(row["messages"])
    if len(chat) > 1 and chat[-1].role == "assistant":
        return chat[:-1], chat[-1].content
    return messages, None


def _rubric(row: Row) -> list[dict[str, Any]]:
    value = pick(row, RUBRIC)
    if value is None:
        raise ValueError(f"no rubric: {_expected(RUBRIC, row)}")
    items = as_list(value, "rubric")
    if not items and "status" in row:
        raise ValueError("this score has no verdicts to grade again (blank, or unscored): drop it")
    if len(items) > limits.CRITERIA:
        raise ValueError(f"{len(items):,} criteria are over the limit of {limits.CRITERIA:,}")
    return [_criterion(item, index) for index, item in enumerate(items)]


def _criterion(item: Any, index: int) -> dict[str, Any]:
    if isinstance(item, str):
        item = structure(item, "rubric") if item.startswith('{"') else {"criterion": item}
    fields = present(item)
    if not any(str(fields.get(name, "")).strip() for name in TEXT_FIELDS):
        raise ValueError(f"rubric[{index}] has no text: {_expected(TEXT_FIELDS, fields)}")
    weight = fields.get("weight", fields.get("points"))
    if isinstance(weight, bool):
        raise ValueError(f"rubric[{index}]: the weight must be a number, not {weight}")
    if weight is None:
        # Defaulting to 1 here would turn a penalty into a reward.
        for name in fields.keys() - _CRITERION_FIELDS:
            if str(name).strip().lower() in (*_UNREAD_WEIGHTS, *WEIGHT_FIELDS):
                raise ValueError(f"rubric[{index}] has {name!r} but no `weight`: rename it")
    if "tags" in fields:
        tags = structure(fields["tags"], "tags")
        if isinstance(tags, Mapping) and tags.get("verifier") not in (None, "", "llm"):
            fields["verifier"] = str(tags.get("function") or tags["verifier"])
        fields["tags"] = _tags(tags)
    if fields.get("verifier") == "llm":
        del fields["verifier"]
    return fields


def _dimension(item: Any) -> dict[str, Any]:
    fields = present(item)
    for name in fields.keys() - _DIMENSION_FIELDS:
        # A misspelt clause would be a safeguard that silently does nothing.
        for meant in get_close_matches(str(name).lower(), _SAFEGUARDS, 1, 0.8):
            raise ValueError(f"a dimension has {name!r}, which is not read: rename it {meant!r}")
    return fields


def _tags(value: Any) -> list[str]:
    if not isinstance(value, str) or value.startswith(('["', "['", "[]")):
        value = structure(value, "tags")
    if isinstance(value, Mapping):
        return [f"{name}:{tag}" for name, tag in value.items() if isinstance(tag, str)]
    if isinstance(value, list | tuple):
        return [str(tag) for tag in value if tag is not None]
    return [str(value)] if value else []


def _expected(names: tuple[str, ...], row: Row) -> str:
    found = ", ".join(str(name)[:40] for name in list(row)[:12]) or "nothing"
    return f"expected a field named {' or '.join(names[:3])}, and found {found}"
