"""Train with verl. It is imported only when a part that needs it is called."""

from rubricate.trainers.verl.function import compute_score
from rubricate.trainers.verl.manager import RewardManager
from rubricate.trainers.verl.sampler import Sampler

__all__ = ["RewardManager", "Sampler", "compute_score"]
