"""Turn a row of any supported format into an Example.

The formats differ mostly in what they call things, so to support another, add its names here.
"""

from collections.abc import Mapping
from difflib import get_close_matches
from itertools import chain, repeat
from typing import Any

from pydantic import ValidationError

from rubricate.data.criteria import parse_criteria, parse_tags
from rubricate.data.example import Criterion, Dimension, Example, Message
from rubricate.data.messages import parse_prompt, parse_response, parse_text
from rubricate.data.nested import Row, as_list, expected_field, pick, present, structure
from rubricate.data.unread import check_row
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


def to_example(row: Row | Example, number: int = 1, where: str = "") -> Example:
    """Check a row. Its `number`, from 1, stands in for a missing id."""
    if isinstance(row, Example):
        return row
    where = where or f"row {number}"
    try:
        row = as_input(row)
        identifier = parse_id(row)
        if identifier is not None:
            where += f" (id {str(identifier)[:80]})"
        prompt, response = _conversation(row)
        reference = pick(row, REFERENCE)
        dimensions = as_list(pick(row, DIMENSIONS), "dimensions")
        if not dimensions and pick(row, ("compiled.error",)):
            raise ValueError(
                "it failed to compile, so it has no stages or clauses: run `rubricate compile` on "
                "this file again, with --judge rules to go without clauses"
            )
        return Example.model_validate(
            {
                "id": number if identifier is None else identifier,
                "prompt": prompt,
                "response": response,
                "rubric": _rubric(row),
                "dimensions": list(map(_dimension, dimensions)),
                "reference": reference if isinstance(reference, str) else None,
                "tags": parse_tags(pick(row, TAGS)),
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
        raise ValueError(f"no prompt: {expected_field(PROMPT, row)}")
    messages = parse_prompt(prompt)
    if response is not None:
        return messages, parse_response(response)
    chat = () if pick(row, ("messages",)) is None else parse_prompt(row["messages"])
    if len(chat) > 1 and chat[-1].role == "assistant":
        return chat[:-1], chat[-1].content
    return messages, None


def _rubric(row: Row) -> tuple[Criterion, ...]:
    value = pick(row, RUBRIC)
    if value is None:
        raise ValueError(f"no rubric: {expected_field(RUBRIC, row)}")
    items = as_list(value, "rubric")
    if pick(row, ("compiled.version",)):  # It was checked then, so its nulls are parquet's padding.
        items = [present(item) if isinstance(item, Mapping) else item for item in items]
    criteria = parse_criteria(items)
    check_row(row, [c.weight for c in criteria], bool(as_list(pick(row, DIMENSIONS), "dimensions")))
    return criteria


def as_input(row: Row) -> Row:
    """The row itself or, for a score, the row that it was made from, with its verdicts recorded."""
    if not isinstance(row, Mapping):
        raise ValueError(f"a row must be an object with named fields, not {type(row).__name__}")
    if "status" not in row or "given" not in row:
        return row
    score = dict(row)
    given = present(structure(score.pop("given"), "given"))
    if not given:  # `eval` rates some benchmarks without the scorer.
        return score

    def merged(part: str, results: str, *names: str) -> list[dict[str, Any]]:
        found = chain(map(present, as_list(score.get(results), results)), repeat({}))
        return [
            present(item) | {name: result.get(name) for name in names}
            for item, result in zip(as_list(given.get(part), part), found, strict=False)
        ]

    rubric = merged("rubric", "verdicts", "met", "probability")
    return {**score, "rubric": rubric, "dimensions": merged("dimensions", "dimensions", "fired")}


def _dimension(item: Any) -> dict[str, Any]:
    fields = present(item)
    for name in fields.keys() - _DIMENSION_FIELDS:
        # A misspelt clause would be a safeguard that silently does nothing.
        for meant in get_close_matches(str(name).lower(), _SAFEGUARDS, 1, 0.8):
            raise ValueError(f"a dimension has {name!r}, which is not read: rename it {meant!r}")
    return fields
