"""Decide a claim by its regular expression, and find the units that hold it."""

from collections.abc import Sequence
from functools import lru_cache

from rubricate.judges.questions import Answer
from rubricate.text.patterns import find_spans
from rubricate.text.units import overlapping
from rubricate.types import Span

_YES, _NO = Answer(1.0), Answer(0.0)


def find_pattern(
    pattern: str, response: str, units: Sequence[Span], calls: Sequence[Span]
) -> Answer:
    # A pattern that silence satisfies asks for an absence, which no single unit supplies.
    locate = bool(units) and not _holds_of_silence(pattern)
    spans = find_spans(pattern, response, calls, first_only=not locate)
    if not spans or not locate:
        return _YES if spans else _NO
    # Lookaheads match without covering any text.
    holding = overlapping(units, spans) or tuple(
        index
        for index, (start, end) in enumerate(units)
        if find_spans(
            pattern,
            response[start:end],
            [(0, end - start) for at, _ in calls if at == start],
            first_only=True,
        )
    )
    return Answer(1.0, holding)


@lru_cache(maxsize=8192)
def _holds_of_silence(pattern: str) -> bool:
    return bool(find_spans(pattern, "", first_only=True))
