"""Match users' regular expressions against text as a reader sees it, under a time limit."""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import accumulate, islice
from math import inf, prod
from time import thread_time
from unicodedata import normalize

import regex

from rubricate import limits
from rubricate.errors import JudgeFailure

_MINIMUM_REPEAT = regex.compile(r"(\)?)\{(\d+)[,}]")

_BRACE = regex.compile(r"(\\[pPN]\{[^}]*\}|\\.|\{\d*,?\d*\})|\{")
_ODD_SPACE = regex.compile(r"[\xa0\u2000-\u200a\u202f\u205f]")

# What a reader does not see, and styled Latin letters: full-width, mathematical, ligatures.
_DISGUISED = regex.compile(
    r"([\p{Default_Ignorable_Code_Point}\x00-\x08\x0e-\x1f\x7f])"
    r"|[\ufb00-\ufb06\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d6a3]"
)
_ESCAPED = regex.compile(r"\\(?:x(\p{AHex}{2})|u(\p{AHex}{4})|U(000\p{AHex}{5})|N\{|[pP]\{?C)")
_CALL_MARK = regex.compile(r"(?i)\[call\]")
# A pattern asks for a tool call if it spells the mark, other than as a subscript: `seen\[call\]`.
_ASKS_FOR_CALL = regex.compile(r"(?i)(?<!(?<!\\)\w\\\[)call\\?\]")
_ESCAPE = regex.compile(r"\\(.)")

_FOREIGN = r"[\p{Cyrillic}\p{Greek}]"
_WORD = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]+")
_MIXED = regex.compile(rf"\p{{Latin}}{_FOREIGN}|{_FOREIGN}\p{{Latin}}")
_IS_FOREIGN = regex.compile(_FOREIGN)
# A range of such letters, their codes, or a script's name, as in a pattern that forbids them.
_ABOUT_SCRIPTS = regex.compile(
    rf"{_FOREIGN}-{_FOREIGN}|\\(?:u|U0000)0[345]|(?i:\\p\{{[^}}]*(?:cyr|gre|lat|ascii))"
)


def _plain_spaces(text: str) -> str:
    """A space that only looks different must not slip past a pattern. Spans stay as they are."""
    return text if text.isascii() else _ODD_SPACE.sub(" ", text)


@lru_cache(maxsize=8192)
def _is_about_disguises(pattern: str) -> bool:
    """Whether it names such characters by their codes, as one that forbids them does."""
    codes = ("".join(found) for found in _ESCAPED.findall(pattern))
    return any(not code or _DISGUISED.match(chr(int(code, 16))) for code in codes)


@lru_cache(maxsize=8)  # Each of a rubric's patterns asks this of the same response.
def _has_disguises(text: str) -> bool:
    return bool(_DISGUISED.search(text))


def _as_it_looks(text: str, pattern: str) -> list[str]:
    """Each character as a reader sees it, unless the pattern has it too."""
    characters = list(text)
    for found in _DISGUISED.finditer(text):
        if found[0] not in pattern:
            characters[found.start()] = "" if found[1] else normalize("NFKC", found[0])
    return characters


@lru_cache(maxsize=8192)
def compile_pattern(pattern: str) -> regex.Pattern[str]:
    if len(pattern) > limits.PATTERN_CHARACTERS:
        raise ValueError(f"the pattern is over {limits.PATTERN_CHARACTERS:,} characters")
    # The compiler unrolls counted repeats, so `(a{9999}){9999}` would take gigabytes.
    repeats = [(bool(group), max(1, int(n))) for group, n in _MINIMUM_REPEAT.findall(pattern)]
    longest = max((n for group, n in repeats if not group), default=1)
    if longest * prod(n for group, n in repeats if group) > limits.PATTERN_REPEATS:
        raise ValueError(f"the pattern's counted repeats come to over {limits.PATTERN_REPEATS:,}")
    # `regex`, used for its time limit, would take the braces of boxed{e} for fuzzy matching.
    plain = _BRACE.sub(lambda found: found[1] or r"\{", _plain_spaces(normalize("NFC", pattern)))
    try:
        return regex.compile(plain)
    except (regex.error, RecursionError) as error:
        raise ValueError(f"{pattern[:80]!r} is not a valid regular expression: {error}") from None


def needs_call(pattern: str | None) -> bool:
    """Whether the pattern asks for a tool call. One that silence satisfies asks for none."""
    return bool(pattern and _ASKS_FOR_CALL.search(pattern) and not find_spans(pattern, ""))


def find_spans(
    pattern: str, text: str, calls: Sequence[tuple[int, int]] = (), *, first_only: bool = False
) -> list[tuple[int, int]]:
    """Where the pattern matches. `calls` are the spans of the real tool calls in the text.

    Running out of time is the text's doing, so the response takes the blame.
    """
    view = _plain_spaces(_with_real_breaks(text, calls))
    ends = None
    if _has_disguises(view) and not _is_about_disguises(pattern):
        characters = _as_it_looks(view, pattern)
        view, ends = "".join(characters), list(accumulate(map(len, characters)))

    def in_text(offset: int) -> int:
        return offset if ends is None else bisect_right(ends, offset)

    if not (view.isascii() or _is_about_disguises(pattern)):
        view = _as_latin(view, pattern)
    if _ASKS_FOR_CALL.search(pattern):
        real = {start for start, _ in calls}
        view = _CALL_MARK.sub(lambda m: m[0] if in_text(m.start()) in real else "(text)", view)
    return [
        (in_text(start), in_text(end - 1) + 1 if end > start else in_text(start))
        for start, end in _search(pattern, view, first_only)
    ]


def _with_real_breaks(text: str, calls: Sequence[tuple[int, int]]) -> str:
    """In a call's JSON, the n of an escaped line break would join the word after it."""
    parts: list[str] = []
    done = 0
    for start, end in calls:
        call = _ESCAPE.sub(lambda found: " \n" if found[1] in "nrt" else found[0], text[start:end])
        parts += text[done:start], call
        done = end
    return "".join(parts) + text[done:]


def _search(pattern: str, text: str, first_only: bool) -> list[tuple[int, int]]:
    # The timeout counts all threads' CPU time, so it proves a pattern slow only if this one ran.
    # The first timeout proves nothing, since one garbage collection can take as long.
    deadline = inf
    while True:
        try:
            matches = compile_pattern(pattern).finditer(text, timeout=limits.PATTERN_SECONDS)
            return [found.span() for found in islice(matches, 1 if first_only else None)]
        except TimeoutError:
            if thread_time() > deadline:
                raise JudgeFailure(
                    f"the pattern {pattern[:80]!r} ran past its limit of "
                    f"{limits.PATTERN_SECONDS:g} s on this response: remove its nested repeats",
                    blame="response",
                ) from None
            deadline = min(deadline, thread_time() + limits.PATTERN_SECONDS / 2)


def _as_latin(text: str, pattern: str) -> str:
    """Read look-alikes inside a Latin word as Latin letters, unless the pattern names them."""
    latin = _with_latin_words(text)
    if latin == text or _ABOUT_SCRIPTS.search(pattern):
        return text
    named = set(pattern + pattern.swapcase())
    return "".join(own if own in named else twin for own, twin in zip(text, latin, strict=True))


@lru_cache(maxsize=8)  # Each of a rubric's patterns asks this of the same response.
def _with_latin_words(text: str) -> str:
    def read(word: regex.Match[str]) -> str:
        if not _MIXED.search(word[0]):
            return word[0]
        latin = "".join(map(_latin_twin, word[0]))
        # A letter with no twin shows that the word is foreign, and its Latin letter a slip.
        return word[0] if _IS_FOREIGN.search(latin) else latin

    return _WORD.sub(read, text) if _MIXED.search(text) else text


@cache
def _latin_twin(letter: str) -> str:
    """By Unicode's table of confusables, which is loaded only once a word mixes scripts."""
    from confusable_homoglyphs.confusables import is_confusable

    for found in is_confusable(letter, preferred_aliases=["latin"]) or ():
        for twin in (glyph["c"] for glyph in found["homoglyphs"]):
            if len(twin) == 1 and twin.isascii():
                # The table has "l" stand for every upright stroke.
                return "I" if twin == "l" and letter.isupper() else str(twin)
    return letter
