"""For `reward.custom_reward_function`, under any of verl's own managers."""

from typing import Any

from rubricate.data import parse_rollout, to_group
from rubricate.data.policy import answer_in
from rubricate.errors import InputError
from rubricate.trainers.export import with_label
from rubricate.trainers.verl.coordinator import Place
from rubricate.trainers.verl.worker import RewardWorker, Sample, plain

_workers: dict[str, RewardWorker] = {}


async def compute_score(
    data_source: str = "",
    solution_str: str = "",
    ground_truth: Any = None,
    extra_info: Any = None,
    reward_router_address: str | None = None,
    reward_model_tokenizer: Any = None,
    **settings: Any,
) -> dict[str, float]:
    """Score one sample of a file from `rubricate export`. `settings` are the `reward_kwargs`.

    verl tells it neither the group, the step nor whether the sample was cut: see `RewardManager`.
    """
    worker = _worker(plain(settings))

    def read() -> Sample:
        group = to_group(with_label({"extra_info": extra_info}, ground_truth))
        answer = answer_in(parse_rollout(solution_str).response, worker.grader.reasoning)
        return Sample(group.with_rollout(answer), Place(group.key))

    return await worker.reward(read)


def _worker(settings: dict[str, Any]) -> RewardWorker:
    key = repr(sorted(settings.items()))
    if key not in _workers:
        worker = RewardWorker(settings)
        if names := worker.options.needing_the_step():
            raise InputError(f"`{names[0]}` needs the step: use RewardManager, not compute_score")
        _workers[key] = worker
    return _workers[key]
