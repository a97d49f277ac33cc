"""What a user adds to every request: fields, headers and instructions."""

import os
import re
from collections.abc import Mapping
from string import Template
from typing import Any

import orjson

from rubricate.errors import InputError

_OURS = {"messages", "model", "stream"}
_TOKEN_LIMITS = {"max_tokens", "max_completion_tokens"}
_THINKING = {"reasoning_effort", "reasoning", "thinking", "enable_thinking"}


def checked_body(extra_body: Mapping[str, Any] | None) -> dict[str, Any]:
    try:
        body = orjson.loads(orjson.dumps(extra_body or {}, option=orjson.OPT_SORT_KEYS))
    except TypeError:
        body = None
    if not isinstance(body, dict):
        raise InputError('the judge\'s body must be a JSON object, such as {"seed": 1}')
    if taken := _OURS & body.keys():
        raise InputError(f"the judge's body cannot set `{taken.pop()}`")
    return body


def sets_thinking(extra_body: dict[str, Any]) -> bool:
    template = extra_body.get("chat_template_kwargs")
    given = extra_body | (template if isinstance(template, dict) else {})
    return any(given.get(name) is not None for name in _THINKING)


def with_fields(body: dict[str, Any], extra_body: dict[str, Any]) -> dict[str, Any]:
    """The user's fields win over ours, and over those of ours that would contradict them."""
    dropped = {name for name, value in extra_body.items() if value is None}
    if _TOKEN_LIMITS & extra_body.keys():
        dropped |= _TOKEN_LIMITS - extra_body.keys()
    if "logprobs" in dropped:
        dropped.add("top_logprobs")
    merged = body | extra_body
    if sets_thinking(extra_body):
        dropped |= {*_THINKING, "chat_template_kwargs"} - extra_body.keys()
    elif all(isinstance(b.get("chat_template_kwargs"), dict) for b in (body, extra_body)):
        merged["chat_template_kwargs"] = (
            body["chat_template_kwargs"] | merged["chat_template_kwargs"]
        )
    return {name: value for name, value in merged.items() if name not in dropped}


def checked_headers(headers: Mapping[str, str] | None) -> dict[str, str]:
    """With `$NAME` read from the environment. No error repeats a value, which may be a secret."""
    if not isinstance(headers or {}, Mapping):
        raise InputError("the judge's headers must map names to values")
    checked = {}
    for name, value in (headers or {}).items():
        if not re.fullmatch(r"[\w-]+", name, re.ASCII):
            raise InputError("a header's name has only letters, digits and dashes")
        try:
            text = Template(str(value)).substitute(os.environ).strip()
        except (KeyError, ValueError):
            raise InputError(
                f"the header {name} names a variable that is not set. For a plain $, write $$"
            ) from None
        if not (text.isascii() and text.isprintable()):
            raise InputError(f"the header {name} has characters that no header has")
        checked[name.title()] = text
    return checked


def with_instructions(messages: list[dict[str, str]], instructions: str) -> list[dict[str, str]]:
    """They end the system message, which all requests share."""
    if not instructions:
        return messages
    if messages[0]["role"] != "system":
        return [{"role": "system", "content": instructions}, *messages]
    return [messages[0] | {"content": f"{messages[0]['content']}\n{instructions}"}, *messages[1:]]
