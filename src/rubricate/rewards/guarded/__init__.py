"""Our own reward: whole stages, discounted by the text that the answer did not need."""

from rubricate.rewards.guarded.reward import Guarded

__all__ = ["Guarded"]
