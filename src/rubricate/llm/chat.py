"""What a chat model is asked, and how its reply is read.

A reply that is not plainly an answer is refused. That includes one whose verdict may be a quotation
from the graded text.
"""

import json
import re
from dataclasses import astuple, dataclass, field
from math import exp
from operator import add, sub
from typing import Any, Self

import orjson
from pydantic import BaseModel

from rubricate.errors import JudgeFailure, JudgeUnavailable
from rubricate.llm.endpoint import Endpoint
from rubricate.types import Message

_OPENS_OBJECT = re.compile(r'\A\{|\{\s*"')
# These are answers in a layout of the model's own: a list, "true", "1. Yes", "met: 2" or "No".
_GIVES_ANSWERS = re.compile(
    r"\{|\A\[|\b(true|false)\b|(^\W{0,8}\w{1,12}\W{0,3}[.:=)]|\A)\W{0,8}(\d|(yes|no)\W{0,3}$)",
    re.IGNORECASE | re.MULTILINE,
)
_CLOSING = re.compile(r"(\A|\n|[.:!] )(\W{0,8})(yes|no)(\W{0,8})\Z", re.IGNORECASE)
_OPENING = re.compile(
    r"[\s*_#]{0,8}(yes|no) ?[.,:!\n*](?!\W*(wait|but|hmm|let|actually|maybe)\b)", re.IGNORECASE
)
_QUOTE_MARK = re.compile("[\"'`>“”‘’«»「」)\\]]")


@dataclass(frozen=True)
class Generation:
    """A request for free text, or for JSON that fits `schema`."""

    messages: tuple[Message, ...]
    schema: type[BaseModel] | None = None
    max_tokens: int = 2048
    temperature: float = 0.0
    cache_salt: int = 0
    keep_cut_off: bool = False
    """Return free text as it is when it runs into `max_tokens`, as a policy's answer should be."""
    typical_reply: object = field(default="", compare=False)
    """The text, or the data of the JSON, that a dry run counts and goes on with."""


@dataclass
class Usage:
    """What a model has been asked so far. `input_tokens` includes `cached_tokens`."""

    requests: int = 0
    retries: int = 0
    cache_hits: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    without_logprobs: int = 0
    """Verdicts that were read from the text, because the server gave no probability."""

    def __add__(self, other: Self) -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: Self) -> "Usage":
        return Usage(*map(sub, astuple(self), astuple(other)))


class Overflow(JudgeFailure):
    def __init__(self, at: Endpoint, detail: str) -> None:
        super().__init__(
            f"context overflow: the prompt, rubric and response are too long for {at.title}, so "
            f"serve it with a longer context ({detail})",
            blame="response",
            cause="overflow",
        )


class Outage(JudgeUnavailable):
    """The server is down in the way that one is while it restarts."""


class BadReply(Exception):
    """The reply is not an answer. Asking again may help. The message is shown to the model."""


class Refused(BadReply):
    """The model or its filter would not look at the text."""


class Habit(BadReply):
    """The model did answer, but in a form of its own that is not plain enough to read."""


@dataclass
class Completion:
    text: str
    """The reply as it came, with any reasoning."""
    truncated: bool
    logprobs: list[Any]
    model: str
    calls: list[tuple[str, str]] = field(default_factory=list)
    """The name of each tool that it calls, with the arguments as it wrote them."""

    @property
    def answer(self) -> str:
        """The text without its reasoning, since a verdict that was only considered is no answer."""
        text = self.text.strip()
        # Where the chat template opens the block, the reply has only its end.
        if text.startswith("<think>") or ("</think>" in text and not is_json(text)):
            return text.partition("</think>")[2].strip()
        return text

    @property
    def is_json(self) -> bool:
        return is_json(self.answer)

    def own_json(self, graded: str) -> dict[str, Any]:
        """The answer's JSON object, which must be no quotation from the `graded` text."""
        preface = "</think>" if _may_quote_think_tag(self, graded) else ""
        return json_object(preface + self.answer, graded)


def read_completion(body: Any) -> Completion:
    try:
        choice = body["choices"][0]
        # Gemini adds the filter's reason after a colon, and may send no message with it.
        finish = str(choice.get("finish_reason")).partition(":")[0]
        message = choice.get("message") or {}
        content = message.get("content") or ""
        if isinstance(content, list):
            content = "".join(p["text"] for p in content if p.get("type") == "text")
        logprobs = list((choice.get("logprobs") or {}).get("content") or ())
        calls = [_call(call["function"]) for call in message.get("tool_calls") or ()]
        if not isinstance(content, str):
            raise TypeError
    except (KeyError, IndexError, TypeError, AttributeError):
        raise BadReply("the reply is not a chat completion") from None
    if finish == "content_filter" or message.get("refusal"):
        raise Refused("the judge or its content filter refused the request")
    if finish in ("abort", "error", "repetition", "insufficient_system_resource"):
        raise BadReply(f"the server ended the reply early ({finish})")
    return Completion(content, finish == "length", logprobs, str(body.get("model")), calls)


def _call(function: dict[str, Any]) -> tuple[str, str]:
    """Some servers give the arguments as an object, or as no text at all if there are none."""
    arguments = function.get("arguments") or {}
    return str(function["name"]), arguments if isinstance(arguments, str) else json.dumps(arguments)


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


def json_object(text: str, graded: str = "") -> dict[str, Any]:
    """The JSON object in the text, which may have a code fence or a remark around it.

    It is refused if it may be a quotation from `graded`, or if a second answer follows it.
    """
    if not (opening := _OPENS_OBJECT.search(text)) or text.startswith("["):
        kind = Habit if _GIVES_ANSWERS.search(text) else BadReply
        raise kind("the reply is not a JSON object")
    decoder, start = json.JSONDecoder(object_pairs_hook=_unambiguous, strict=False), opening.start()
    try:
        found, end = decoder.raw_decode(text, start)
    except (ValueError, RecursionError):
        raise Habit("the reply is not valid JSON") from None
    remark = re.sub(r"(?i)```(json)?|\s", "", text[:start] + text[end:])
    if remark and _echoes(text[start:end], graded, marks="{:"):
        raise BadReply("the reply must be the JSON object alone, and quote nothing")
    if any(f'"{key}":' in remark for key in found):
        raise Habit("the reply answers a question twice")
    return dict(found)


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        raise Habit("the reply answers a question twice")
    return found


def yes_or_no(reply: Completion, graded: str = "", *, reasoned: bool) -> tuple[bool, float | None]:
    """The verdict, and the probability of Yes at its token if the server gave a usable one.

    A verdict stands at the end of the reply. One at the start counts only where no reasons were
    asked for, since an explanation can open with either word.
    """
    text = reply.text.strip() if _may_quote_think_tag(reply, graded) else reply.answer
    words = re.findall(r"\w+", text.lower())
    if words in (["true"], ["false"]):
        return words == ["true"], None
    closing = None if reply.truncated else _closing_verdict(text, graded)
    opening = None if reasoned else _opening_verdict(text)
    if not (word := closing or opening):
        answers = len(words) == 1 or "yes" in words or "no" in words
        kind = Habit if answers and not _has_verdict(graded, "yes|no") else BadReply
        raise kind("the reply does not end with Yes or No alone on a line, quoting nothing")
    tokens = reply.logprobs
    thought = [i for i, token in enumerate(tokens) if "</think>" in str(token)[:40]]
    return word == "yes", _probability(tokens[thought[0] if thought else 0 :], word, bool(closing))


def _opening_verdict(text: str) -> str | None:
    found = _OPENING.match(text + "\n")
    return found[1].lower() if found else None


def _closing_verdict(text: str, graded: str) -> str | None:
    if not (found := _CLOSING.search(text)):
        return None
    word, before = found[3].lower(), text[: found.start(3)].rstrip("*_# ")
    if not re.search(r"\w", before):
        return word
    if _QUOTE_MARK.search(found[4]) or re.search(r"(^|\s)[\"'`>“‘«]+ ?\Z", found[2]):
        return None
    if not _has_verdict(graded, word):
        return word
    # The graded text has the word as a verdict would, so the reply must leave no doubt.
    stands_alone = re.search(r"[.!?>][\"'”’)*]* *\n\s*\Z", before[-80:])
    last_words = " ".join(re.findall(r"\w+", text[-200:])[-3:])
    agrees = _opening_verdict(text) in (None, word)
    return word if stands_alone and agrees and not _echoes(last_words, graded) else None


def _has_verdict(graded: str, words: str) -> bool:
    return bool(re.search(rf"\b({words})\b(?![ ,]+\w)", graded, re.IGNORECASE))


def _may_quote_think_tag(reply: Completion, graded: str) -> bool:
    """What was stripped from the reply as reasoning may have ended in a quoted tag."""
    return "/think" in graded and "</think>" in reply.text


def _echoes(text: str, graded: str, marks: str = "") -> bool:
    """Quoting changes spaces, case and punctuation other than `marks`, and may number units."""
    ours = rf"§\d+ |_|[^\w{marks}]"
    return re.sub(ours, "", text).casefold() in re.sub(ours, "", graded).casefold()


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
