"""Train with TRL. Only `train` needs TRL itself."""

from rubricate.trainers.trl.reward import reward_function

__all__ = ["reward_function"]
