"""Read prompts and responses, which may be text or chat messages with content in parts."""

import re
from collections.abc import Mapping
from typing import Any

from rubricate.data import limits
from rubricate.data.example import Message
from rubricate.data.nested import Row, as_list, is_null, pick, structure

_WRITTEN_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content)["']\s*:""")


def parse_prompt(value: Any) -> tuple[Message, ...]:
    """Text, or chat messages in a list, an array or a JSON string."""
    messages = _messages(value, "prompt")
    if messages is None:
        messages = [Message("user", parse_text(value, "prompt"))]
    if sum(len(message.content) for message in messages) > limits.PROMPT_CHARACTERS:
        raise ValueError(f"the prompt is over the limit of {limits.PROMPT_CHARACTERS:,} characters")
    return tuple(messages)


def parse_response(value: Any) -> str:
    """Text, or chat messages, of which all that the assistant said is graded.

    A string is never decoded as messages: a policy could hide text in the fields that get dropped.
    """
    messages = None if isinstance(value, str) else _messages(value, "response")
    if messages is None:
        return parse_text(value, "response")
    if messages and not any(role == "assistant" for role, _ in messages):
        raise ValueError("the response holds no message from the assistant")
    return "\n\n".join(content for role, content in messages if role == "assistant" and content)


def without_system(prompt: tuple[Message, ...]) -> tuple[Message, ...]:
    """What was asked. A system message belongs to the model, so it makes no new prompt."""
    return tuple(message for message in prompt if message.role != "system") or prompt


def _messages(value: Any, field: str) -> list[Message] | None:
    if isinstance(value, str):
        if not _WRITTEN_MESSAGES.match(value) or not value.rstrip().endswith("]"):
            return None
        value = as_list(value, field)
        if not value or not all(isinstance(m, dict) and "role" in m for m in value):
            return None
    value = structure(value, field)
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
    return parse_text(message.get("content"), field)


def parse_text(value: Any, field: str, depth: int = 0) -> str:
    """Text, or content in parts. Reasoning parts are left out; other media cannot be judged."""
    if isinstance(value, str):
        # Half an emoji, cut by a token limit, cannot be sent or stored as it is.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if is_null(value):
        return ""
    if isinstance(value, int | float):
        return str(value)
    if depth > limits.NESTING:
        raise ValueError(f"the {field} is nested over {limits.NESTING} levels deep")
    value = structure(value, field)
    if isinstance(value, list | tuple):
        return "".join(parse_text(part, field, depth + 1) for part in value)
    if isinstance(value, Mapping):
        if value.get("type") in ("thinking", "reasoning"):
            return ""
        text = pick(value, ("text", "answer", "content", "refusal"))
        if text is not None:
            return parse_text(text, field, depth + 1)
        raise ValueError(f"the {field} has a part that is not text ({value.get('type')!r})")
    raise ValueError(f"the {field} must be text or chat messages, not {type(value).__name__}")
