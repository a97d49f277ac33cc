"""Rubric rewards for language model training that do not pay for padding."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rubricate import formulas
    from rubricate.data import (
        Criterion,
        Dimension,
        Evidence,
        Group,
        Rollout,
        Rubric,
        Score,
        read_groups,
    )
    from rubricate.errors import InputError, JudgeUnavailable, RubricateError
    from rubricate.scorer import Scorer

__version__ = "0.1.0"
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
    "Score",
    "Scorer",
    "formulas",
    "read_groups",
]

# Names load on first use, so that importing the package costs a trainer's workers nothing.
_HOMES = {
    "data": (
        "Criterion",
        "Dimension",
        "Evidence",
        "Group",
        "Rollout",
        "Rubric",
        "Score",
        "read_groups",
    ),
    "errors": ("InputError", "JudgeUnavailable", "RubricateError"),
    "scorer": ("Scorer",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"rubricate.{module}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"rubricate.{name}"):
        return import_module(f"rubricate.{name}")
    raise AttributeError(f"module 'rubricate' has no attribute {name!r}")
