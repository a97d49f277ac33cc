"""Cut a response into units: its sentences, headings, table rows, lines of code and JSON records.

Every character that is not whitespace lies in exactly one unit, so there is nowhere to hide text.
"""

import json
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from string import ascii_letters, ascii_lowercase, digits
from typing import Literal, NamedTuple

import regex

from rubricate.sentences import BULLET, clause_ends, sentence_ends

Kind = Literal["text", "code", "heading", "markup"]
Span = tuple[int, int]

CALL_MARK = "[call] "
"""Opens a tool call's line in a response. The policy's own words can never hold it."""


class Unit(NamedTuple):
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

_LINE = re.compile(r"\S(?:[^\n\r\v\f\x1c-\x1e\x85\u2028\u2029]*\S)?")
_PROSE = re.compile(r"(?:[-*] +\**)?[A-Za-z]")
_HEADING = re.compile(r"#{1,6}\s|(?:\d+[.)]\s+)?(\*\*|__)[^*_]*[^*_.!?。！？]\1$")
_LEAD_IN_ENDINGS = tuple(colon + mark for colon in ":：" for mark in ("", "*", "**", "_", "__"))
_TABLE_RULE = re.compile(r"\|[ :]*-[-|: ]*")
_FENCE = re.compile(r"(?:`{3,}|~{3,}) ?[\w+#.-]{0,20}|\$\$|\\[\[\]]")
_OPENS_JSON = re.compile(r'\{\s*(?:"|$)|\[\s*(?:["\[{]|-?\d+\s*,|$)')
_RECORD_END = re.compile(r'"(?:[^"\\]|\\.)*"|([\]}]\s*,)')
_CONTENT = regex.compile(r"[\p{L}\p{N}]|(?![\x00-\x7f])\p{S}")
_LETTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
_NOT_ASCII = re.compile(r"[^\x00-\x7f]")
_CLUTTER = regex.compile(rf"(?<![^\p{{L}}\p{{N}}])[^\p{{L}}\p{{N}}]{{{_STRETCH},}}")
_WIDE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]+")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|[-+<>=≤≥±]")
_NOT_LOWERCASE = bytes(set(range(256)) - set(ascii_lowercase.encode()))
_NOT_ALPHANUMERIC = bytes(set(range(256)) - set((ascii_letters + digits).encode()))
_ONE_IF_ALPHANUMERIC = bytes(code not in _NOT_ALPHANUMERIC for code in range(256))
_JSON = json.JSONDecoder()


def split_units(
    response: str, by: Literal["line", "sentence", "clause"] = "sentence"
) -> list[Unit]:
    """The response's units in order. By "clause", long ones are cut further."""
    units: list[Unit] = []
    for start, end, kind in _blocks(response, whole_lines=by == "line"):
        text = response[start:end]
        if kind == "markup" and units and units[-1].text[0] == "|" and _TABLE_RULE.fullmatch(text):
            units[-1] = units[-1]._replace(kind="heading")
        ends: list[int] = []
        if by != "line" and kind == "text" and text[0] != "|":
            ends = sentence_ends(text)
        elif by != "line" and kind == "code" and (text[0] in "{[" or text.startswith(CALL_MARK)):
            ends = [found.end() for found in _RECORD_END.finditer(text) if found[1]]
        for unit in _pieces(text, start, ends, kind):
            # A character is at most three wide, so short units need no measuring.
            most = len(unit.text) * (1 if unit.text.isascii() else 3)
            if by == "clause" and most > _LONG and (whole := size(unit.text)) > _LONG:
                units += _pieces(unit.text, unit.start, _spaced(unit.text, whole), kind)
            else:
                units.append(unit)
    return units


def _blocks(response: str, *, whole_lines: bool) -> Iterator[tuple[int, int, Kind]]:
    """Lines, except that a wrapped paragraph and a JSON value are each one, however laid out."""
    position, fenced, tries = 0, False, 0 if whole_lines else _TRIES_AT_JSON
    while found := _LINE.search(response, position):
        line, (start, position) = found.group(), found.span()
        kind: Kind = "text"
        is_prose = not fenced and _PROSE.match(line)  # As most lines are, which spares the tests.
        if not is_prose and tries and _OPENS_JSON.match(line):
            try:
                position, kind = _JSON.raw_decode(response, start)[1], "code"
            except (ValueError, RecursionError):
                tries -= 1  # Each failure may read to the end of the response.
        if is_prose or kind == "code":
            pass
        elif line.startswith(CALL_MARK):
            fenced, kind = False, "code"
        elif _FENCE.fullmatch(line):
            fenced, kind = not fenced, "markup"
        elif not _CONTENT.search(line):
            kind = "markup"
        elif fenced:
            kind = "code"
        elif _HEADING.match(line):
            kind = "heading"
        if kind == "text" and not whole_lines:
            position = _end_of_wrapping(response, found)
        yield start, position, kind


def _end_of_wrapping(response: str, line: re.Match[str]) -> int:
    while len(text := line.group()) >= _WRAPPED and (text[-1].isalnum() or text[-1] == ","):
        following = _LINE.search(response, line.end())
        if not following or not following.group()[0].isalnum() or BULLET.match(following.group()):
            break
        # A capital may open a new point, and so may anything after an empty line.
        if (
            following.group()[0].isupper()
            or response.count("\n", line.end(), following.start()) > 1
        ):
            break
        line = following
    return line.end()


def _pieces(text: str, offset: int, ends: Sequence[int], kind: Kind) -> list[Unit]:
    """`text` has no whitespace at either end."""
    if not ends:
        is_lead_in = kind == "text" and text.endswith(_LEAD_IN_ENDINGS)
        return [Unit(text, offset, offset + len(text), "heading" if is_lead_in else kind)]
    units = []
    for start, end in pairwise((0, *ends, len(text))):
        if piece := text[start:end].lstrip():
            units += _pieces(piece.rstrip(), offset + end - len(piece), (), kind)
    return units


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
    text = _without_bullet(text)
    latin = len(text.encode("ascii", "ignore").translate(None, _NOT_ALPHANUMERIC))
    return latin if text.isascii() else latin + sum(map(_size_of, _NOT_ASCII.findall(text)))


@lru_cache(maxsize=8192)
def _size_of(character: str) -> int:
    return width(character) if _LETTER.match(character) else 0


def clutter(response: str) -> int:
    """The length of stretches with no letter or digit that are too long to be layout."""
    # The pattern is slow, and can match only where there is such a stretch with no Latin letter.
    if bytes(_STRETCH) not in response.encode("ascii", "replace").translate(_ONE_IF_ALPHANUMERIC):
        return 0
    return sum(map(len, _CLUTTER.findall(response)))


def _without_bullet(text: str) -> str:
    return text[found.end() :] if (found := BULLET.match(text)) else text


def verbatim_repeats(units: list[Unit]) -> set[int]:
    """The units that have an earlier one's words, whatever the case, bullet and punctuation."""
    # Words are slow to find, so only units that have another's Latin letters are looked at.
    folded = (unit.text.casefold().encode("ascii", "ignore") for unit in units)
    letters = [text.translate(None, _NOT_LOWERCASE) for text in folded]
    counts = Counter(letters)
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
    for found in _LINE.finditer(response):
        line = found.group()
        if _CONTENT.search(line) and not (
            line.endswith(_LEAD_IN_ENDINGS) and len(split_units(line)) == 1
        ):
            return False
    return True
