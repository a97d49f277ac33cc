"""Evaluate models so that reward hacking shows. Start reading at `run.py`."""

from rubricate.evaluate.plan import Plan
from rubricate.evaluate.responses import sample_policy
from rubricate.evaluate.result import Evaluation
from rubricate.evaluate.run import evaluate

__all__ = ["Evaluation", "Plan", "evaluate", "sample_policy"]
