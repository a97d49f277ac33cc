"""Measure judges against labels and rewards against ratings, and distill a small judge."""

from rubricate.agreement.compare import compare
from rubricate.agreement.distill import distill, read_cached
from rubricate.agreement.opinion import read_labelled
from rubricate.agreement.preferences import Preferences

__all__ = ["Preferences", "compare", "distill", "read_cached", "read_labelled"]
