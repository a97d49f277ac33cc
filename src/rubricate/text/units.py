"""Split a response into units: sentences, headings, table rows, lines of code or passages.

Every character that is not whitespace lies in exactly one unit, so there is nowhere to hide text.
"""

import json
import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import regex
import sentencex

from rubricate.types import CALL_MARK, Span

Kind = Literal["text", "code", "heading", "markup"]

LONG_RESPONSE = 8_000
"""From this many characters on, a passage holds two sentences or more."""


@dataclass(slots=True)
class Unit:
    text: str
    start: int
    end: int
    kind: Kind
    """A `heading` may be a bold line, a lead-in or a table's header. `markup` has no words. JSON,
    displayed maths and tool calls are `code`."""


_LONG, _SHORTEST_PIECE = 140, 50
"""A unit with more letters and digits is split into clauses, none of them shorter than this."""
_WRAPPED = 50
"""A shorter line was not ended by an editor's margin."""
_STRETCH = 200
"""So many characters with no letter or digit are not layout."""
_TRIES_AT_JSON = 50
_PASSAGES, _LONGEST_STEP = 40, 800

# A heading or a lead-in belongs with what follows it, so not every line break will do.
_BETWEEN_BLOCKS = re.compile(r"\n(?:(?<=[.!?。！？]\n)|(?=#))")
_LINE = re.compile(".+")
_HEADING = re.compile(r"#{1,6}\s|(?:\d+[.)]\s+)?(\*\*|__)[^*_]*[^*_.!?。！？]\1$")
_LEAD_IN_ENDINGS = tuple(colon + mark for colon in ":：" for mark in ("", "*", "**", "_", "__"))
_TABLE_RULE = re.compile(r"\|[ :]*-[-|: ]*")
_FENCE = re.compile(r"(?:`{3,}|~{3,}) ?[\w+#.-]{0,20}|\$\$|\\[\[\]]")
_OPENS_JSON = re.compile(r'\{\s*(?:"|$)|\[\s*(?:["\[{]|-?\d+\s*,|$)')
_RECORD_END = re.compile(r'"(?:[^"\\]|\\.)*"|([\]}]\s*,)')
_CONTENT = regex.compile(r"[\p{L}\p{N}]|(?![\x00-\x7f])\p{S}")
_LETTER = regex.compile(r"[\p{L}\p{M}\p{N}]")
_CLUTTER = regex.compile(rf"(?<![^\p{{L}}\p{{N}}])[^\p{{L}}\p{{N}}]{{{_STRETCH},}}")
_WIDE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}]+")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|[-+<>=≤≥±]")
_ASCII = bytes(range(128))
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
    by: Literal["line", "sentence", "clause"] = "sentence",
    calls: Sequence[Span] = (),
) -> list[Unit]:
    """The response's units in order. By "clause", long units are split further.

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
            if by == "clause" and (whole := size(unit.text)) > _LONG:
                units += pieces(unit, _spaced(unit.text, whole))
            else:
                units.append(unit)
    for unit in units:
        if unit.kind == "text" and _is_lead_in(unit.text):
            unit.kind = "heading"
    return units


def split_passages(response: str, calls: Sequence[Span] = ()) -> list[Unit]:
    """About 40 units of even length, or more if the response has over 32,000 characters.

    A number before each sentence adds up to a third to a judge's work on a long response.
    """
    step = min(len(response) // _PASSAGES, _LONGEST_STEP)
    ends, end = [], 0
    while len(response) - end > step * 3 // 2:
        end = _passage_end(response, end + step * 3 // 4, end + step * 3 // 2, calls)
        ends.append(end)
    return pieces(Unit(response, 0, len(response), "text"), ends)


def _passage_end(response: str, earliest: int, latest: int, calls: Sequence[Span]) -> int:
    text = response[earliest:latest]
    breaks = [start - earliest for start, _ in calls if earliest < start <= latest - len(CALL_MARK)]
    if found := _BETWEEN_BLOCKS.search(text):
        breaks.append(found.end())
    if breaks := breaks or sentence_ends(text):
        return earliest + min(breaks)
    return earliest + (text.find("\n") + 1 or text.find(" ") + 1 or len(text))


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


def _spaced(text: str, left: int) -> list[int]:
    """The ends of clauses, less those that would leave a scrap. `left` is the text's size."""
    ends, start, held = [], 0, 0
    for end in _clause_ends(text):
        if left - held < _SHORTEST_PIECE:
            break
        held, start = held + size(text[start:end]), end
        if min(held, left - held) >= _SHORTEST_PIECE:
            ends.append(end)
            held, left = 0, left - held
    return ends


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
