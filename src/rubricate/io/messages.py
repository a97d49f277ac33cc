"""Read prompts and responses: text, or the messages of OpenAI's and Anthropic's APIs.

Messages may be dicts, or the objects of those APIs' clients, Inspect and verifiers.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import count, groupby, pairwise
from typing import Any

from pydantic import BaseModel

from rubricate import limits
from rubricate.io.nested import Row, as_list, is_null, pick, present, structure
from rubricate.text.reasoning import REASONING, Reasoning, cut_reasoning
from rubricate.types import Message, Rollout

_WRITTEN_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](role|content|type)["']\s*:""")
_ROLES = {
    "developer": "system",
    "human": "user",
    "model": "assistant",
    "function": "tool",
    "ipython": "tool",
    "tool_response": "tool",
}
_MESSAGE_FIELDS = {"content", "tool_calls", "function_call", "reasoning_content", "thinking"}
_KNOWN_ROLES = ("system", "user", "assistant", "call", "tool", "tool_error")
_UNSEEN = ("thinking", "redacted_thinking", "reasoning", "mcp_list_tools", "item_reference")
"""Parts that are neither the policy's answer nor anything that it was told in the chat."""
_REASONING_TEXT = ("thinking", "text", "content", "summary")
# These are endings, since each hosted tool has a type of its own, such as `web_search_call`.
_CALLS, _RESULTS = ("_call", "tool_use"), ("_call_output", "tool_result")
_NOT_ARGUMENTS = {"type", "id", "call_id", "status", "name", "server_label"}
_OVERWRITTEN = "(overwritten)"
_INLINE_RESULTS = ("output", "outputs", "result", "results", "error")


def parse_prompt(value: Any) -> tuple[Message, ...]:
    """A prompt is text, or messages in a list, an array or a JSON string."""
    return _without_reasoning(_chat(value))


def _without_reasoning(turns: Sequence[Message]) -> tuple[Message, ...]:
    return tuple(turn for turn in turns if turn.role != REASONING)


def _chat(value: Any) -> tuple[Message, ...]:
    if isinstance(value, str) and _WRITTEN_MESSAGES.match(value) and value.rstrip().endswith("]"):
        items = as_list(value, "prompt")
        value = items if any(isinstance(m, dict) and "role" in m for m in items) else value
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
    if isinstance(value, str):
        return (Message("assistant", parse_text(value, "response")),)
    turns = _messages(value, "response", "assistant")
    if _without_reasoning(turns) and not any(turn.is_policys for turn in turns):
        raise ValueError("the response holds no message from the assistant")
    return turns


def split_chat(
    value: Any, prompt: tuple[Message, ...] = ()
) -> tuple[tuple[Message, ...], tuple[Message, ...] | None]:
    """The prompt, and the turns after it. Unless it is given, it ends with the last request."""
    chat = _without_reasoning(said := _chat(value))
    start = next((i for i, turn in enumerate(chat) if turn.role != "system"), 0)
    asked = without_system(prompt)
    if asked and chat[start : start + len(asked)] == asked:
        end = start + len(asked)
    else:
        # Words that come with a tool's result are part of the agent's run, and ask nothing new.
        asks = (
            i for i, (a, b) in enumerate(pairwise(chat), 1) if b.role == "user" and not a.is_result
        )
        end = 1 + max(asks, default=0)
    if not any(turn.is_policys for turn in chat[end:]):
        return chat, None
    places = [i for i, turn in enumerate(said) if turn.role != REASONING]
    return chat[:end], said[places[end - 1] + 1 :]


def without_system(prompt: tuple[Message, ...]) -> tuple[Message, ...]:
    """What was asked. A system message belongs to the model, so it makes no new prompt."""
    return tuple(message for message in prompt if message.role != "system") or prompt


def as_chat(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """The messages in OpenAI's chat shape, for a server. Results answer calls in their order."""
    chat: list[dict[str, Any]] = []
    calls, results = count(1), count(1)
    for message in messages:
        role, content = message
        if role != "call":
            answered = message.is_result and f"call_{next(results)}"
            answers = {"role": "tool", "tool_call_id": answered} if answered else {}
            chat.append({"role": role, "content": content, **answers})
            continue
        if not chat or chat[-1]["role"] != "assistant":
            chat.append({"role": "assistant", "content": ""})
        name, _, arguments = content.partition("(")
        function = {"name": name, "arguments": arguments.removesuffix(")")}
        call = {"id": f"call_{next(calls)}", "type": "function", "function": function}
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
    if isinstance(value, str):
        return (Message(speaker, parse_text(value, field)),)
    value = _as_dict(structure(value, field))
    if isinstance(value, Mapping):  # One message, or a whole reply of either of OpenAI's APIs.
        if len(choices := as_list(value.get("choices"), "choices")) == 1:
            value = [present(choices[0]).get("message")]
        elif value.get("object") == "response":
            value = as_list(value.get("output"), "output")
        elif "role" in value:
            value = [value]
    if not isinstance(value, list | tuple):
        return (Message(speaker, parse_text(value, field)),)
    if all(map(_is_plain, value)):
        return tuple(Message(m["role"], parse_text(m["content"], field)) for m in value)
    value = list(map(_as_dict, value))
    if not all(isinstance(m, Mapping) and pick(m, ("role", "type")) for m in value):
        raise ValueError(f"each message of the {field} needs a `role` and a `content`")
    turns: list[Message] = []
    for has_role, items in groupby(_results_in_order(value), lambda item: bool(item.get("role"))):
        if has_role:
            turns += (turn for message in items for turn in _turns(message, field))
        else:
            turns += _parts(list(items), speaker, field)
    return tuple(turns)


def _is_plain(message: Any) -> bool:
    """Most messages are, and need none of the work that calls and parts take."""
    return (
        isinstance(message, dict)
        and len(message) == 2
        and isinstance(message.get("content"), str)
        and isinstance(role := message.get("role"), str)
        and role in ("system", "user", "assistant")
    )


def _as_dict(value: Any) -> Any:
    return value.model_dump() if isinstance(value, BaseModel) else value


def _results_in_order(items: Sequence[Any]) -> list[Any]:
    """Parallel calls may be answered in any order, and a turn keeps no id to tell by."""
    places: dict[Any, int] = {}
    ordered: list[Any] = []

    def answered(item: Any) -> Any:
        is_result = item.get("role") == "tool" or str(item.get("type")).endswith(_RESULTS)
        return is_result and pick(item, ("tool_call_id", "call_id", "tool_use_id"))

    def place_of_call(result: Any) -> int:
        return places.get(str(answered(result)), 0)

    for are_results, run in groupby(items, lambda item: bool(answered(item))):
        if are_results:
            ordered += sorted(run, key=place_of_call)
            continue
        for item in run:
            blocks = item.get("content") if isinstance(item.get("content"), list) else ()
            for call in (item, *blocks, *as_list(item.get("tool_calls"), "tool_calls")):
                if isinstance(call, Mapping):
                    places[str(pick(call, ("call_id", "id")))] = len(ordered) + len(places)
            if blocks and all(isinstance(block, Mapping) and answered(block) for block in blocks):
                item = {**item, "content": sorted(blocks, key=place_of_call)}
            ordered.append(item)
    return ordered


def _turns(message: Row, field: str) -> Iterator[Message]:
    if not message.keys() & _MESSAGE_FIELDS:
        raise ValueError(f"a message of the {field} has no `content`")
    role = str(message["role"]).lower()
    role, content = _ROLES.get(role, role), pick(message, ("content", "refusal"))
    if field == "response" and role not in _KNOWN_ROLES:
        raise ValueError(
            f"the response has a turn by {role[:40]!r}: name it assistant, user or tool"
        )
    calls = as_list(message.get("tool_calls"), "tool_calls")
    calls += filter(None, [message.get("function_call")])
    if role == "assistant":
        yield from _reasoning(pick(message, ("reasoning_content", "reasoning", "thinking")))
    if role in ("tool", "tool_error"):
        yield Message(role, _result(message.get("error") if content == "" else content))
    elif not isinstance(content, str) and isinstance(parts := structure(content, field), list):
        yield from _parts(parts, role, field)
    elif content or not calls:
        yield Message(role, parse_text(content, field))
    for call in calls:
        if not isinstance(call, Mapping):
            raise ValueError(f"a tool call in the {field} is not an object")
        inner = call.get("function") or call.get("custom") or call
        yield _call({**call, "name": inner} if isinstance(inner, str) else inner)


def _parts(parts: Sequence[Any], role: str, field: str) -> Iterator[Message]:
    """Content blocks, or a Responses API's items. Text parts in a row are one turn."""

    def kind(part: Any) -> str:
        named = str(part.get("type")) if isinstance(part, Mapping) else ""
        if named in _UNSEEN:
            return "unseen"
        return "call" if named.endswith(_CALLS) else "tool" if named.endswith(_RESULTS) else role

    for found, run in groupby(parts, kind):
        if found == role:
            yield Message(role, parse_text(list(run), field))
            continue
        for part in run:
            if found == "unseen":
                yield from _reasoning(part)
                continue
            if found == "call":
                yield _call(part)
            result = pick(part, _INLINE_RESULTS if found == "call" else ("output", "content"))
            if found == "tool" or result is not None:
                yield Message("tool", _result(part if "image" in part["type"] else result))


def _reasoning(value: Any, depth: int = 0) -> Iterator[Message]:
    """The readable text of some reasoning. It is not graded, so nothing in it is an error."""
    if isinstance(value, str):
        yield Message(REASONING, parse_text(value, "reasoning").strip())
    elif depth < limits.NESTING:
        if isinstance(value, Mapping):
            parts = (value.get(name) for name in _REASONING_TEXT)
            value = [part for part in parts if isinstance(part, str | list | tuple) and part][:1]
        for part in value if isinstance(value, list | tuple) else ():
            yield from _reasoning(part, depth + 1)


def _call(call: Row) -> Message:
    arguments = pick(call, ("arguments", "input"))
    if arguments is None:  # A hosted tool's call has fields of its own: `action`, `code`, …
        own = call.keys() - {*_NOT_ARGUMENTS, *_INLINE_RESULTS}
        arguments = {name: call[name] for name in call if name in own and call[name] is not None}
    return tool_call(pick(call, ("name", "type")), arguments)


def _result(value: Any) -> str:
    """A tool may return anything. What is not text, or parts of text, is shown as JSON."""
    if isinstance(value, list) and all(isinstance(p, Mapping) and "type" in p for p in value):
        return "\n".join(
            _result(p.get("text") if str(p["type"]).endswith("text") else p) for p in value
        )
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
        if value.get("type") in _UNSEEN:
            return ""
        text = pick(value, ("text", "answer", "content", "refusal"))
        if text is not None:
            return parse_text(text, field, depth + 1)
        raise ValueError(f"the {field} has a part that is not text ({value.get('type')!r})")
    raise ValueError(f"the {field} must be text or chat messages, not {type(value).__name__}")
