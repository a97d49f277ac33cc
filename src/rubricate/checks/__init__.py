"""Criteria that code decides. Data only names a check: the user says what each name runs."""

from rubricate.checks.registry import DEFAULT_TIMEOUT, Checks, GivenChecks

__all__ = ["DEFAULT_TIMEOUT", "Checks", "GivenChecks"]
