"""Train with TRL. Only `train` and `GRPOTrainer` need TRL itself."""

from typing import Any

from rubricate.errors import needs_extra
from rubricate.trainers.trl.reward import RewardFunction

reward_function = RewardFunction


def __getattr__(name: str) -> Any:
    if name != "GRPOTrainer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("train", name):
        from rubricate.trainers.trl.trainer import GRPOTrainer
    return GRPOTrainer
