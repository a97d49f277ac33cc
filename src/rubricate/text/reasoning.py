"""Separate a policy's reasoning, which is not graded, from its answer."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal
from unicodedata import normalize

import regex

from rubricate.types import Message, Rollout

Reasoning = Literal["none", "tags", "prefilled"]

Marks = Mapping[str, str]
"""What opens a block of reasoning, and what closes it."""
REASONING = "(reasoning)"
"""The role of a turn that is known to be reasoning, until `cut_reasoning` sets it aside."""

THINK = {"<think>": "</think>"}
_TAGS = THINK | {"[THINK]": "[/THINK]", "<|channel>thought": "<channel|>"}  # Mistral, Gemma 4
CHANNELS = {
    "<|channel|>analysis<|message|>": "<|end|>",  # gpt-oss
    "to=self<|message|>": "<|eom|>",  # Muse
    "<|content_thinking|>": "<|end_message|>",  # Inkling
}
KNOWN_MARKS = _TAGS | CHANNELS
FRAMING = re.compile(
    r"<\|start\|>assistant|(?:<\|channel\|>(?:final|commentary)|to=user)<\|message\|>"
    r"|<\|(?:end|return|eom|eot|message_model|content_text|end_message"
    r"|content_model_end_sampling)\|>"
)
"""What the models with channels put around each message."""

_ANY_OPENING = re.compile(
    r"\s*((?i:[<◁][^\s<>]{0,20}(?:think|thought|reasoning|scratchpad)[^\s<>]{0,20}[>▷])"
    r"|\[(?:THINKING|THOUGHT|REASONING)\]"
    r"|analysis(?=(?s:.*)assistantfinal)|thought(?=\n))"  # Channels without their special tokens.
)
_PILED_ACCENTS = regex.compile(r"\p{M}{64}")
"""Normalising so many accents on one letter takes quadratic time."""


def cut_reasoning(
    turns: Iterable[Message], stated: Reasoning | None, marks: Marks = KNOWN_MARKS
) -> Rollout:
    """The rollout of these turns. Each of the policy's turns may open with its own reasoning.

    Raises ValueError if it is unsure where that ends.
    """
    kept: list[Message] = []
    blocks: list[tuple[int, str]] = []
    for role, content in turns:
        if role == REASONING:
            blocks.append((len(kept), content))
        elif role != "assistant":
            kept.append(Message(role, normalized(content)))
        else:
            _refuse_doubt(content, stated)
            blocks.append((len(kept), split_reasoning(content, stated or "tags", marks)[0]))
            if answer := final_answer(content, stated or "tags", marks):
                kept.append(Message(role, answer))
    return Rollout(tuple(kept), reasoning=tuple((at, text) for at, text in blocks if text))


def final_answer(response: str, reasoning: Reasoning, marks: Marks = KNOWN_MARKS) -> str:
    """The text to grade."""
    response = normalized(response)
    if reasoning == "none":
        return response
    start = split_reasoning(response, reasoning, marks)[1]
    if opening_mark(response, CHANNELS) or FRAMING.match(response.lstrip()):
        return "\n\n".join(filter(None, map(str.strip, FRAMING.split(response[start:]))))
    return response[start:].lstrip() if start else response


def normalized(text: str) -> str:
    """How a system encodes accents and line ends is no part of the answer."""
    text = text.replace("\r\n", "\n")
    return text if text.isascii() or _PILED_ACCENTS.search(text) else normalize("NFC", text)


def split_reasoning(text: str, reasoning: Reasoning, marks: Marks) -> tuple[str, int]:
    """A turn's reasoning without its marks, and the place where its answer starts.

    Only a block at the start is reasoning, and only to its first close, so no more can hide.
    """
    if reasoning == "prefilled":
        closes = list(marks.values())
    elif reasoning == "tags" and (mark := opening_mark(text, marks)):
        closes = [marks[mark]]
    else:
        return "", 0
    start = min((text.find(c) + len(c) for c in closes if c in text), default=len(text))
    block = text[:start].strip().removeprefix(opening_mark(text) or "")
    closing = next(filter(block.endswith, KNOWN_MARKS.values()), "")
    return block.removesuffix(closing).strip(), start


def opening_mark(text: str, marks: Marks = KNOWN_MARKS) -> str | None:
    text = text.lstrip()
    return next((mark for mark in marks if text.startswith(mark)), None)


def unknown_mark(text: str) -> str | None:
    """What seems to open reasoning that we cannot find the end of."""
    found = _ANY_OPENING.match(text)
    return found[1] if found and not opening_mark(text) else None


def unopened_mark(text: str) -> str | None:
    """A mark that closes reasoning which the text never opened, as when a template opened it."""
    for opens, closes in _TAGS.items():
        if closes in text and opens not in text[: text.find(closes)]:
            return closes
    return None


def _refuse_doubt(text: str, stated: Reasoning | None) -> None:
    """Raise ValueError if cutting by the tags might leave reasoning in this text."""
    if stated in (None, "tags") and (mark := unknown_mark(text)):
        raise ValueError(
            f"the response opens with `{mark}`, reasoning whose marks rubricate cannot follow: "
            "remove it, or pass `--reasoning none` to grade it"
        )
    if stated is None and (mark := unopened_mark(text)):
        raise ValueError(
            f"the response has a {mark} that nothing opened: pass `--reasoning prefilled` "
            "if the chat template opened it, or `--reasoning tags` if it is part of the answer"
        )
