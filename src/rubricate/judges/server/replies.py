"""Read what a chat server sent back, and refuse all that is not plainly an answer."""

import json
import re
from dataclasses import dataclass
from math import exp
from typing import Any

import orjson


class BadReply(Exception):
    """The reply is not an answer. Asking again may help. The message is shown to the model."""


class CutOff(BadReply):
    """The reply ran into the token limit."""


class Refused(BadReply):
    """The judge or its filter would not look at the text."""


@dataclass
class Completion:
    text: str
    """Without the model's reasoning."""
    cut_off: bool
    logprobs: list[Any]


def read_completion(body: Any) -> Completion:
    try:
        choice = body["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(p["text"] for p in content if p.get("type") == "text")
        logprobs = list((choice.get("logprobs") or {}).get("content") or ())
        text = without_reasoning(content)
    except (KeyError, IndexError, TypeError, AttributeError):
        raise BadReply("the reply is not a chat completion") from None
    if finish == "content_filter" or message.get("refusal"):
        raise Refused("the judge or its content filter refused the request")
    if finish in ("abort", "error", "repetition", "insufficient_system_resource"):
        raise BadReply(f"the server ended the reply early ({finish})")
    return Completion(text, finish == "length", logprobs)


def count(reply: Any, *path: str) -> int:
    """A figure from the reply's usage, or 0 if the server does not give it."""
    for name in path:
        reply = reply.get(name) if isinstance(reply, dict) else None
    return reply if type(reply) is int else 0


def without_reasoning(content: str) -> str:
    """A verdict that the model only mulled over must not be taken for its answer."""
    text = content.lstrip()
    if text.startswith("<think>"):
        return text.partition("</think>")[2].strip()
    if "</think>" in text and not is_json(text):  # The chat template opened the block.
        return text.partition("</think>")[2].strip()
    return text.rstrip()


def is_json(text: str) -> bool:
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True


def json_object(text: str) -> dict[str, Any]:
    """The one JSON object in the text, which may have a code fence or a remark around it."""
    start, end = text.find("{"), text.rfind("}") + 1
    if start < 0 or text.startswith("["):
        raise BadReply("the reply is not a JSON object")
    try:
        found: dict[str, Any] = _DECODER.decode(text[start:end])
    except (ValueError, RecursionError):
        raise BadReply("the reply is not one valid JSON object") from None
    return found


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise BadReply("the reply answers a question twice")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_unambiguous, strict=False)

_CLOSING_VERDICT = re.compile(r"(?:\A|\n|[.:!] )\W{0,8}(yes|no)\W{0,8}\Z", re.IGNORECASE)
_OPENING_VERDICT = re.compile(
    r"\W{0,8}(yes|no) ?[.,:!\n*](?!\W*(wait|but|hmm|let|actually|maybe)\b)", re.IGNORECASE
)


def yes_or_no(completion: Completion, *, reasoned: bool) -> tuple[bool, float | None]:
    """The verdict, and the probability of Yes at its token if the server gave a usable one.

    A verdict stands at the end of the reply. One at the start counts only where no reasons were
    asked for, since an explanation can open with either word.
    """
    closing = None if completion.cut_off else _CLOSING_VERDICT.search(completion.text)
    opening = None if reasoned else _OPENING_VERDICT.match(completion.text + "\n")
    found = closing or opening
    if not found:
        raise BadReply("the reply does not end with Yes or No")
    word, tokens = found.group(1).lower(), completion.logprobs
    thought = [i for i, token in enumerate(tokens) if "</think>" in str(token)[:40]]
    return word == "yes", _probability(tokens[thought[0] if thought else 0 :], word, bool(closing))


def _probability(logprobs: list[Any], word: str, closing: bool) -> float | None:
    mass = {"yes": 0.0, "no": 0.0}
    try:
        verdict = [token for token in logprobs if _label(token) in mass][-1 if closing else 0]
        if _label(verdict) != word:
            return None
        for option in verdict["top_logprobs"]:
            if _label(option) in mass:
                mass[_label(option)] += exp(option["logprob"])
    except (LookupError, TypeError, AttributeError, OverflowError):
        return None
    total = mass["yes"] + mass["no"]
    return mass["yes"] / total if 0 < total < 2 else None


def _label(entry: Any) -> str:
    return str(entry["token"].strip(" \n\t*_\"'.:Ġ▁").lower())
