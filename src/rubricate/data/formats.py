"""Turn a row of any supported format into an Example.

The formats differ mostly in what they call things, so to support another, add its names here.
"""

import ast
from collections.abc import Mapping
from math import isnan
from typing import Any

import orjson
from pydantic import ValidationError

from rubricate.data import limits
from rubricate.data.example import TEXT_FIELDS, WEIGHT_FIELDS, Example, Message
from rubricate.errors import InputError, first_problem

Row = Mapping[str, Any]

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
                "dimensions": [_present(d) for d in _list(pick(row, DIMENSIONS), "dimensions")],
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
        criteria = _list(pick(row, HELD_OUT), "held_out")
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    if not criteria:
        return None
    rubric = to_example({"prompt": "", "rubric": criteria}, where=where).rubric
    return example.replace(rubric=rubric, dimensions=(), where=where)


def pick(row: Row, names: tuple[str, ...]) -> Any:
    """The first of the named fields that holds something."""
    for name in names:
        value: Any
        if "." in name and name not in row:
            outer, inner = name.split(".", 1)
            nested = None if row.get(outer) is None else _structure(row[outer], outer)
            value = pick(nested, (inner,)) if isinstance(nested, Mapping) else None
        else:
            value = row.get(name)
        if not _is_null(value):
            return value
    return None


def parse_id(row: Row) -> str | int | None:
    value = pick(row, ID)
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        return int(value)  # pandas and Arrow widen a column of integers that has a gap.
    if value is None or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return _text(str(value), "id").strip() or None


def parse_prompt(value: Any) -> tuple[Message, ...]:
    """Text, or chat messages in a list, an array or a JSON string."""
    messages = _messages(value, "prompt")
    if messages is None:
        messages = [Message("user", _text(value, "prompt"))]
    if sum(len(message.content) for message in messages) > limits.PROMPT_CHARACTERS:
        raise ValueError(f"the prompt is over the limit of {limits.PROMPT_CHARACTERS:,} characters")
    return tuple(messages)


def parse_response(value: Any) -> str:
    """Text, or chat messages, of which all that the assistant said is graded.

    A string is never decoded as messages: a policy could hide text in the fields that get dropped.
    """
    messages = None if isinstance(value, str) else _messages(value, "response")
    if messages is None:
        return _text(value, "response")
    if messages and not any(role == "assistant" for role, _ in messages):
        raise ValueError("the response holds no message from the assistant")
    return "\n\n".join(content for role, content in messages if role == "assistant" and content)


def _conversation(row: Row) -> tuple[tuple[Message, ...], str | None]:
    prompt, response = pick(row, PROMPT), pick(row, RESPONSE)
    if prompt is None:
        raise ValueError(f"no prompt: {_expected(PROMPT, row)}")
    messages = parse_prompt(prompt)
    if response is not None:
        return messages, parse_response(response)
    if prompt is row.get("messages") and len(messages) > 1 and messages[-1].role == "assistant":
        return messages[:-1], messages[-1].content
    return messages, None


def _messages(value: Any, field: str) -> list[Message] | None:
    if isinstance(value, str):
        if not (value.lstrip().startswith("[{") or value.lstrip().startswith("[\n")):
            return None
        try:
            value = _list(value, field)
        except ValueError:
            return None  # Ordinary text that opens with a bracket.
        if not value or not all(isinstance(m, dict) and "role" in m for m in value):
            return None
    value = _structure(value, field)
    if isinstance(value, Mapping) and "role" in value:
        value = [value]
    if not isinstance(value, list | tuple):
        return None
    if all(isinstance(m, Mapping) and m.get("role") for m in value):
        return [Message(str(m["role"]).lower(), _content(m, field)) for m in value]
    if all(isinstance(part, Mapping) and "type" in part for part in value):
        return None
    raise ValueError(f"each message of the {field} needs a `role` and a `content`")


def _content(message: Row, field: str) -> str:
    if not message.keys() & {"content", "tool_calls", "reasoning_content", "thinking"}:
        raise ValueError(f"a message of the {field} has no `content`")
    return _text(message.get("content"), field)


def _text(value: Any, field: str, depth: int = 0) -> str:
    """Text, or content in parts. Reasoning parts are left out; other media cannot be judged."""
    if isinstance(value, str):
        # Half an emoji, cut by a token limit, cannot be sent or stored as it is.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if _is_null(value):
        return ""
    if isinstance(value, int | float):
        return str(value)
    if depth > limits.NESTING:
        raise ValueError(f"the {field} is nested over {limits.NESTING} levels deep")
    value = _structure(value, field)
    if isinstance(value, list | tuple):
        return "".join(_text(part, field, depth + 1) for part in value)
    if isinstance(value, Mapping):
        if value.get("type") in ("thinking", "reasoning"):
            return ""
        text = pick(value, ("text", "answer", "content", "refusal"))
        if text is not None:
            return _text(text, field, depth + 1)
        raise ValueError(f"the {field} has a part that is not text ({value.get('type')!r})")
    raise ValueError(f"the {field} must be text or chat messages, not {type(value).__name__}")


def _rubric(row: Row) -> list[dict[str, Any]]:
    value = pick(row, RUBRIC)
    if value is None:
        raise ValueError(f"no rubric: {_expected(RUBRIC, row)}")
    items = _list(value, "rubric")
    if len(items) > limits.CRITERIA:
        raise ValueError(f"{len(items):,} criteria are over the limit of {limits.CRITERIA:,}")
    return [_criterion(item, index) for index, item in enumerate(items)]


def _criterion(item: Any, index: int) -> dict[str, Any]:
    if isinstance(item, str):
        item = _structure(item, "rubric") if item.startswith('{"') else {"criterion": item}
    fields = _present(item)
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
        tags = _structure(fields["tags"], "tags")
        if isinstance(tags, Mapping) and tags.get("verifier") not in (None, "", "llm"):
            fields["verifier"] = str(tags.get("function") or tags["verifier"])
        fields["tags"] = _tags(tags)
    if fields.get("verifier") == "llm":
        del fields["verifier"]
    return fields


def _tags(value: Any) -> list[str]:
    if not isinstance(value, str) or value.startswith(('["', "['", "[]")):
        value = _structure(value, "tags")
    if isinstance(value, Mapping):
        return [f"{name}:{tag}" for name, tag in value.items() if isinstance(tag, str)]
    if isinstance(value, list | tuple):
        return [str(tag) for tag in value if tag is not None]
    return [str(value)] if value else []


def _present(item: Any) -> dict[str, Any]:
    """An object without the nulls that Arrow pads in for the fields of its neighbours."""
    if not isinstance(item, Mapping):
        raise ValueError(f"expected an object with named fields, not {str(item)[:40]!r}")
    return {name: value for name, value in item.items() if value is not None}


def _list(value: Any, field: str) -> list[Any]:
    value = _structure(value, field)
    if value is None or (isinstance(value, str) and not value.strip()):
        return []
    if not isinstance(value, list | tuple):
        raise ValueError(f"the {field} must be a list, or a list written as JSON")
    return list(value)


def _structure(value: Any, field: str) -> Any:
    """A list or object, also when it comes as an array, as JSON, or as pandas prints it to CSV."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", '"[', '"{')):
        return value
    try:
        return _structure(orjson.loads(value), field)
    except orjson.JSONDecodeError as error:
        try:
            return ast.literal_eval(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise ValueError(f"the {field} is not valid JSON: {error}") from None


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and isnan(value))


def _expected(names: tuple[str, ...], row: Row) -> str:
    found = ", ".join(str(name)[:40] for name in list(row)[:12]) or "nothing"
    return f"expected a field named {' or '.join(names[:3])}, and found {found}"
