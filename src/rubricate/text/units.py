"""Split a response into units: sentences, headings, table rows and lines of code.

Every character that is not whitespace lies in exactly one unit, so there is nowhere to hide text.
"""

import json
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import regex
import sentencex

from rubricate.types import Span

Kind = Literal["text", "code", "heading", "markup"]


@dataclass(slots=True)
class Unit:
    text: str
    start: int
    end: int
    kind: Kind
    """A `heading` may be a bold line, a lead-in or a table's header. `markup` has no words. JSON,
    displayed maths and tool calls are `code`."""
    is_part: bool = False
    """It is one clause of a sentence."""


_LONG = 140
_SPLITS = {"clause": (_LONG, 50), "phrase": (30, 15)}
"""In letters and digits: a unit that is split further, and the least that each part holds."""
_WRAPPED = 50
"""A shorter line was not ended by an editor's margin."""
_STRETCH = 200
"""So many characters with no letter or digit are not layout."""
_TRIES_AT_JSON = 50

_LINE = re.compile(".+")
_HEADING = re.compile(r"#{1,6}\s|(?:\d+[.)]\s+)?(\*\*|__)[^*_]*[^*_.!?。！？]\1$")
_LEAD_IN_ENDINGS = tuple(colon + mark for colon in ":：" for mark in ("", "*", "**", "_", "__"))
_TABLE_ROW = re.compile(r"(?m)^\|.*")
_TABLE_RULE = re.compile(r"\|[ :]*-[-|: ]*")
_FENCE = re.compile(r"(?:`{3,}|~{3,}) ?[\w+#.-]{0,20}|\$\$|\\[\[\]]")
_OPENS_JSON = re.compile(r'\{\s*(?:"|$)|\[\s*(?:["\[{]|-?\d+\s*,|$)')
_RECORD_END = re.compile(r'"(?:[^"\\]|\\.)*"|([\]}]\s*,)')
_CONTENT = regex.compile(r"[\p{L}\p{N}]|(?![\x00-\x7f])\p{S}")
_LETTER = regex.compile(r"[\p{L}\p{M}\p{N}\p{So}]")  # Emoji and circled letters are symbols.
_CLUTTER = regex.compile(rf"(?<![^\p{{L}}\p{{N}}])[^\p{{L}}\p{{N}}]{{{_STRETCH},}}")
_WIDE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]+")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|[-+<>=≤≥±]")
_ASCII_WORD = re.compile(r"[a-z0-9]+|[-+<>=]")
"""A faster `_WORD`, for casefolded ASCII."""
_ASCII = bytes(range(128))
_ALNUM_AS_ONE = bytes(bytes([code]).isalnum() for code in range(256))
_ASCII_LAYOUT = bytes(code for code in _ASCII if not chr(code).isalnum())
_JSON = json.JSONDecoder()
BULLET = re.compile(r"(?:[-*+>•]\s+|\d{1,3}[.)]\s+)+")
_AT_ONCE = 5000
"""The splitter takes quadratic time on some texts, so it is given so many characters at a time."""
_NOT_ASCII = re.compile(r"[^\x00-\x09\x0b-\x7f]")  # Or a line break.
_INLINE_MATHS = re.compile(
    r"\$[^\s$](?:[^$]{0,200}[^\s$])?\$(?!\d)|\\\(.{1,200}?\\\)|`[^`]{1,200}`"
)
_STOP = re.compile("[.?!]")
_OTHER_STOP = regex.compile(r"(?V1)[\p{Sentence_Terminal}--\p{ASCII}]+")
_CLOSERS = re.compile(r"[*_\"'”’」』)）\]]*")
_CLAUSE_END = re.compile(r"[;|—，；、،؛]|,(?!\d{3}\b)|[.:!?](?=\s)|\\n")


def split_units(
    response: str,
    by: Literal["line", "sentence", "clause", "phrase"] = "sentence",
    calls: Sequence[Span] = (),
) -> list[Unit]:
    """The response's units in order. By "clause" long ones are split, and by "phrase" most.

    `calls` are the spans of its tool calls, which are code.
    """
    units: list[Unit] = []
    for block in _blocks(response, {start for start, _ in calls}, whole_lines=by == "line"):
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
            units += _in_parts(unit, by) if by in _SPLITS else [unit]
    for unit in units:
        if unit.kind == "text" and _is_lead_in(unit.text):
            unit.kind = "heading"
    return units


def _blocks(response: str, calls: set[int], *, whole_lines: bool) -> Iterator[Unit]:
    """Lines, except that a wrapped paragraph and a JSON value are each one, however laid out."""
    ahead = deque(_lines(response))
    fenced, tries = False, 0 if whole_lines else _TRIES_AT_JSON
    while ahead:
        block = ahead.popleft()
        line = block.text
        if tries and _OPENS_JSON.match(line):
            try:
                block = _json_value(response, block, ahead)
            except (ValueError, RecursionError):
                tries -= 1  # Each failure may read to the end of the response.
        if block.kind == "code":
            pass
        elif block.start in calls:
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
    units, done = [], 0
    for end in (*ends, len(whole.text)):
        if rest := whole.text[done:end].lstrip():
            start, text = whole.start + end - len(rest), rest.rstrip()
            units.append(Unit(text, start, start + len(text), whole.kind))
        done = end
    return units


def _is_lead_in(text: str) -> bool:
    return text.endswith(_LEAD_IN_ENDINGS)


def _in_parts(unit: Unit, by: str) -> list[Unit]:
    """Split a long unit at the ends of its clauses, except where that would leave a scrap."""
    longest, shortest = _SPLITS["clause" if unit.kind == "code" else by]
    if len(unit.text) <= longest and unit.text.isascii():
        return [unit]
    clause_ends = list(_clause_ends(unit.text))
    if len(clause_ends) == 1 or (left := size(unit.text)) <= longest:
        return [unit]
    ends, start, held = [], 0, 0
    for end in clause_ends:
        if left - held < shortest:
            break
        held, start = held + size(unit.text[start:end]), end
        if min(held, left - held) >= shortest:
            ends.append(end)
            held, left = 0, left - held
    return [replace(part, is_part=True) for part in pieces(unit, ends)] if ends else [unit]


def sentence_ends(text: str) -> list[int]:
    """Where sentences end, in any script. A bullet or a closing `**` stays with its sentence."""
    ends = set() if text.isascii() else {stop.end() for stop in _OTHER_STOP.finditer(text)}
    first = len(text) - len(_without_bullet(text))
    if _STOP.search(text, first, len(text) - 1):
        # The splitter crashes on some characters outside ASCII, so it is shown stand-ins for all.
        plain = _NOT_ASCII.sub(lambda found: _stand_in(found[0]), text)
        plain = _INLINE_MATHS.sub(lambda found: "X" * len(found[0]), plain)  # "$3!$" ends nothing.
        for position in range(first, len(text), _AT_ONCE):
            for sentence in sentencex.segment("en", plain[position : position + _AT_ONCE])[:-1]:
                position += len(sentence)
                ends.add(position)
    return sorted({_past_closers(text, end) for end in ends if 0 < end < len(text)})


def _past_closers(text: str, end: int) -> int:
    closers = None if text[end - 1].isspace() else _CLOSERS.match(text, end)
    return closers.end() if closers else end


def _stand_in(character: str) -> str:
    if character.isspace():
        return " "
    if character.isalnum():
        return "0" if character.isdigit() else "x" if character.islower() else "X"
    return {"“": '"', "”": '"', "‘": "'", "’": "'"}.get(character, "~")


def _clause_ends(text: str) -> Iterator[int]:
    """Clauses end at punctuation. A long stretch without any is split, between words if it can."""
    start = 0
    for end in (*map(re.Match.end, _CLAUSE_END.finditer(text)), len(text)):
        while end - start > _LONG:
            start = text.rfind(" ", start + _LONG // 2, start + _LONG) + 1 or start + _LONG
            yield start
        yield (start := end)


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
    return len(text) + 2 * sum(map(len, _WIDE.findall(text)))


@lru_cache(maxsize=2048)  # A unit is measured when it is split, labelled and charged.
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
    if bytes(_STRETCH) not in response.encode(errors="replace").translate(_ALNUM_AS_ONE):
        return 0
    cells = (cell for row in _TABLE_ROW.findall(response) for cell in row.split("|"))
    if widest := max((len(cell.strip(" :-")) for cell in cells), default=0):
        # Spaces and dashes that align a column are layout, up to the width of the widest cell.
        aligning = re.compile(rf"(?<![ :-])[ :-]{{2,{widest + 2}}}(?![ :-])")
        response = _TABLE_ROW.sub(lambda row: aligning.sub(" ", row[0]), response)
    return sum(map(len, _CLUTTER.findall(response)))


def _without_bullet(text: str) -> str:
    return text[found.end() :] if (found := BULLET.match(text)) else text


def verbatim_repeats(units: list[Unit]) -> set[int]:
    """The units that have an earlier one's words, whatever the case, bullet and punctuation."""
    seen: set[tuple[str, ...]] = set()
    repeats = set()
    for index, unit in enumerate(units):
        if unit.kind in ("markup", "code"):
            continue
        text = _without_bullet(unit.text).casefold()
        words = tuple((_ASCII_WORD if text.isascii() else _WORD).findall(text))
        if words in seen:
            repeats.add(index)
        seen.add(words)
    return repeats


def says_nothing(response: str) -> bool:
    """Whether the response looks empty: blank, bare punctuation, or lead-ins such as "Answer:"."""
    lines = (line for found in _LINE.finditer(response) for line in found[0].splitlines())
    for line in map(str.strip, lines):
        if _CONTENT.search(line) and not (_is_lead_in(line) and len(split_units(line)) == 1):
            return False
    return True
