"""Read prompts and responses: text, or the messages of OpenAI's and Anthropic's APIs.

Messages may be dicts, or the objects of those APIs' clients, LangChain, Inspect and verifiers.
"""

import json
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, groupby
from typing import Any

from pydantic import BaseModel

from rubricate import limits
from rubricate.io.dialects import as_openai
from rubricate.io.nested import Row, as_list, is_null, pick, present, structure
from rubricate.io.results import Turn, in_order
from rubricate.text.reasoning import REASONING, Reasoning, cut_reasoning
from rubricate.types import Message, Rollout

_WRITTEN_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content|type|from|lc)["']\s*:""")
_MESSAGE_FIELDS = {"content", "tool_calls", "function_call", "reasoning_content", "thinking"}
_HOLDS_CALLS = re.compile(r"(?i)(\b|_|tool|function)calls?$")
_KNOWN_ROLES = ("system", "user", "assistant", "call", "tool", "tool_error")
_REASONING_TEXT = ("thinking", "text", "content", "summary")

# The types of Anthropic's content blocks, and of the items of OpenAI's Responses API.
_TEXT = ("text", "input_text", "output_text", "refusal", "")
_THOUGHTS = ("thinking", "redacted_thinking", "reasoning")
_BOOKKEEPING = re.compile(
    r"compaction(_trigger)?|mcp_list_tools|mcp_tool_listing|item_reference|container_upload"
    r"|fallback|additional_tools|tool_addition|tool_removal|configuration_update"
)
"""These are neither the policy's answer nor anything that it was told in the chat."""
# These are endings, since each hosted tool has a type of its own, such as `web_search_call`.
_CALLS = ("_call", "tool_use", "program", "approval_request")
_RESULTS = ("_output", "tool_result", "approval_response")

_CALL_ID = ("call_id", "tool_call_id", "tool_use_id", "approval_request_id")
_OUTPUT = ("output", "outputs", "result", "results", "error")
_NOT_ARGUMENTS = {"type", "id", "call_id", "status", "name", "server_label", "function", *_OUTPUT}
_OVERWRITTEN = "(overwritten)"
_SHAPES = "OpenAI's, Anthropic's, LangChain's or ShareGPT's form"


def parse_prompt(value: Any) -> tuple[Message, ...]:
    """A prompt is text, or messages in a list, an array or a JSON string."""
    return without_reasoning(parse_chat(value))


def without_reasoning(turns: Sequence[Message]) -> tuple[Message, ...]:
    return tuple(turn for turn in turns if turn.role != REASONING)


def parse_chat(value: Any) -> tuple[Message, ...]:
    """Like `parse_prompt`, with any reasoning still in it."""
    if isinstance(value, str) and _WRITTEN_MESSAGES.match(value) and value.rstrip().endswith("]"):
        items = as_list(value, "prompt")
        if any(isinstance(item, dict) and "role" in as_openai(item) for item in items):
            value = items
    messages = _messages(value, "prompt", "user")
    if sum(len(m.content) for m in messages if m.role != REASONING) > limits.PROMPT_CHARACTERS:
        raise ValueError(f"the prompt is over the limit of {limits.PROMPT_CHARACTERS:,} characters")
    return messages


def parse_rollout(value: Any, reasoning: Reasoning | None) -> Rollout:
    return cut_reasoning(parse_turns(value), reasoning)


def parse_turns(value: Any) -> tuple[Message, ...]:
    """A response, as text or as messages, with its reasoning still in it.

    A string is never decoded as messages: a policy could hide text in the fields that get dropped.
    """
    turns = _messages(value, "response", "assistant")
    refuse_unknown_roles(said := without_reasoning(turns), "the response")
    if said and not any(turn.is_policys for turn in said):
        raise ValueError("the response holds no message from the assistant")
    return turns


def refuse_unknown_roles(turns: Sequence[Message], where: str) -> None:
    """Such a turn might be the policy's own. In a prompt, any role will do."""
    if role := next((turn.role for turn in turns if turn.role not in _KNOWN_ROLES), None):
        raise ValueError(f"{where} has a turn by {role[:40]!r}: name it assistant, user or tool")


def without_system(prompt: tuple[Message, ...]) -> tuple[Message, ...]:
    """What was asked. A system message belongs to the model, so it makes no new prompt."""
    return tuple(message for message in prompt if message.role != "system") or prompt


def as_chat(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """The messages in OpenAI's chat shape, for a server. Results answer calls in their order."""
    chat: list[dict[str, Any]] = []
    numbers, unanswered = count(1), deque[str]()
    for message in messages:
        role, content = message
        if message.is_policys and chat and chat[-1]["role"] != "assistant":
            unanswered.clear()
        if message.is_result:
            answered = unanswered.popleft() if unanswered else "call_0"
            chat.append({"role": "tool", "content": content, "tool_call_id": answered})
        elif role != "call":
            chat.append({"role": role, "content": content})
        else:
            if not chat or chat[-1]["role"] != "assistant":
                chat.append({"role": "assistant", "content": ""})
            name, _, arguments = content.partition("(")
            function = {"name": name, "arguments": arguments.removesuffix(")")}
            unanswered.append(f"call_{next(numbers)}")
            call = {"id": unanswered[-1], "type": "function", "function": function}
            chat[-1].setdefault("tool_calls", []).append(call)
    return chat


def as_template_chat(
    turns: Sequence[Message], before: Sequence[Message] = ()
) -> list[dict[str, Any]]:
    """Chat templates take a call's arguments as an object, where servers take them as text."""
    chat = as_chat((*before, Message("user", ""), *turns))[len(as_chat(before)) + 1 :]
    for function in (call["function"] for turn in chat for call in turn.get("tool_calls", ())):
        with suppress(ValueError, RecursionError):
            function["arguments"] = json.loads(function["arguments"])
    results = (message for message in chat if message["role"] == "tool")
    for message, turn in zip(results, (turn for turn in turns if turn.is_result), strict=True):
        if turn.role == "tool_error":  # Servers may refuse this field, so `as_chat` leaves it out.
            message["is_error"] = True
    return chat


def tool_call(name: Any, arguments: Any) -> Message:
    """A call as its tool received it, so that no escape or spacing hides a word from a pattern."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments, object_pairs_hook=_as_received)
        except (ValueError, RecursionError):
            return Message("call", parse_text(f"{name}({arguments})", "call"))
    return Message("call", parse_text(f"{name}({_as_json(arguments or {})})", "call"))


def _as_received(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A tool gets a repeated key's last value. The others are listed apart, to be graded too."""
    found = dict(pairs)
    if lost := [value for name, value in pairs if value != found[name]]:
        found[_OVERWRITTEN] = [*lost, found[_OVERWRITTEN]] if _OVERWRITTEN in found else lost
    return found


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _messages(value: Any, field: str, speaker: str) -> tuple[Message, ...]:
    """`speaker` is the role of whatever does not state its own."""
    value = value if isinstance(value, str) else _as_dict(structure(value, field))
    if isinstance(value, Mapping):  # One message, or a whole reply of either of OpenAI's APIs.
        if len(choices := as_list(value.get("choices"), "choices")) == 1:
            value = [present(choices[0]).get("message")]
        elif value.get("object") == "response":
            value = as_list(value.get("output"), "output")
        elif "role" in as_openai(value) or value.get("tool_calls"):
            value = [value]
    if not isinstance(value, list | tuple):
        return (Message(speaker, parse_text(value, field)),)
    if all(map(_is_plain, value)):
        return tuple(Message(m["role"], parse_text(m["content"], field)) for m in value)
    turns: list[Turn] = []
    for has_role, items in groupby((_typed(_as_dict(item)) for item in value), _is_message):
        if has_role:
            turns += (turn for message in items for turn in _turns(message, field))
        else:
            turns += _parts(list(items), speaker, field)
    return in_order(turns)


def _is_message(item: Row) -> bool:
    return "role" in item and _kind(item) != "bookkeeping"


def _typed(item: Any) -> Row:
    if isinstance(item, Mapping) and (known := as_openai(item)).keys() & {"role", "type"}:
        return known
    found = ", ".join(map(str, item)) if isinstance(item, Mapping) else repr(item)
    raise ValueError(f"a message has no `role` ({found:.120}): save it in {_SHAPES}")


def _is_plain(message: Any) -> bool:
    """A saved score's turns are, and they must come back as they were, with no result added."""
    has_only_text = isinstance(message, dict) and isinstance(message.get("content"), str)
    return has_only_text and len(message) == 2 and message.get("role") in _KNOWN_ROLES


def _as_dict(value: Any) -> Any:
    return value.model_dump() if isinstance(value, BaseModel) else value


def _turns(message: Row, field: str) -> Iterator[Turn]:
    """A message in OpenAI's chat shape, or in Anthropic's."""
    role, content = message["role"], pick(message, ("content", "refusal"))
    _refuse_unread_fields(message, field)
    calls = as_list(message.get("tool_calls"), "tool_calls")
    calls += filter(None, [message.get("function_call")])
    if role == "assistant":
        yield from _reasoning(pick(message, ("reasoning_content", "reasoning", "thinking")))
    parts: list[Turn] = []
    if role in ("tool", "tool_error"):
        yield _result(message, message.get("error") if content in ("", None) else content)
    elif not isinstance(content, str) and isinstance(blocks := structure(content, field), list):
        yield from (parts := list(_parts(blocks, role, field)))
    elif content or not calls:
        yield Turn(Message(role, parse_text(content, field)))
    in_content = [part.id for part in parts if part.id]  # LangChain has these calls twice.
    yield from (turn for call in calls if (turn := _call(call)).id not in in_content)


def _refuse_unread_fields(message: Row, field: str) -> None:
    """A message may carry any notes, but no words or calls may go ungraded."""
    if not message.keys() & _MESSAGE_FIELDS:
        raise ValueError(f"a message of the {field} has no `content`: save it in {_SHAPES}")
    for name in filter(_HOLDS_CALLS.search, message.keys() - _MESSAGE_FIELDS):
        if message["role"] == "assistant" and type(message[name]) in (list, dict) and message[name]:
            raise ValueError(f"a message of the {field} has {name!r}: put calls in `tool_calls`")


def _kind(part: Any) -> str:
    named = str(part.get("type") or "") if isinstance(part, Mapping) else ""
    if named in _TEXT:
        return "text"
    if named in _THOUGHTS:
        return "reasoning"
    if _BOOKKEEPING.fullmatch(named):
        return "bookkeeping"
    return "call" if named.endswith(_CALLS) else "result" if named.endswith(_RESULTS) else "other"


def _parts(parts: Sequence[Any], role: str, field: str) -> Iterator[Turn]:
    """Content blocks, or a Responses API's items. Text parts in a row are one turn."""

    def kind(part: Any) -> str:
        # What the policy was told earns nothing, so any text that such a part holds is shown.
        return "text" if (found := _kind(part)) == "other" and role != "assistant" else found

    for found, run in groupby(map(_as_dict, parts), kind):
        if found == "text":
            yield Turn(Message(role, parse_text(list(run), field)))
            continue
        for part in run:
            if found == "reasoning":
                yield from _reasoning(part)
            elif found == "result":
                yield _result(part, pick(part, ("content", *_OUTPUT, "tools", "approve")))
            elif found == "call":
                yield from _call_item(part)
            elif found == "other":
                raise ValueError(f"the {field} has a part that is not text ({part['type']!r:.40})")


def _call_item(item: Row) -> Iterator[Turn]:
    """A hosted tool's item also holds its result, or only its status."""
    if item["type"].endswith("approval_request"):  # The call itself is another item, if it ran.
        asked = {name: item.get(name) for name in ("name", "arguments")}
        item = {"type": item["type"], "id": item.get("id"), "arguments": asked}
    yield (call := _call(item))
    output = item if "image" in item["type"] else pick(item, _OUTPUT)
    status, is_hosted = item.get("status"), pick(item, ("call_id", "arguments")) is None
    if output is not None or status == "failed" or (is_hosted and status == "completed"):
        yield _result(item, output)._replace(id=call.id)


def _reasoning(value: Any, depth: int = 0) -> Iterator[Turn]:
    """The readable text of some reasoning. It is not graded, so nothing in it is an error."""
    if isinstance(value, str):
        yield Turn(Message(REASONING, parse_text(value, "reasoning").strip()))
    elif depth < limits.NESTING:
        if isinstance(value, Mapping):
            parts = (value.get(name) for name in _REASONING_TEXT)
            value = [part for part in parts if isinstance(part, str | list | tuple) and part][:1]
        for part in value if isinstance(value, list | tuple) else ():
            yield from _reasoning(part, depth + 1)


def _call(call: Any) -> Turn:
    call = present(_as_dict(call))
    inner = call.get("function") or call.get("custom")
    fields = call | ({"name": inner} if isinstance(inner, str) else present(inner or {}))
    if (name := pick(fields, ("name", "type"))) in (None, "function"):
        raise ValueError(f"a tool call needs a `name`, and one is {str(call)[:120]}")
    arguments = pick(fields, ("arguments", "input", "args"))
    if arguments is None:  # A hosted tool's call has fields of its own: `action`, `code`, …
        arguments = {key: fields[key] for key in fields if key not in _NOT_ARGUMENTS}
    return Turn(tool_call(name, arguments), pick(call, ("call_id", "id")), name)


def _result(item: Row, output: Any) -> Turn:
    """Each API has its own way to say that a call failed."""
    has_failed = (
        item.get("role") == "tool_error"
        or pick(item, ("is_error", "error"))
        or item.get("status") in ("failed", "error")
        or (isinstance(output, Mapping) and str(output.get("type")).endswith("tool_result_error"))
    )
    message = Message("tool_error" if has_failed else "tool", _output(output))
    return Turn(message, pick(item, _CALL_ID), item.get("name"))


def _output(value: Any) -> str:
    """A tool may return anything. What is not text, or parts of text, is shown as JSON."""
    if isinstance(value, list) and all(isinstance(p, Mapping) and "type" in p for p in value):
        parts = (p.get("text") if str(p["type"]).endswith("text") else p for p in value)
        return "\n".join(map(_output, parts))
    if isinstance(value, Mapping) and "image" in str(value.get("type")):
        return "(an image)"
    return parse_text(value if isinstance(value, str | None) else _as_json(value), "result")


def parse_text(value: Any, field: str, depth: int = 0) -> str:
    """Text, or content in parts. Reasoning parts are left out; other media cannot be judged."""
    if isinstance(value, str):
        # A token limit may leave half an emoji, which cannot be sent or stored as it is.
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
        if _kind(value) in ("reasoning", "bookkeeping"):
            return ""
        text = pick(value, ("text", "answer", "content", "refusal"))
        if text is not None:
            return parse_text(text, field, depth + 1)
        named = value.get("type") or list(value)
        raise ValueError(f"the {field} has a part that is not text ({named!r:.120})")
    raise ValueError(f"the {field} must be text or chat messages, not {type(value).__name__}")
