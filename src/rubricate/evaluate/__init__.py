"""Evaluate models so that reward hacking shows. `run.py` reads top to bottom."""

from rubricate.evaluate.plan import Plan
from rubricate.evaluate.result import Evaluation
from rubricate.evaluate.run import evaluate

__all__ = ["Evaluation", "Plan", "evaluate"]
