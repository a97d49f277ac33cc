"""Cut a response into units: its sentences, headings, table rows, lines of code and JSON records.

Every character that is not whitespace lies in exactly one unit, so there is nowhere to hide text.
"""

import json
import re
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from string import ascii_lowercase
from typing import Literal

import regex

from rubricate.sentences import BULLET, clause_ends, sentence_ends

Kind = Literal["text", "code", "heading", "markup"]
Span = tuple[int, int]

CALL_MARK = "[call] "
"""Opens a tool call's line in a response. The policy's own words can never hold it."""


@dataclass(slots=True)
class Unit:
    text: str
    start: int
    end: int
    kind: Kind
    """A `heading` may be a bold line, a lead-in or a table's header. `markup` has no words. JSON,
    displayed maths and tool calls are `code`."""


_LONG, _SHORTEST_PIECE = 140, 50
"""In letters and digits: a unit that is cut into clauses, and the least that one of them holds."""
_WRAPPED = 50
"""A shorter line was not ended by an editor's margin."""
_STRETCH = 200
"""So many characters with no letter or digit are not layout."""
_TRIES_AT_JSON = 50

_LINE = re.compile(".+")
_PROSE = re.compile(r"(?:[-*] +\**)?[A-Za-z]")
_HEADING = re.compile(r"#{1,6}\s|(?:\d+[.)]\s+)?(\*\*|__)[^*_]*[^*_.!?。！？]\1$")
_LEAD_IN_ENDINGS = tuple(colon + mark for colon in ":：" for mark in ("", "*", "**", "_", "__"))
_TABLE_RULE = re.compile(r"\|[ :]*-[-|: ]*")
_FENCE = re.compile(r"(?:`{3,}|~{3,}) ?[\w+#.-]{0,20}|\$\$|\\[\[\]]")
_OPENS_JSON = re.compile(r'\{\s*(?:"|$)|\[\s*(?:["\[{]|-?\d+\s*,|$)')
_RECORD_END = re.compile(r'"(?:[^"\\]|\\.)*"|([\]}]\s*,)')
_CONTENT = regex.compile(r"[\p{L}\p{N}]|(?![\x00-\x7f])\p{S}")
_LETTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
_CLUTTER = regex.compile(rf"(?<![^\p{{L}}\p{{N}}])[^\p{{L}}\p{{N}}]{{{_STRETCH},}}")
_CLUTTER_IN_SAMPLE = regex.compile(r"[^\p{L}\p{N}]{10}")
_WIDE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]+")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|[-+<>=≤≥±]")
_NOT_LOWERCASE = bytes(set(range(256)) - set(ascii_lowercase.encode()))
_ASCII = bytes(range(128))
_ASCII_LAYOUT = bytes(code for code in _ASCII if not chr(code).isalnum())
_JSON = json.JSONDecoder()


def split_units(
    response: str, by: Literal["line", "sentence", "clause"] = "sentence"
) -> list[Unit]:
    """The response's units in order. By "clause", long ones are cut further."""
    units: list[Unit] = []
    for block in _blocks(response, whole_lines=by == "line"):
        text, kind = block.text, block.kind
        ends: Sequence[int] = ()
        if kind == "text" and by != "line" and text[0] != "|":
            ends = sentence_ends(text)
        elif kind == "code" and by != "line" and text[0] in "{[":
            ends = [found.end() for found in _RECORD_END.finditer(text) if found[1]]
        elif (
            kind == "markup" and units and units[-1].text[0] == "|" and _TABLE_RULE.fullmatch(text)
        ):
            units[-1].kind = "heading"
        for unit in pieces(block, ends) if ends else (block,):
            # A character is at most three wide, so short units need no measuring.
            most = len(unit.text) * (1 if unit.text.isascii() else 3)
            if by == "clause" and most > _LONG and (whole := size(unit.text)) > _LONG:
                units += pieces(unit, _spaced(unit.text, whole))
            else:
                units.append(unit)
    for unit in units:
        if unit.kind == "text" and _is_lead_in(unit.text):
            unit.kind = "heading"
    return units


def _blocks(response: str, *, whole_lines: bool) -> Iterator[Unit]:
    """Lines, except that a wrapped paragraph and a JSON value are each one, however laid out."""
    ahead = deque(_lines(response))
    fenced, tries = False, 0 if whole_lines else _TRIES_AT_JSON
    while ahead:
        block = ahead.popleft()
        line = block.text
        is_prose = not fenced and _PROSE.match(line)  # As most lines are, which spares the tests.
        if not is_prose and tries and _OPENS_JSON.match(line):
            try:
                block = _json_value(response, block, ahead)
            except (ValueError, RecursionError):
                tries -= 1  # Each failure may read to the end of the response.
        if is_prose or block.kind == "code":
            pass
        elif line.startswith(CALL_MARK):
            fenced, block.kind = False, "code"
        elif _FENCE.fullmatch(line):
            fenced, block.kind = not fenced, "markup"
        elif not _CONTENT.search(line):
            block.kind = "markup"
        elif fenced:
            block.kind = "code"
        elif _HEADING.match(line):
            block.kind = "heading"
        if block.kind == "text" and not whole_lines and line[-1] != ".":
            last = block
            while ahead and _wraps(response, last, ahead[0]):
                last = ahead.popleft()
            block.text, block.end = response[block.start : last.end], last.end
        yield block


def _lines(text: str, offset: int = 0) -> Iterator[Unit]:
    for line in text.splitlines(keepends=True):
        if words := line.strip():
            start = offset + line.index(words[0])
            yield Unit(words, start, start + len(words), "text")
        offset += len(line)


def _json_value(response: str, line: Unit, ahead: deque[Unit]) -> Unit:
    """The value that `line` opens. Its further lines are taken from those `ahead`."""
    start, end = line.start, _JSON.raw_decode(response, line.start)[1]
    while line.end < end:
        line = ahead.popleft()
    ahead.extendleft(_lines(response[end : line.end], end))
    return Unit(response[start:end], start, end, "code")


def _wraps(response: str, line: Unit, following: Unit) -> bool:
    # A capital may open a new point, and so may anything after an empty line.
    return (
        len(line.text) >= _WRAPPED
        and (line.text[-1].isalnum() or line.text[-1] == ",")
        and following.text[0].isalnum()
        and not following.text[0].isupper()
        and not BULLET.match(following.text)
        and response.count("\n", line.end, following.start) <= 1
    )


def pieces(whole: Unit, ends: Iterable[int]) -> list[Unit]:
    units, cut = [], 0
    for end in (*ends, len(whole.text)):
        if rest := whole.text[cut:end].lstrip():
            start, text = whole.start + end - len(rest), rest.rstrip()
            units.append(Unit(text, start, start + len(text), whole.kind))
        cut = end
    return units


def _is_lead_in(text: str) -> bool:
    return text[-1] in ":：*_" and text.endswith(_LEAD_IN_ENDINGS)


def _spaced(text: str, left: int) -> list[int]:
    """The ends of clauses, less those that would leave a scrap. `left` is the text's size."""
    ends, start, held = [], 0, 0
    for end in clause_ends(text, longest=_LONG):
        if left - held < _SHORTEST_PIECE:
            break
        held, start = held + size(text[start:end]), end
        if min(held, left - held) >= _SHORTEST_PIECE:
            ends.append(end)
            held, left = 0, left - held
    return ends


def overlapping(units: Sequence[Span], spans: Iterable[Span]) -> tuple[int, ...]:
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


def size(text: str) -> int:
    """The width of its letters and digits, which no layout changes."""
    if not text[:1].isalpha():
        text = _without_bullet(text)
    kept = text.encode(errors="ignore").translate(None, _ASCII_LAYOUT)
    if text.isascii():
        return len(kept)
    others = kept.translate(None, _ASCII)
    return len(kept) - len(others) + sum(map(_size_of, others.decode()))


@lru_cache(maxsize=8192)
def _size_of(character: str) -> int:
    return width(character) if _LETTER.match(character) else 0


def clutter(response: str) -> int:
    """The length of stretches with no letter or digit that are too long to be layout."""
    # The pattern is slow, and such a stretch shows in a sample of the characters too.
    if not _CLUTTER_IN_SAMPLE.search(response[:: _STRETCH // 10]):
        return 0
    return sum(map(len, _CLUTTER.findall(response)))


def _without_bullet(text: str) -> str:
    return text[found.end() :] if (found := BULLET.match(text)) else text


def verbatim_repeats(units: list[Unit]) -> set[int]:
    """The units that have an earlier one's words, whatever the case, bullet and punctuation."""
    # Words are slow to find, so only units that have another's Latin letters are looked at.
    letters = [
        unit.text.casefold().encode("ascii", "ignore").translate(None, _NOT_LOWERCASE)
        for unit in units
    ]
    counts = Counter(letters)
    if len(counts) == len(units):
        return set()
    seen: set[tuple[str, ...]] = set()
    repeats = set()
    for index, unit in enumerate(units):
        if counts[letters[index]] == 1 or unit.kind in ("markup", "code"):
            continue
        words = tuple(_WORD.findall(_without_bullet(unit.text).casefold()))
        if words in seen:
            repeats.add(index)
        seen.add(words)
    return repeats


def is_blank(response: str) -> bool:
    return not _CONTENT.search(response)


def says_nothing(response: str) -> bool:
    """Whether the response is blank, bare punctuation, or only lead-ins such as "Answer:"."""
    lines = (line for found in _LINE.finditer(response) for line in found[0].splitlines())
    for line in map(str.strip, lines):
        if _CONTENT.search(line) and not (_is_lead_in(line) and len(split_units(line)) == 1):
            return False
    return True
