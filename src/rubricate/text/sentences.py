"""Where sentences and clauses end, in any script."""

import re
from collections.abc import Iterator
from functools import lru_cache

import regex
import sentencex

BULLET = re.compile(r"(?:[-*+>•]\s+|\d{1,3}[.)]\s+)+")

_PIECE = 5000
_NOT_ASCII = re.compile(r"[^\x00-\x09\x0b-\x7f]")  # Or a line break.
_INLINE_MATHS = re.compile(
    r"\$[^\s$](?:[^$]{0,200}[^\s$])?\$(?!\d)|\\\(.{1,200}?\\\)|`[^`]{1,200}`"
)
_OTHER_STOP = regex.compile(r"(?V1)[\p{Sentence_Terminal}--\p{ASCII}]+")
_CLOSERS = re.compile(r"[*_\"'”’」』)）\]]*")
# Opening with one class of characters makes the search twice as fast.
_CLAUSE_END = re.compile(
    r"[,;|—，；、،؛.:!?\\](?:(?<=,)(?!\d{3}\b)|(?<=[.:!?])(?=\s)|(?<=\\)n|(?<![,.:!?\\]))"
)


def sentence_ends(text: str) -> list[int]:
    """A bullet or a closing `**` stays with its sentence."""
    ends = set() if text.isascii() else {stop.end() for stop in _OTHER_STOP.finditer(text)}
    first = found.end() if (found := BULLET.match(text)) else 0
    inside = text[first:-1]
    if "." in inside or "?" in inside or "!" in inside:
        # The splitter crashes on some characters outside ASCII, so it is shown stand-ins for all.
        is_plain = text.isascii() and "\n" not in text
        plain = text if is_plain else _NOT_ASCII.sub(lambda found: _stand_in(found[0]), text)
        if "$" in plain or "`" in plain or "\\(" in plain:  # Neither "3!" nor "a.b" ends one.
            plain = _INLINE_MATHS.sub(lambda found: "X" * len(found.group()), plain)
        for position in range(first, len(text), _PIECE):  # It takes quadratic time on some texts.
            for sentence in sentencex.segment("en", plain[position : position + _PIECE])[:-1]:
                position += len(sentence)
                ends.add(position)
    return sorted({_past_closers(text, end) for end in ends if 0 < end < len(text)}) if ends else []


def _past_closers(text: str, end: int) -> int:
    closers = None if text[end - 1].isspace() else _CLOSERS.match(text, end)
    return closers.end() if closers else end


@lru_cache(maxsize=8192)
def _stand_in(character: str) -> str:
    if character.isspace():
        return " "
    if character.isalnum():
        return "0" if character.isdigit() else "x" if character.islower() else "X"
    return {"“": '"', "”": '"', "‘": "'", "’": "'"}.get(character, "~")


def clause_ends(text: str, longest: int) -> Iterator[int]:
    """At punctuation or, after `longest` characters without any, between words if there are."""
    start = 0
    for end in (*map(re.Match.end, _CLAUSE_END.finditer(text)), len(text)):
        while end - start > longest:
            start = text.rfind(" ", start + longest // 2, start + longest) + 1 or start + longest
            yield start
        yield (start := end)
