"""Cut a text into overlapping windows that each fit a model, leaving nothing out."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from rubricate.text.units import split_units
from rubricate.types import Span


def windows(text: str, token_starts: Sequence[int], size: int, overlap: int) -> list[Span]:
    """Character spans of at most `size` tokens, which start and end with a sentence if they can."""
    total = len(token_starts)
    if total <= size:
        return [(0, len(text))]
    # A tokenizer may count the space before a word as part of its first token.
    cuts = sorted({bisect_left(token_starts, unit.end) for unit in split_units(text)})
    offsets = [0, *token_starts[1:], len(text)]
    spans, start = [], 0
    while total - start > size:
        end = _last_cut(cuts, start + size // 2, start + size)
        spans.append((offsets[start], offsets[end]))
        start = _last_cut(cuts, end - 2 * overlap, end - overlap)
    return [*spans, (offsets[start], len(text))]


def _last_cut(cuts: Sequence[int], low: int, high: int) -> int:
    index = bisect_right(cuts, high)
    return cuts[index - 1] if index and cuts[index - 1] > low else high
