"""For `trainer.v1.sampler.custom_sampler`: the only hook whose figures reach verl's loggers."""

from typing import Any

from rubricate.trainers.verl.coordinator import ACTOR_NAME


def Sampler(**settings: Any) -> Any:
    """verl's own replay buffer, which also reports the monitor and ends a stopped run at once."""
    import ray
    from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer, ReplayBufferAsync

    def coordinator_metrics() -> Any:
        return ray.get(ray.get_actor(ACTOR_NAME).take_metrics.remote())

    base: Any = ReplayBuffer if settings["trainer_mode"] == "sync" else ReplayBufferAsync

    class Monitored(base):  # type: ignore[misc]
        def sample(self, *arguments: Any, **named: Any) -> tuple[Any, dict[str, float]]:
            try:
                batch, metrics = super().sample(*arguments, **named)
            except RuntimeError:
                coordinator_metrics()  # If we stopped the run, this raises the reason.
                raise
            return batch, metrics | coordinator_metrics()

    return Monitored(**settings)
