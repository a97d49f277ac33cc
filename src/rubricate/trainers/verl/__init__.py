"""Rewards for verl, which is imported only when a part that needs it is called.

A worker turns verl's fields into a sample, and the job's one coordinator grades it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zlib import crc32

from rubricate.errors import InputError
from rubricate.io import Row, pick, to_task
from rubricate.io.rows import PROMPT
from rubricate.routes import SOURCE
from rubricate.scorer import Scorer
from rubricate.text.chat_template import ChatTemplate
from rubricate.trainers.export import with_label
from rubricate.trainers.grader import Grader, Step
from rubricate.trainers.options import Options
from rubricate.trainers.reading import TokenReader, from_decoded
from rubricate.trainers.singles import Place
from rubricate.trainers.verl import credit
from rubricate.trainers.verl.coordinator import Link, Sampler
from rubricate.trainers.verl.outputs import OutputReader
from rubricate.types import Sample, Task

__all__ = ["RewardManager", "Sampler", "compute_score"]

QUIET_SECONDS = 20

_links: dict[str, Link] = {}


async def compute_score(
    data_source: str = "",
    solution_str: str = "",
    ground_truth: Any = None,
    extra_info: Any = None,
    reward_router_address: str | None = None,
    reward_model_tokenizer: Any = None,
    **settings: Any,
) -> dict[str, float]:
    """For `reward.custom_reward_function`, whose `reward_kwargs` are the `settings`.

    verl tells it neither the group, the step nor whether the rollout was truncated, so it grades
    each rollout alone. `RewardManager` sees all three.
    """
    key = repr(sorted(plain(settings).items()))
    if key not in _links:
        grader = _grader(plain(settings))
        grader.options.refuse_steps("which compute_score is not passed: use RewardManager")
        grader.refuse_groups("compute_score", "RewardManager")
        if grader.options.token_credit:
            raise InputError("`token_credit` needs the tokens: use RewardManager")
        _links[key] = Link(grader, f"-{crc32(key.encode())}")
    link = _links[key]
    async with link.stopping_on_error():
        if (pick(extra_info or {}, ("num_turns",)) or 0) > 2:
            raise InputError(
                "verl gives compute_score an agent's turns and its tools' results as one text, in "
                "which they cannot be told apart: use RewardManager"
            )
        fields = {"extra_info": extra_info, "reward_model": {"ground_truth": ground_truth}}
        task = read_task(fields | {SOURCE: data_source}, link.grader.scorer)
        rollout = from_decoded(solution_str, link.grader.scorer.reasoning)
        return await link.result(Sample(task, rollout), Place())


class RewardManager:
    """For `reward.reward_manager`. Its settings are `reward.custom_reward_function.reward_kwargs`.

    It has the interface of verl's RewardManagerBase, but not the base, so that it imports anywhere.
    """

    def __init__(self, config: Any, tokenizer: Any, compute_score: Any = None, **_: Any) -> None:
        self.config, self._generation = config, config.actor_rollout_ref.rollout
        self._grader = _grader(reward_kwargs(config))
        if self._grader.scorer.is_routed:
            _check_sources(config, self._grader.scorer)
        credit.check(config, wanted=self._grader.options.token_credit)
        options = {"chat_template": config.actor_rollout_ref.model.get("custom_chat_template")}
        options |= plain(config.data.get("apply_chat_template_kwargs")) or {}
        tokens = TokenReader(ChatTemplate(tokenizer, options), self._grader.scorer.reasoning)
        self._reader, self._link = OutputReader(config, tokens), Link(self._grader)

    async def run_single(self, data: Any) -> dict[str, Any]:
        """`data` holds the outputs of one rollout. An agent may have several."""
        fields = dict(data[len(data) - 1].non_tensor_batch)
        async with self._link.stopping_on_error():
            task = read_task(fields, self._grader.scorer)
            rollout, tools = await self._reader.read(data)
            task = task.replace(tools=tools or task.tools)
            place = self._place(fields)
            if self._grader.options.scaffold and place.step.training:
                self._check_scaffold(fields)
            outcome = fields.get("tool_extra_fields") or {}
            sample = Sample(task, rollout, str(fields.get("uid", "")), outcome)
            result = await self._link.result(sample, place)
        return {"reward_score": result["score"], "reward_extra_info": result}

    @classmethod
    def assemble_rm_scores(cls, data: Any, scores: list[float]) -> Any:
        from verl.experimental.reward_loop.reward_manager.base import RewardManagerBase

        return RewardManagerBase.assemble_rm_scores(data, scores)

    def _check_scaffold(self, fields: dict[str, Any]) -> None:
        """This is checked here, since verl trains on after an error in an agent loop."""
        correction = self.config.algorithm.get("rollout_correction") or {}
        needs = {
            "its agent loop: see recipes/verl/scaffold.yaml": (
                pick(fields, ("tool_extra_fields.hints",)) is not None
            ),
            "trainer.total_training_steps": self.config.trainer.total_training_steps,
            "extra_info.split, to keep hints from validation: use `rubricate export`": (
                pick(fields, ("extra_info.split",))
            ),
            "rollout correction and routing replay off, as they would hold under the hints": not (
                any(map(correction.get, ("rollout_is", "rollout_rs", "bypass_mode")))
                or self._generation.get("enable_rollout_routing_replay")
            ),
        }
        if missing := [need for need, met in needs.items() if not met]:
            raise InputError(f"`scaffold` needs {missing[0]}")

    def _place(self, fields: dict[str, Any]) -> Place:
        # verl does not tell a reward that it is validating, so the row has to.
        training = pick(fields, ("extra_info.split",)) in (None, "train")
        size = self._generation.n if training else self._generation.val_kwargs.n
        if (number := fields.get("global_steps")) is None:
            self._grader.options.refuse_steps("which only trainer.use_v1=True passes")
            step = Step(training=training)
        else:
            step = Step(int(number), training, size * self.config.data.train_batch_size)
        if "uid" not in fields:  # Nothing then tells two groups with the same prompt apart.
            self._grader.refuse_groups("a batch with no `uid`", "verl's agent loop")
        return Place(size if "uid" in fields else None, step, QUIET_SECONDS)


def _check_sources(config: Any, scorer: Scorer) -> None:
    """Refuse a source with no route now, since its first row may come hours into the run."""
    from pyarrow import parquet

    for given in (plain(config.data.train_files), plain(config.data.val_files)):
        for file in given if isinstance(given, list) else [given]:
            if (path := Path(str(file)).expanduser()).suffix == ".parquet" and path.is_file():
                column = parquet.ParquetFile(path).read([SOURCE]).to_pydict().get(SOURCE, [None])
                for source in set(column):
                    scorer.routes.name({SOURCE: source}, f"a row of {file}")


def read_task(fields: Row, scorer: Scorer) -> Task:
    """verl keeps a row's own columns in `extra_info`, so they are lifted out of it."""
    row = dict(fields)
    if scorer.routes[scorer.routes.name(fields)].reward.needs_judge:
        row = with_label(fields, pick(fields, ("reward_model.ground_truth",)))
    else:  # The ground truth is an answer, and `compute_score` may not have been given the prompt.
        row["prompt"] = pick(row, PROMPT) or ""
    row |= {"prompt": pick(row, ("raw_prompt", "prompt")), "uid": None, "index": None}
    task = to_task(row)
    return task.replace(columns={**task.columns, **(fields.get("extra_info") or {})})


def _grader(settings: dict[str, Any]) -> Grader:
    """`settings` are the arguments of `Scorer` and the training options, side by side."""
    ours = {name: value for name, value in settings.items() if name in Options.model_fields}
    scorer = Scorer(**{name: value for name, value in settings.items() if name not in ours})
    grader = Grader(scorer, Options.read(ours))
    grader.refuse_passing("verl")
    return grader


def reward_kwargs(config: Any) -> dict[str, Any]:
    return dict(plain(config.reward.custom_reward_function.get("reward_kwargs", {})))


def plain(settings: Any) -> Any:
    """Settings without OmegaConf's containers."""
    if isinstance(settings, Mapping):
        return {key: plain(value) for key, value in settings.items()}
    return [plain(item) for item in settings] if hasattr(settings, "append") else settings
