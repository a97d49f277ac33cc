"""Users' regular expressions, compiled once and run under a time limit."""

from bisect import bisect_right
from functools import lru_cache
from itertools import accumulate
from math import prod
from time import thread_time
from unicodedata import normalize

import regex

from rubricate.data import limits
from rubricate.data.look_alikes import as_latin
from rubricate.errors import JudgeFailure
from rubricate.units import CALL_MARK

_MINIMUM_REPEAT = regex.compile(r"(\)?)\{(\d+)[,}]")

_BRACE = regex.compile(r"(\\[pPN]\{[^}]*\}|\\.|\{\d*,?\d*\})|\{")
_ODD_SPACE = regex.compile(r"[\xa0\u2000-\u200a\u202f\u205f]")

# What a reader does not see, and styled Latin letters: full-width, mathematical, ligatures.
_DISGUISED = regex.compile(
    r"([\p{Default_Ignorable_Code_Point}\x00-\x08\x0e-\x1f\x7f])"
    r"|[\ufb00-\ufb06\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d6a3]"
)
_ESCAPED = regex.compile(r"\\(?:x(\p{AHex}{2})|u(\p{AHex}{4})|U(000\p{AHex}{5})|N\{|[pP]\{?C)")
_CALL = regex.compile(rf"(?m)^{regex.escape(CALL_MARK)}.*")
_ESCAPE = regex.compile(r"\\(.)")


def _as_re_reads_it(pattern: str) -> str:
    """`regex`, used for its time limit, takes the braces of boxed{e} for fuzzy matching."""
    return _BRACE.sub(lambda found: found[1] or r"\{", pattern)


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


def _as_it_looks(text: str, pattern: str) -> list[str] | None:
    """Each character as a reader sees it, unless the pattern has it too. None if none differs."""
    if not _has_disguises(text) or _is_about_disguises(pattern):
        return None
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
    try:
        return regex.compile(_as_re_reads_it(_plain_spaces(normalize("NFC", pattern))))
    except (regex.error, RecursionError) as error:
        raise ValueError(f"{pattern[:80]!r} is not a valid regular expression: {error}") from None


def find_spans(pattern: str, text: str, *, first_only: bool = False) -> list[tuple[int, int]]:
    """Where the pattern matches. Running out of time is the text's doing, so it takes the blame."""
    text = _plain_spaces(text)
    if CALL_MARK in text:  # In JSON, the n of a line break would join the word after it.
        text = _CALL.sub(
            lambda call: _ESCAPE.sub(lambda e: " \n" if e[1] in "nrt" else e[0], call[0]), text
        )
    if (seen := _as_it_looks(text, pattern)) is None:
        return _search(pattern, text, first_only)
    ends = list(accumulate(map(len, seen)))
    return [
        (first, bisect_right(ends, end - 1) + 1 if end > start else first)
        for start, end in _search(pattern, "".join(seen), first_only)
        for first in [bisect_right(ends, start)]
    ]


def _search(pattern: str, text: str, first_only: bool) -> list[tuple[int, int]]:
    compiled = compile_pattern(pattern)
    if not (text.isascii() or _is_about_disguises(pattern)):
        text = as_latin(text, pattern)
    # The timeout counts all threads' CPU time, so it proves a pattern slow only if this one ran.
    deadline = thread_time() + limits.PATTERN_SECONDS / 2
    while True:
        try:
            if first_only:
                found = compiled.search(text, timeout=limits.PATTERN_SECONDS)
                return [found.span()] if found else []
            return [m.span() for m in compiled.finditer(text, timeout=limits.PATTERN_SECONDS)]
        except TimeoutError:
            if thread_time() > deadline:
                raise JudgeFailure(
                    f"the pattern {pattern[:80]!r} ran past its limit of "
                    f"{limits.PATTERN_SECONDS:g} s on this response: remove its nested repeats",
                    blame="response",
                ) from None
