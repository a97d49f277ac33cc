"""Tokens without the model's tokenizer, and text without the model."""

from collections.abc import Iterable
from itertools import cycle, islice

import regex

# Roughly how tokenizers cut text before they merge: one match is one token.
_TOKEN = regex.compile(
    r"[^\r\n\p{L}\p{N}]?(?:[A-Z]?[a-z]{1,8}|[A-Z]{1,4})"
    r"|[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]"
    r"| ?\p{L}[\p{L}\p{M}]{0,2}|\p{N}{1,2}| ?[^\s\p{L}\p{N}]{1,3}\n*|\s+"
)
_AROUND_A_MESSAGE = 6
_WORDS = "Gives the point that matters most here, with one clear reason and an example of it."


def estimate_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def chat_tokens(contents: Iterable[str]) -> int:
    return sum(_AROUND_A_MESSAGE + estimate_tokens(content) for content in contents)


def prose(tokens: int) -> str:
    """Sentences of about this many tokens in all."""
    return " ".join(islice(cycle(_WORDS.split()), round(tokens * 8 / 9)))
