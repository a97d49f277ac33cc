"""Read what a chat server sent back, and refuse all that is not plainly an answer."""

import json
from dataclasses import dataclass
from typing import Any

import orjson


class BadReply(Exception):
    """The reply is not an answer. Asking again may help. The message is shown to the model."""


class Refused(BadReply):
    """The judge or its filter would not look at the text."""


@dataclass
class Completion:
    text: str
    """As it came."""
    cut_off: bool
    logprobs: list[Any]
    model: str

    @property
    def answer(self) -> str:
        """Without the reasoning: a verdict that a judge only mulled over is not its answer."""
        text = self.text.strip()
        # Where the chat template opens the block, the reply has only its end.
        if text.startswith("<think>") or ("</think>" in text and not is_json(text)):
            return text.partition("</think>")[2].strip()
        return text


def read_completion(body: Any) -> Completion:
    try:
        choice = body["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(p["text"] for p in content if p.get("type") == "text")
        logprobs = list((choice.get("logprobs") or {}).get("content") or ())
        if not isinstance(content, str):
            raise TypeError
    except (KeyError, IndexError, TypeError, AttributeError):
        raise BadReply("the reply is not a chat completion") from None
    if finish == "content_filter" or message.get("refusal"):
        raise Refused("the judge or its content filter refused the request")
    if finish in ("abort", "error", "repetition", "insufficient_system_resource"):
        raise BadReply(f"the server ended the reply early ({finish})")
    return Completion(content, finish == "length", logprobs, str(body.get("model")))


def count(reply: Any, *path: str) -> int:
    """A figure from the reply's usage, or 0 if the server does not give it."""
    for name in path:
        reply = reply.get(name) if isinstance(reply, dict) else None
    return reply if type(reply) is int else 0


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
