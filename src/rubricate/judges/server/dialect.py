"""Find out which parameters a server takes, from what it rejects."""

import re
from typing import Any

import orjson

# Each optional feature, with the words by which a server's complaint names it. A server that has
# none of them still works, and they are given up in this order when a complaint names nothing.
_FEATURES = {
    "chat_template_kwargs": "chat_template_kwargs|enable_thinking",
    "reasoning_effort": "reasoning.?effort",
    "thinking": r"\bthinking\b",
    "prompt_cache_key": "prompt_cache_key",
    "logprobs": "logprob",
    "temperature": "temperature",
    "max_tokens": r"\bmax_tokens",
    "json_schema": "response.?format|schema|grammar|structured",
    "json_object": "response.?format|json_object|json mode",
    "system": r"\bsystem\b.{0,20}\b(role|message|prompt)|role.{0,60}\bsystem\b|must alternate",
}
_THINKING_OFF = {
    "chat_template_kwargs": {"enable_thinking": False},
    "reasoning_effort": "none",
    "thinking": {"type": "disabled"},
}

Dialect = frozenset[str]
"""The features to use."""

FULL: Dialect = frozenset(_FEATURES)


def request_body(wanted: dict[str, Any], dialect: Dialect) -> dict[str, Any]:
    """The request that comes closest to `wanted` in the dialect."""
    body: dict[str, Any] = {
        name: value
        for name, value in (wanted | _THINKING_OFF).items()
        if name in dialect or name not in _FEATURES
    }
    if "logprobs" in body:
        body["top_logprobs"] = 5  # The most that every server with logprobs allows.
    if "max_tokens" not in dialect:
        body["max_completion_tokens"] = wanted["max_tokens"]
    if schema := body.pop("schema", None):
        if "json_schema" in dialect:
            described = {"name": "answers", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        else:
            body["messages"] = with_note(body["messages"], spelled_out(schema))
            if "json_object" in dialect:
                body["response_format"] = {"type": "json_object"}
    if "system" not in dialect and body["messages"][0]["role"] == "system":
        system, first, *rest = body["messages"]
        body["messages"] = [
            first | {"content": f"{system['content']}\n\n{first['content']}"},
            *rest,
        ]
    return body


def with_note(messages: list[dict[str, str]], note: str) -> list[dict[str, str]]:
    """The note goes last, where it leaves the cached prefix intact."""
    return [*messages[:-1], messages[-1] | {"content": f"{messages[-1]['content']}\n{note}"}]


def spelled_out(schema: dict[str, Any]) -> str:
    return f"Reply with JSON that fits this schema: {orjson.dumps(schema).decode()}"


def without_named(dialect: Dialect, complaint: str) -> Dialect | None:
    """The dialect less the feature that the complaint names, if it names one."""
    for feature, words in _FEATURES.items():
        if feature in dialect and re.search(words, complaint, re.IGNORECASE):
            return dialect - {feature}
    return None


def plainer(dialect: Dialect) -> Dialect | None:
    """The next dialect to try after a complaint that names nothing."""
    for features in (
        {*_THINKING_OFF, "prompt_cache_key"},
        {"json_schema", "logprobs"},
        {"json_object"},
        {"temperature", "max_tokens", "system"},
    ):
        if dialect & features:
            return dialect - features
    return None
