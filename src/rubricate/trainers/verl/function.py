"""For `reward.custom_reward_function`, under any of verl's own managers."""

from typing import Any

from rubricate.data import to_group
from rubricate.errors import InputError
from rubricate.io import pick
from rubricate.trainers.export import with_label
from rubricate.trainers.reading import from_decoded
from rubricate.trainers.verl.coordinator import Place
from rubricate.trainers.verl.worker import PlacedRow, RewardWorker, plain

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
    """Score one rollout of a file from `rubricate export`. `settings` are the `reward_kwargs`.

    verl tells it neither the group, the step nor whether the rollout was cut: see `RewardManager`.
    """
    worker = _worker(plain(settings))

    async def read() -> PlacedRow:
        if (pick(extra_info or {}, ("num_turns",)) or 0) > 2:
            raise InputError(
                "verl gives compute_score an agent's turns and its tools' results as one text, in "
                "which they cannot be told apart: use RewardManager"
            )
        group = to_group(with_label({"extra_info": extra_info}, ground_truth))
        rollout = from_decoded(solution_str, worker.grader.reasoning)
        return PlacedRow(group.with_rollout(rollout), Place(group.key))

    return await worker.reward(read)


def _worker(settings: dict[str, Any]) -> RewardWorker:
    key = repr(sorted(settings.items()))
    if key not in _workers:
        worker = RewardWorker(settings)
        worker.options.refuse_steps("which compute_score is not passed: use RewardManager")
        worker.grader.refuse_groups("compute_score", "RewardManager")
        if worker.options.token_credit:
            raise InputError("`token_credit` needs the tokens: use RewardManager")
        _workers[key] = worker
    return _workers[key]
