"""Measure judges against reference labels and each other, and distill a small one."""

from rubricate.agreement.compare import Agreement, compare
from rubricate.agreement.distill import Distilled, distill
from rubricate.agreement.labels import Labelled, is_cache, read_cached, read_labelled
from rubricate.agreement.opinion import Opinion, as_asked, ask, majority, recorded

__all__ = [
    "Agreement",
    "Distilled",
    "Labelled",
    "Opinion",
    "as_asked",
    "ask",
    "compare",
    "distill",
    "is_cache",
    "majority",
    "read_cached",
    "read_labelled",
    "recorded",
]
