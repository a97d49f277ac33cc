"""Find a response's final answer, without looking at the key."""

from itertools import pairwise

import regex

_BOX = regex.compile(r"\\(?:boxed|fbox)\s*(?P<braces>\{(?:[^{}]++|(?&braces))*+\})")
# A dollar sign before a price opens no LaTeX, so the closing one may not be followed by a digit.
_DOLLARS = r"\$\$(?P<maths>[^$]+)\$\$|(?<!\\)\$(?P<maths>(?:\\\$|[^$\n])+)\$(?!\d)"
_BRACKETS = r"\\[\[(](?P<maths>(?:(?!\\[\[(]).)*?)\\[\])]"
_NUMBER = r"\d+(?:[:.]\d+|[ ,]\d{3}(?!\d)| \d+/\d+)*(?:[eE][-+]?\d+)?|(?<![\w.])\.\d+"
_SYMBOL = r"\\[a-zA-Z]+|sqrt|pi\b|(?<![a-zA-Z'’])[a-zA-Z](?![a-zA-Z'’])|[(){}\[\]√π∞%°⁻\p{No}]"
_TERM = rf"(?:{_NUMBER}|{_SYMBOL})++"
_PLAIN = rf"(?P<maths>(?:[-±]\$?)?{_TERM}(?:(?: ?[-+*/^=×÷·<>≤≥] ?| x (?=\d))-?\$?{_TERM})*+)"
_PIECE = regex.compile(rf"{_DOLLARS}|{_BRACKETS}|{_PLAIN}", regex.DOTALL)
"""A piece of maths, in LaTeX or in plain text."""

_ANSWER_IS = r"(?im)\b(?:answer|correct option)\b[^.,\n]{0,60}?(?:\bis\b:?|:)|答案[是为：]"
_STATED = regex.compile(rf"{_ANSWER_IS}|^####(?= *-?[\d,.]*\d$)")
_SENTENCE_END = regex.compile(r"[.!?](?:\s|$)|[。！]|\n")
_BEFORE_A_RESULT = regex.compile(r"(?:\*\*|\b(?:is|are|equals)\s)[\s$]*$")
_OR = r"[^\w.]*(?:[a-z]+ )?(?:or|或)(?! about| approx| rough)(?: [a-z]+){0,2}[^\w.]*"
_LISTED = regex.compile(rf"{_OR}|[\s*]*(?:,|,? ?and|to)[\s*$]*")


def final_answer(response: str) -> tuple[str, str]:
    """The answer, and the word after it, which may be its unit. Several answers make one list."""
    response = response.replace("−", "-")
    if boxes := list(_BOX.finditer(response)):
        return ", ".join(_boxed(response, boxes)), ""
    *before, text = _STATED.split(response)
    text, is_stated = text.lstrip("*: \n"), bool(before)
    pieces = [piece for piece in _PIECE.finditer(text) if _is_maths(piece, is_stated)]
    if not pieces or (is_stated and _SENTENCE_END.search(text, 0, pieces[0].start())):
        return _SENTENCE_END.split(text)[0].replace("*", ""), ""
    gaps = [text[a.end() : b.start()] for a, b in pairwise(pieces)]
    first = last = 0 if is_stated else _conclusion(text, pieces, gaps)
    while first and _LISTED.fullmatch(gaps[first - 1]):
        first -= 1
    while last < len(gaps) and _LISTED.fullmatch(gaps[last]):
        last += 1
    if text[: pieces[first].start()].rstrip("* ").endswith(("not", "n't", "n’t")):
        return "", ""
    next_word = regex.split(r"\W", text[pieces[last].end() :].lstrip("* "), maxsplit=1)[0]
    return ", ".join(piece["maths"] for piece in pieces[first : last + 1]), next_word


def _boxed(response: str, boxes: list[regex.Match[str]]) -> list[str]:
    """The boxes of the last sentence that has any, and an alternative that follows them."""
    found = [boxes[0]["braces"][1:-1]]
    for earlier, later in pairwise(boxes):
        gap = regex.sub(r"\\[a-z]+|\b(?:and|or)\b", "", response[earlier.end() : later.start()])
        # A line break ends no sentence if there are no words, as in a list of boxes.
        if _SENTENCE_END.search(gap if regex.search(r"\p{L}{2}", gap) else gap.replace("\n", "")):
            found.clear()
        found.append(later["braces"][1:-1])
    rest = response[boxes[-1].end() :].lstrip("$")
    other = next(filter(_is_maths, _PIECE.finditer(rest)), None)
    if other and regex.fullmatch(_OR, rest[: other.start()]):
        found.append(other["maths"])
    return found


def _is_maths(piece: regex.Match[str], is_stated: bool = False) -> bool:
    """Outside LaTeX, a letter by itself is a word, unless it is stated as a choice."""
    is_choice = is_stated and regex.fullmatch(r"\(?[A-H]\)?", piece[0])
    return bool(is_choice or regex.search(r"[\p{N}π∞\\$+^=]", piece[0]))


def _conclusion(text: str, pieces: list[regex.Match[str]], gaps: list[str]) -> int:
    """Which piece of the last sentence with maths is its result: "There are 42 in 3 boxes"."""
    for index, before in reversed(list(enumerate([text[: pieces[0].start()], *gaps]))):
        if "=" in pieces[index][0] or _BEFORE_A_RESULT.search(before[-20:]):
            return index
        if _SENTENCE_END.search(before):
            break
    return len(pieces) - 1
