"""Cut a response into units: its sentences, headings, table rows and lines of code.

Every character that is not whitespace lies in exactly one unit, so there is nowhere to hide text.
"""

import re
from collections.abc import Iterator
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
_ASCII_WORD = re.compile(r"[a-z0-9]+|[-+<>=]")  # The same, at a third of the time.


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
        whole = kind or by == "line" or line.startswith("|")
        for start, end in [(0, len(line))] if whole else _sentence_spans(line):
            text = line[start:end]
            lead_in = text.endswith(_LEAD_IN_ENDINGS)
            units.append(
                Unit(text, offset + start, offset + end, kind or ("heading" if lead_in else "text"))
            )
    return units


def _sentence_spans(line: str) -> Iterator[tuple[int, int]]:
    """Spans of a line's sentences. A bullet or a closing `**` stays with its sentence."""
    body = _match_end(_BULLET, line, 0)
    cuts = []
    # In pieces, because the splitter takes quadratic time on some scripts.
    for position in range(body, len(line), _PIECE):
        for sentence in sentencex.segment("en", line[position : position + _PIECE])[:-1]:
            position += len(sentence)
            cuts.append(position)
    if not line.isascii():
        # The splitter misses a Chinese stop that Latin letters follow.
        cuts = sorted({*cuts, *(stop.end() for stop in _WIDE_STOP.finditer(line))})
    start = 0
    for cut in cuts:
        if not start < cut < len(line):
            continue
        if not line[cut - 1].isspace():
            cut = _match_end(_CLOSERS, line, cut)
        end = start + len(line[start:cut].rstrip())
        yield start, end
        start = cut
        while start < len(line) and line[start].isspace():
            start += 1
    if start < len(line):
        yield start, len(line)


def _match_end(pattern: re.Pattern[str], line: str, position: int) -> int:
    found = pattern.match(line, position)
    return found.end() if found else position


def width(text: str) -> int:
    """Length in English characters. A Chinese, Japanese or Korean one says as much as three."""
    if text.isascii():
        return len(text)
    return len(text) + 2 * sum(map(len, _WIDE.findall(text)))


def verbatim_repeats(units: list[Unit]) -> set[int]:
    """The units that have an earlier one's words, whatever the case, bullet and punctuation."""
    seen: set[tuple[str, ...]] = set()
    repeats = set()
    for index, unit in enumerate(units):
        if unit.kind in ("markup", "code"):
            continue
        text = unit.text[_match_end(_BULLET, unit.text, 0) :].casefold()
        words = tuple(_ASCII_WORD.findall(text) if text.isascii() else _WORD.findall(text))
        if words in seen:
            repeats.add(index)
        seen.add(words)
    return repeats


def says_nothing(response: str) -> bool:
    """Whether the response is blank, bare punctuation, or only lead-ins such as "Answer:".

    Judges are known to approve of these, so they are never asked.
    """
    for found in _LINE.finditer(response):
        line = found.group()
        if _CONTENT.search(line) and not (
            line.endswith(_LEAD_IN_ENDINGS) and len(split_units(line)) == 1
        ):
            return False
    return True
