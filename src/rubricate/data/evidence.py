"""All that a judge said of one rollout, from which its score can be worked out again."""

from dataclasses import dataclass
from functools import lru_cache
from zlib import crc32

from rubricate.units import Span

FAILURE = "(failure)"
"""The key of an unscored row's only finding, whose label is the blame and reason the error."""
_KEY_LENGTH = 48


@dataclass(frozen=True)
class Finding:
    """An answer that points into the text, so that it outlasts a change in how units are cut."""

    value: float
    spans: tuple[Span, ...] = ()
    label: str | None = None
    reason: str | None = None


Evidence = dict[str, Finding | None]
"""By `evidence_key`. None where the judge was asked and had no basis for an answer."""


@lru_cache(maxsize=4096)
def evidence_key(question: str) -> str:
    """The question itself, or the start of a long one with a checksum of the rest."""
    if len(question) <= _KEY_LENGTH:
        return question
    return f"{question[: _KEY_LENGTH - 9]}…{crc32(question.encode(errors='replace')):08x}"
