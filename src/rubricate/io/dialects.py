"""Put a message of LangChain's or ShareGPT's in OpenAI's chat shape."""

from typing import Any

from rubricate.io.nested import Row, as_list, decoded, present

_ROLES = {
    "developer": "system",
    "human": "user",
    "ai": "assistant",
    "gpt": "assistant",
    "model": "assistant",
    "function": "tool",
    "ipython": "tool",
    "observation": "tool",
    "tool_response": "tool",
}
_LANGCHAIN_TYPES = ("system", "human", "ai", "tool", "function", "chat", "constructor")


def as_openai(item: Row) -> Row:
    """The message with a `role` of ours. An item that is no message has only a `type`."""
    if not item.get("role") and item.get("type") in _LANGCHAIN_TYPES:
        item = _from_langchain(item)
    elif not item.get("role") and item.get("from") and "value" in item:
        item = {**item, "role": item["from"], "content": item["value"]}
    if not item.get("role"):
        return present(item)  # Arrow pads each item with the fields of the others.
    role = str(item["role"]).lower()
    if role in ("function_call", "tool_call"):
        # ShareGPT writes a call, or a list of parallel ones, as JSON in a turn of its own.
        calls = decoded(item.get("content"))
        return {"role": "assistant", "tool_calls": calls if isinstance(calls, list) else [calls]}
    return {**item, "role": _ROLES.get(role, role)}


def _from_langchain(message: Row) -> dict[str, Any]:
    """`model_dump` writes the fields bare, `messages_to_dict` in `data`, `dumpd` in `kwargs`."""
    fields = present(message.get("data") or message.get("kwargs") or message)
    calls = as_list(fields.pop("tool_calls", None), "tool_calls")
    calls += as_list(fields.pop("invalid_tool_calls", None), "invalid_tool_calls")
    # The provider's own fields hold any reasoning, and in older versions the calls.
    own = present(fields.get("additional_kwargs") or {})
    role = fields.get("type", message["type"])
    return {"role": role, **own, **fields, "tool_calls": calls or own.get("tool_calls")}
