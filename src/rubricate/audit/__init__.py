"""Unit tests for a reward: edit ordinary responses, and see what each edit is paid."""

from rubricate.audit.result import Audit
from rubricate.audit.run import audit

__all__ = ["Audit", "audit"]
