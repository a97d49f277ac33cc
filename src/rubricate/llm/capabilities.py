"""Word a request in the parameters that a server takes, which are learnt from what it rejects."""

import re
from typing import Any

import orjson

from rubricate.llm.chat import count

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

_THINKING = {"reasoning_effort", "reasoning", "thinking", "enable_thinking"}
_TOKEN_LIMITS = {"max_tokens", "max_completion_tokens"}
_ON_REQUEST = {"prompt_cache_options", "structured_outputs", "ebnf"}
_EXTRAS = {*_THINKING_OFF, *_ON_REQUEST, "low_effort", "prompt_cache_key", "grammar"}
# These features are given up, in turn, when a complaint names none.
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

Features = frozenset[str]
"""The features to use."""


def request_body(wanted: dict[str, Any], capabilities: Features) -> dict[str, Any]:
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
        texts = user["content"][:shared], user["content"][shared:]
        parts = [{"type": "text", "text": text} for text in texts]
        parts[0]["prompt_cache_breakpoint"] = body["prompt_cache_options"] = {"mode": "explicit"}
        body["messages"] = [system, user | {"content": parts}]
    if "system" not in capabilities and body["messages"][0]["role"] == "system":
        system, first, *rest = body["messages"]
        joined = f"{system['content']}\n\n{first['content']}"
        body["messages"] = [first | {"content": joined}, *rest]
    return body


def with_fields(body: dict[str, Any], extra_body: dict[str, Any]) -> dict[str, Any]:
    """The user's fields win over ours, and over those of ours that would contradict them."""
    dropped = {name for name, value in extra_body.items() if value is None}
    if _TOKEN_LIMITS & extra_body.keys():
        dropped |= _TOKEN_LIMITS - extra_body.keys()
    if "logprobs" in dropped:
        dropped.add("top_logprobs")
    merged, template = body | extra_body, "chat_template_kwargs"
    if sets_thinking(extra_body):
        dropped |= {*_THINKING, template} - extra_body.keys()
    elif template in body and isinstance(merged[template], dict):
        merged[template] = body[template] | merged[template]
    return {name: value for name, value in merged.items() if name not in dropped}


def sets_thinking(extra_body: dict[str, Any]) -> bool:
    template = extra_body.get("chat_template_kwargs")
    given = extra_body | (template if isinstance(template, dict) else {})
    return any(given.get(name) is not None for name in _THINKING)


def without_schema(wanted: dict[str, Any], *, compact: bool) -> dict[str, Any]:
    """The request with its schema in words.

    `compact` adds a grammar that allows no whitespace, under vLLM's name for one and under
    SGLang's. Each server ignores the other's.
    """
    schema = wanted["schema"]
    messages = with_note(wanted["messages"], spelled_out(schema))
    plain = wanted | {"schema": None, "messages": messages}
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
        self.capabilities: Features = frozenset(_FEATURES) - {"grammar"}
        self.is_llama_cpp = False
        self._proven: Features = frozenset()

    def worked(self, wanted: dict[str, Any], capabilities: Features, reply: Any) -> None:
        self._proven |= _used(wanted, capabilities)
        self.capabilities &= capabilities | self._proven
        # Other servers ignore a grammar without a word, so only llama.cpp is given one.
        if not self.is_llama_cpp and count(reply, "timings", "predicted_n"):
            self.is_llama_cpp = True
            self.capabilities |= {"grammar"}

    def after(
        self, wanted: dict[str, Any], rejected: list[Features], complaint: str
    ) -> Features | None:
        """The features to try after the server turned the last of `rejected` down, if any."""
        last = rejected[-1]
        used = _used(wanted, last)
        for feature, words in _FEATURES.items():
            if feature in used and re.search(words, complaint, re.IGNORECASE):
                return (last & self.capabilities) - {feature}
        tried = {_used(wanted, capabilities) for capabilities in rejected}
        guesses = (self.capabilities - (guess - self._proven) for guess in _GUESSES)
        return next((guess for guess in guesses if _used(wanted, guess) not in tried), None)


def _used(wanted: dict[str, Any], capabilities: Features) -> Features:
    """The features that make a difference to this request."""
    unused = {"logprobs", "max_tokens", *_ON_REQUEST} - wanted.keys()
    if "reasoning_effort" in capabilities:
        unused.add("low_effort")
    if not wanted.get("schema"):
        unused |= {"grammar", "json_schema", "json_object"}
    elif "json_schema" in capabilities:
        unused.add("json_object")
    return capabilities - unused


def compact_grammar(schema: dict[str, Any]) -> str | None:
    """The schema as a llama.cpp grammar that allows no whitespace.

    Given the schema itself, llama.cpp lets the model indent its JSON, which takes half as many
    tokens again. It is None for a schema with more than verdicts, labels, ratings and unit numbers.
    """
    rules: dict[str, str] = {}
    try:
        root = _rule(schema, rules)
    except KeyError:
        return None
    return "\n".join([f"root ::= {root}", *(f"{name} ::= {rule}" for rule, name in rules.items())])


def _rule(part: dict[str, Any], rules: dict[str, str]) -> str:
    """The grammar of one value. A long one is entered in `rules`, so that it is written once."""
    if "enum" in part:
        return f"({' | '.join(_literal(_literal(label)) for label in part['enum'])})"
    if part["type"] == "boolean":
        return '("true" | "false")'
    if part["type"] == "integer" and (part["minimum"], part["maximum"]) == (0, 100):
        return rules.setdefault('"100" | [1-9]? [0-9]', "rating")
    if part["type"] == "object":
        fields = (
            _literal(f"{_literal(k)}:") + _rule(v, rules) for k, v in part["properties"].items()
        )
        return '"{" ' + ' "," '.join(fields) + ' "}"'
    # Our patterns hold only character classes and groups, as a grammar does.
    listed = part["pattern"].strip("^$").replace("(-", '("-" ').replace("(,", '("," ')
    return rules.setdefault(rf'"\"" {listed} "\""', f"units{len(rules)}")


def _literal(text: str) -> str:
    return orjson.dumps(text).decode()
