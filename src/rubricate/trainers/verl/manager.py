"""For `reward.reward_manager`: it also sees the prompt, the group, the step and truncation."""

from functools import cached_property, partial
from random import Random
from typing import Any

from rubricate.data import Group, Reasoning, Rollout, pick, to_group
from rubricate.data.policy import ChatTemplate, answer_in
from rubricate.errors import InputError
from rubricate.scorer import shared_between
from rubricate.trainers.export import with_label
from rubricate.trainers.held_out import held_out_part
from rubricate.trainers.verl.coordinator import Place
from rubricate.trainers.verl.worker import RewardWorker, Sample, plain


class RewardManager:
    """Its settings are `reward.custom_reward_function.reward_kwargs`.

    It has the interface of verl's RewardManagerBase, but not the base, so that it imports anywhere.
    """

    def __init__(self, config: Any, tokenizer: Any, compute_score: Any = None, **_: Any) -> None:
        self.config = config
        settings = plain(config.reward.custom_reward_function.get("reward_kwargs", {}))
        self._worker = RewardWorker(settings | shared_between(config.reward.num_workers, settings))
        self._policy = ChatTemplate(tokenizer, plain(config.data.get("apply_chat_template_kwargs")))

    async def run_single(self, data: Any) -> dict[str, Any]:
        item = data[len(data) - 1]  # Of an agent's several outputs, verl rewards the last.
        result = await self._worker.reward(partial(self._sample, item))
        return {"reward_score": result["score"], "reward_extra_info": result}

    @classmethod
    def assemble_rm_scores(cls, data: Any, scores: list[float]) -> Any:
        from verl.experimental.reward_loop.reward_manager.base import RewardManagerBase

        return RewardManagerBase.assemble_rm_scores(data, scores)

    def _sample(self, item: Any) -> Sample:
        grader, fields = self._worker.grader, dict(item.non_tensor_batch)
        row = with_label(fields, pick(fields, ("reward_model.ground_truth",)))
        row |= {"prompt": pick(row, ("raw_prompt", "prompt")), "uid": None, "index": None}
        rollout = self._rollout(row, item.batch)
        place = self._place(fields, rollout)
        if place.training and place.step_size and grader.held_out_is_due(place.step or 0):
            draw = Random(f"{place} {rollout.rollout.response}").random()
            if draw < grader.options.held_out_samples / place.step_size:
                return Sample(rollout, place, held_out_part(row, rollout))
        return Sample(rollout, place)

    def _rollout(self, row: dict[str, Any], tensors: Any) -> Group:
        padded = tensors["responses"]
        mask = tensors["attention_mask"][len(tensors["attention_mask"]) - len(padded) :]
        ids = padded[: int(mask.sum())].tolist()
        answer = answer_in(self._policy.decode(ids), self._reasoning)
        limit = self.config.actor_rollout_ref.rollout.response_length
        cut = len(ids) >= limit and ids[-1] != self._policy.tokenizer.eos_token_id
        return to_group(row).with_rollout(Rollout(Rollout.of(answer).turns, cut, len(ids)))

    def _place(self, fields: dict[str, Any], rollout: Group) -> Place:
        # verl does not tell a reward that it is validating, so the row has to.
        training = pick(fields, ("extra_info.split",)) in (None, "train")
        rollouts = self.config.actor_rollout_ref.rollout
        size = rollouts.n if training else rollouts.val_kwargs.n
        group, step = str(fields.get("uid", rollout.key)), fields.get("global_steps")
        if step is not None:
            return Place(group, size, int(step), size * self.config.data.train_batch_size, training)
        if names := self._worker.options.needing_the_step():
            raise InputError(f"`{names[0]}` needs the step, which only trainer.use_v1=True passes")
        return Place(group, size, training=training)

    @cached_property
    def _reasoning(self) -> Reasoning | None:
        return self._worker.grader.reasoning or self._policy.chat_reasoning()
