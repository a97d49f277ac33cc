"""Our own reward: what the rubric pays, less for errors, for poor form and for padding."""

from rubricate.rewards.guarded.formula import FACTORS
from rubricate.rewards.guarded.labels import waste_in
from rubricate.rewards.guarded.reward import Guarded

__all__ = ["FACTORS", "Guarded", "waste_in"]
