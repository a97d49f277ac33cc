"""Measure judges against labels and rewards against ratings, and distill a small judge."""

from rubricate.agreement.compare import Agreement, compare
from rubricate.agreement.distill import Distilled, distill
from rubricate.agreement.labels import Labelled, is_cache, read_cached, read_labelled
from rubricate.agreement.opinion import Opinion, as_asked, ask, majority, recorded
from rubricate.agreement.preferences import Preferences, read_rated

__all__ = [
    "Agreement",
    "Distilled",
    "Labelled",
    "Opinion",
    "Preferences",
    "as_asked",
    "ask",
    "compare",
    "distill",
    "is_cache",
    "majority",
    "read_cached",
    "read_labelled",
    "read_rated",
    "recorded",
]
