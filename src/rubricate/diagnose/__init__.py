"""Which criteria went wrong, from the verdicts that scores already hold. No judge is asked."""

from rubricate.diagnose.pruning import Pruner
from rubricate.diagnose.result import Diagnosis
from rubricate.diagnose.run import diagnose

__all__ = ["Diagnosis", "Pruner", "diagnose"]
