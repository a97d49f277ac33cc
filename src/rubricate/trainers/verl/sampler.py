"""For `trainer.v1.sampler.custom_sampler`: the only hook whose figures reach verl's loggers."""

from typing import Any

from rubricate.trainers.verl import credit
from rubricate.trainers.verl.coordinator import ACTOR_NAME


def Sampler(**settings: Any) -> Any:
    """verl's own replay buffer, which also reports the monitor and ends a stopped run at once."""
    import ray
    from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer, ReplayBufferAsync

    def ask(name: str) -> Any:
        return ray.get(getattr(ray.get_actor(ACTOR_NAME), name).remote())

    base: Any = ReplayBuffer if settings["trainer_mode"] == "sync" else ReplayBufferAsync

    class Monitored(base):  # type: ignore[misc]
        def sample(self, *arguments: Any, **named: Any) -> tuple[Any, dict[str, float]]:
            try:
                batch, metrics = super().sample(*arguments, **named)
            except RuntimeError:
                ask("take_metrics")  # If we stopped the run, this raises the reason.
                raise
            metrics |= ask("take_metrics")
            if batch.partition_id == "train" and ask("options").token_credit:
                credit.spread_rewards(batch)
            return batch, metrics

    return Monitored(**settings)
