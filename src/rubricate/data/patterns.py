"""Users' regular expressions, compiled once and run under a time limit."""

from functools import lru_cache
from math import prod
from unicodedata import normalize

import regex

from rubricate.data import limits
from rubricate.errors import JudgeFailure

_MINIMUM_REPEAT = regex.compile(r"(\)?)\{(\d+)[,}]")

_BRACE = regex.compile(r"(\\[pPN]\{[^}]*\}|\\.|\{\d*,?\d*\})|\{")
_ODD_SPACE = regex.compile(r"[\xa0\u2000-\u200a\u202f\u205f]")


def _as_re_reads_it(pattern: str) -> str:
    """`regex`, used for its time limit, takes the braces of boxed{e} for fuzzy matching."""
    return _BRACE.sub(lambda found: found[1] or r"\{", pattern)


def _plain_spaces(text: str) -> str:
    """A space that only looks different must not slip past a pattern. Spans stay as they are."""
    return text if text.isascii() else _ODD_SPACE.sub(" ", text)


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
    compiled, text = compile_pattern(pattern), _plain_spaces(text)
    try:
        if first_only:
            found = compiled.search(text, timeout=limits.PATTERN_SECONDS)
            return [found.span()] if found else []
        return [m.span() for m in compiled.finditer(text, timeout=limits.PATTERN_SECONDS)]
    except TimeoutError:
        raise JudgeFailure(
            f"the pattern {pattern[:80]!r} ran past its limit of {limits.PATTERN_SECONDS:g} s on "
            "this response: remove its nested repeats",
            blame="response",
        ) from None
