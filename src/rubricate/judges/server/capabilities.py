"""Find out which parameters a server takes, from what it rejects."""

import re
from typing import Any

import orjson

from rubricate.judges.server.grammar import compact_grammar
from rubricate.judges.server.replies import count

# Each optional feature, with the words by which a server's complaint names it. A server that has
# none of them still works.
_FEATURES = {
    "chat_template_kwargs": "chat_template_kwargs|enable_thinking",
    "reasoning_effort": "reasoning.?effort",
    "low_effort": "reasoning.?effort",
    "thinking": r"\bthinking\b",
    "prompt_cache_key": "prompt_cache_key",
    "prompt_cache_options": "prompt_cache_(options|breakpoint)",
    "logprobs": "logprob",
    "temperature": "temperature",
    "max_tokens": r"\bmax_tokens",
    "grammar": "grammar",
    "structured_outputs": "structured.?outputs|grammar",
    "ebnf": "ebnf|grammar",
    "json_schema": "response.?format|schema|grammar|structured",
    "json_object": "response.?format|json_object|json mode",
    "system": r"\bsystem\b.{0,20}\b(role|message|prompt)|role.{0,60}\bsystem\b|must alternate",
}
_THINKING_OFF = {
    "chat_template_kwargs": {"enable_thinking": False},
    "reasoning_effort": "none",
    "thinking": {"type": "disabled"},
}

_ON_REQUEST = {"prompt_cache_options", "structured_outputs", "ebnf"}
_EXTRAS = {*_THINKING_OFF, *_ON_REQUEST, "low_effort", "prompt_cache_key", "grammar"}
# What to give up, in turn, when a complaint names nothing.
_GUESSES: list[set[str]] = [
    set(),
    _EXTRAS,
    *(
        _EXTRAS | {one}
        for one in ("json_schema", "logprobs", "temperature", "max_tokens", "system")
    ),
    _EXTRAS | {"json_schema", "json_object"},
    set(_FEATURES) - {"max_tokens"},
    set(_FEATURES),
]

ServerCapabilities = frozenset[str]
"""The features to use."""


def request_body(wanted: dict[str, Any], capabilities: ServerCapabilities) -> dict[str, Any]:
    """The request that comes closest to `wanted` in the capabilities.

    `wanted` has a JSON schema under "schema", and the length of the shared part of the user's
    message under "prompt_cache_options".
    """
    body: dict[str, Any] = {
        name: value
        for name, value in (wanted | _THINKING_OFF).items()
        if name in capabilities or name not in _FEATURES
    }
    if "logprobs" in body:
        body["top_logprobs"] = 5  # The most that every server with logprobs allows.
    if "low_effort" in capabilities:  # For models that cannot stop thinking, such as gpt-oss.
        body.setdefault("reasoning_effort", "low")
    if "max_tokens" in wanted and "max_tokens" not in capabilities:
        body["max_completion_tokens"] = wanted["max_tokens"]
    if schema := body.pop("schema", None):
        if "grammar" in capabilities and (grammar := compact_grammar(schema)):
            body["grammar"] = grammar
        elif "json_schema" in capabilities:
            described = {"name": "answers", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": described}
        else:
            body["messages"] = with_note(body["messages"], spelled_out(schema))
            if "json_object" in capabilities:
                body["response_format"] = {"type": "json_object"}
    if (shared := body.pop("prompt_cache_options", None)) and "system" in capabilities:
        system, user = body["messages"]
        parts = [
            {"type": "text", "text": t}
            for t in (user["content"][:shared], user["content"][shared:])
        ]
        parts[0]["prompt_cache_breakpoint"] = body["prompt_cache_options"] = {"mode": "explicit"}
        body["messages"] = [system, user | {"content": parts}]
    if "system" not in capabilities and body["messages"][0]["role"] == "system":
        system, first, *rest = body["messages"]
        body["messages"] = [
            first | {"content": f"{system['content']}\n\n{first['content']}"},
            *rest,
        ]
    return body


def without_schema(wanted: dict[str, Any], *, compact: bool) -> dict[str, Any]:
    """With the schema in words. `compact` adds a grammar that allows no whitespace, under vLLM's
    name for one and SGLang's; each ignores the other's."""
    schema = wanted["schema"]
    plain = wanted | {
        "schema": None,
        "messages": with_note(wanted["messages"], spelled_out(schema)),
    }
    if compact and (grammar := compact_grammar(schema)):
        return plain | {"structured_outputs": {"grammar": grammar}, "ebnf": grammar}
    return plain


def with_note(messages: list[dict[str, str]], note: str) -> list[dict[str, str]]:
    """The note goes last, where it leaves the cached prefix intact."""
    return [*messages[:-1], messages[-1] | {"content": f"{messages[-1]['content']}\n{note}"}]


def spelled_out(schema: dict[str, Any]) -> str:
    return f"Reply with JSON that fits this schema: {orjson.dumps(schema).decode()}"


class Negotiation:
    """What a server has shown that it takes. A feature that has worked once is never given up for
    good, so one odd row cannot switch it off for all."""

    def __init__(self) -> None:
        self.capabilities: ServerCapabilities = frozenset(_FEATURES) - {"grammar"}
        self.is_llama_cpp = False
        self._proven: ServerCapabilities = frozenset()

    def worked(self, wanted: dict[str, Any], capabilities: ServerCapabilities, reply: Any) -> None:
        self._proven |= _used(wanted, capabilities)
        self.capabilities &= capabilities | self._proven
        # Other servers ignore a grammar without a word, so only llama.cpp is given one.
        if not self.is_llama_cpp and count(reply, "timings", "predicted_n"):
            self.is_llama_cpp = True
            self.capabilities |= {"grammar"}

    def after(
        self,
        wanted: dict[str, Any],
        rejected: set[ServerCapabilities],
        last: ServerCapabilities,
        complaint: str,
    ) -> ServerCapabilities | None:
        """The capabilities to try after the server turned `last` down, if any is left."""
        used = _used(wanted, last)
        for feature, words in _FEATURES.items():
            if feature in used and re.search(words, complaint, re.IGNORECASE):
                return (last & self.capabilities) - {feature}
        tried = {_used(wanted, capabilities) for capabilities in rejected}
        guesses = (self.capabilities - (guess - self._proven) for guess in _GUESSES)
        return next((guess for guess in guesses if _used(wanted, guess) not in tried), None)


def _used(wanted: dict[str, Any], capabilities: ServerCapabilities) -> ServerCapabilities:
    """The features that make a difference to this request."""
    unused = {"logprobs", "max_tokens", *_ON_REQUEST} - wanted.keys()
    if "reasoning_effort" in capabilities:
        unused.add("low_effort")
    if not wanted.get("schema"):
        unused |= {"grammar", "json_schema", "json_object"}
    elif "json_schema" in capabilities:
        unused.add("json_object")
    return capabilities - unused
