"""Rubric rewards for language model training that do not pay for padding."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rubricate import formulas
    from rubricate.errors import InputError, JudgeUnavailable, RubricateError
    from rubricate.io import read_groups
    from rubricate.rubric import Criterion, Dimension, Rubric
    from rubricate.scorer import Scorer
    from rubricate.types import Evidence, Group, Rollout, Sample, Score, Task

__version__ = "0.3.0"

__all__ = [
    "Criterion",
    "Dimension",
    "Evidence",
    "Group",
    "InputError",
    "JudgeUnavailable",
    "Rollout",
    "Rubric",
    "RubricateError",
    "Sample",
    "Score",
    "Scorer",
    "Task",
    "formulas",
    "read_groups",
]


def __getattr__(name: str) -> Any:
    """Names load on first use, so that importing the package costs a trainer's workers nothing."""
    if name.isidentifier() and not name.startswith("_") and find_spec(f"rubricate.{name}"):
        return import_module(f"rubricate.{name}")
    if name in __all__:
        for module in ("errors", "rubric", "types", "io", "scorer"):
            if found := getattr(import_module(f"rubricate.{module}"), name, None):
                return found
    raise AttributeError(f"module 'rubricate' has no attribute {name!r}")
