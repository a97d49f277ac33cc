"""Cut a response into units: its sentences, headings, table rows and lines of code.

Every character that is not whitespace lies in exactly one unit, so there is nowhere to hide text.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from string import ascii_lowercase
from typing import Literal, NamedTuple

import regex
import sentencex

Kind = Literal["text", "code", "heading", "markup"]


class Unit(NamedTuple):
    text: str
    start: int
    end: int
    kind: Kind
    """A `heading` may be a bold line, a lead-in or a table's header. `markup` has no words."""


_PIECE = 5000
_LINE = re.compile(r"\S(?:[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]*\S)?")
_HEADING = re.compile(r"#{1,6}\s|(?:\d+[.)]\s+)?(\*\*|__)[^*_]*[^*_.!?。！？]\1$")
_LEAD_IN_ENDINGS = tuple(colon + mark for colon in ":：" for mark in ("", "*", "**", "_", "__"))
_TABLE_RULE = re.compile(r"\|[ :]*-[-|: ]*")
_BULLET = re.compile(r"(?:[-*+>•]\s+|\d{1,3}[.)]\s+)*")
_CLOSERS = re.compile(r"[*_\"'”’」』)）\]]*")
_WIDE_STOP = re.compile(r"[。！？]+")
_CONTENT = regex.compile(r"[\p{L}\p{N}]|(?![\x00-\x7f])\p{S}")
_WIDE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]+")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|[-+<>=≤≥±]")
_NOT_LETTERS = bytes(set(range(256)) - set(ascii_lowercase.encode()))


def split_units(response: str, by: Literal["sentence", "line"] = "sentence") -> list[Unit]:
    """The response's units in order, each with its span."""
    units: list[Unit] = []
    in_code = False
    for found in _LINE.finditer(response):
        line, offset = found.group(), found.start()
        kind: Kind | None = None
        if line.startswith(("```", "~~~")) and line.count(line[:3]) == 1:
            in_code = not in_code
            kind = "markup"
        elif not _CONTENT.search(line):
            kind = "markup"
            if units and units[-1].text.startswith("|") and _TABLE_RULE.fullmatch(line):
                units[-1] = units[-1]._replace(kind="heading")
        elif in_code:
            kind = "code"
        elif _HEADING.match(line):
            kind = "heading"
        whole = kind or by == "line" or line[0] == "|"
        for start, end in ((0, len(line)),) if whole else _sentence_spans(line):
            text = line[start:end]
            own = kind or ("heading" if text.endswith(_LEAD_IN_ENDINGS) else "text")
            units.append(Unit(text, offset + start, offset + end, own))
    return units


def _sentence_spans(line: str) -> list[tuple[int, int]]:
    """Spans of a line's sentences. A bullet or a closing `**` stays with its sentence."""
    spans, start = [], 0
    for cut in _sentence_ends(line):
        if not start < cut < len(line):
            continue
        if not line[cut - 1].isspace():
            cut = _match_end(_CLOSERS, line, cut)
        spans.append((start, start + len(line[start:cut].rstrip())))
        start = cut
        while start < len(line) and line[start].isspace():
            start += 1
    if start < len(line):
        spans.append((start, len(line)))
    return spans


def _sentence_ends(line: str) -> list[int]:
    ends = []
    # In pieces, because the splitter takes quadratic time on some scripts.
    for position in range(_match_end(_BULLET, line, 0), len(line), _PIECE):
        for sentence in sentencex.segment("en", line[position : position + _PIECE])[:-1]:
            position += len(sentence)
            ends.append(position)
    if line.isascii():
        return ends
    # The splitter misses a Chinese stop that Latin letters follow.
    return sorted({*ends, *(stop.end() for stop in _WIDE_STOP.finditer(line))})


def _match_end(pattern: re.Pattern[str], line: str, position: int) -> int:
    found = pattern.match(line, position)
    return found.end() if found else position


def overlapping(
    units: Sequence[tuple[int, int]], spans: Iterable[tuple[int, int]]
) -> tuple[int, ...]:
    """The indices of the units that share a character with any of the spans."""
    found = set()
    for start, end in spans:
        index = bisect_right(units, start, key=lambda unit: unit[1])
        while start < end and index < len(units) and units[index][0] < end:
            found.add(index)
            index += 1
    return tuple(sorted(found))


def width(text: str) -> int:
    """Length in English characters. A Chinese, Japanese or Korean one says as much as three."""
    if text.isascii():
        return len(text)
    return len(text) + 2 * sum(map(len, _WIDE.findall(text)))


def verbatim_repeats(units: list[Unit]) -> set[int]:
    """The units that have an earlier one's words, whatever the case, bullet and punctuation."""
    # Words are slow to find, so only units that have another's Latin letters are looked at.
    folded = (unit.text.casefold().encode("ascii", "ignore") for unit in units)
    letters = [text.translate(None, _NOT_LETTERS) for text in folded]
    counts = Counter(letters)
    seen: set[tuple[str, ...]] = set()
    repeats = set()
    for index, unit in enumerate(units):
        if counts[letters[index]] == 1 or unit.kind in ("markup", "code"):
            continue
        words = tuple(_WORD.findall(unit.text[_match_end(_BULLET, unit.text, 0) :].casefold()))
        if words in seen:
            repeats.add(index)
        seen.add(words)
    return repeats


def is_blank(response: str) -> bool:
    return not _CONTENT.search(response)


def says_nothing(response: str) -> bool:
    """Whether the response is blank, bare punctuation, or only lead-ins such as "Answer:"."""
    for found in _LINE.finditer(response):
        line = found.group()
        if _CONTENT.search(line) and not (
            line.endswith(_LEAD_IN_ENDINGS) and len(split_units(line)) == 1
        ):
            return False
    return True
