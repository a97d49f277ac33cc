"""Train with verl. Only `Sampler` imports it, and only when called."""

from rubricate.trainers.verl.function import compute_score
from rubricate.trainers.verl.manager import RewardManager
from rubricate.trainers.verl.sampler import Sampler

__all__ = ["RewardManager", "Sampler", "compute_score"]
