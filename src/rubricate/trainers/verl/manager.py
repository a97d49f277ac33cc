"""For `reward.reward_manager`: it also sees the prompt, the group, the step and truncation."""

from functools import cached_property, partial
from random import Random
from typing import Any

from rubricate.data import to_group
from rubricate.errors import InputError
from rubricate.io import Row, pick
from rubricate.io.messages import tool_call
from rubricate.scorer import shared_between
from rubricate.text.chat_template import ChatTemplate
from rubricate.trainers.export import with_label
from rubricate.trainers.held_out import held_out_part
from rubricate.trainers.reading import TokenReader, TokenTurn
from rubricate.trainers.verl import credit
from rubricate.trainers.verl.coordinator import Place
from rubricate.trainers.verl.worker import PlacedRow, RewardWorker, plain
from rubricate.types import Group, Message, Rollout

PROMPT_END = 16
"""Enough of a prompt's last tokens to show whether it opens reasoning."""


def read_row(fields: dict[str, Any]) -> tuple[Row, Group]:
    row = with_label(fields, pick(fields, ("reward_model.ground_truth",)))
    row |= {"prompt": pick(row, ("raw_prompt", "prompt")), "uid": None, "index": None}
    return row, to_group(row)


class RewardManager:
    """Its settings are `reward.custom_reward_function.reward_kwargs`.

    It has the interface of verl's RewardManagerBase, but not the base, so that it imports anywhere.
    """

    def __init__(self, config: Any, tokenizer: Any, compute_score: Any = None, **_: Any) -> None:
        self.config = config
        settings = plain(config.reward.custom_reward_function.get("reward_kwargs", {}))
        self._worker = RewardWorker(settings | shared_between(config.reward.num_workers, settings))
        credit.check(config, wanted=self._worker.options.token_credit)
        options = {"chat_template": config.actor_rollout_ref.model.get("custom_chat_template")}
        options |= plain(config.data.get("apply_chat_template_kwargs")) or {}
        template = ChatTemplate(tokenizer, options)
        self._reader = TokenReader(template, self._worker.grader.reasoning)
        self._generation = config.actor_rollout_ref.rollout

    async def run_single(self, data: Any) -> dict[str, Any]:
        item = data[len(data) - 1]  # Of an agent's several outputs, verl rewards the last.
        result = await self._worker.reward(partial(self._read, item))
        return {"reward_score": result["score"], "reward_extra_info": result}

    @classmethod
    def assemble_rm_scores(cls, data: Any, scores: list[float]) -> Any:
        from verl.experimental.reward_loop.reward_manager.base import RewardManagerBase

        return RewardManagerBase.assemble_rm_scores(data, scores)

    async def _read(self, item: Any) -> PlacedRow:
        grader, fields = self._worker.grader, dict(item.non_tensor_batch)
        row, group = read_row(fields)
        group = group.with_rollout(await self._rollout(fields, item.batch))
        place = self._place(fields, group)
        if grader.options.scaffold and place.training:
            self._check_scaffold(fields)
        if place.training and place.step_size and grader.held_out_is_due(place.step or 0):
            draw = Random(f"{place} {group.rollout.response}").random()
            if draw < grader.options.held_out_samples / place.step_size:
                return PlacedRow(group, place, held_out_part(row, group))
        return PlacedRow(group, place)

    async def _rollout(self, fields: dict[str, Any], tensors: Any) -> Rollout:
        reader, width = self._reader, len(tensors["prompts"])
        if "response_len" in fields:  # The agent loop pads its mask only at the very end.
            width, length = fields["prompt_len"], fields["response_len"]
        else:
            length = int(tensors["attention_mask"][width:].sum())
        prompt = tensors["prompts"][:width][-PROMPT_END:].tolist()
        ids = tensors["responses"][:length].tolist()
        mask = tensors.get("response_mask", pick(fields, ("tool_extra_fields.response_mask",)))
        count = int(fields.get("__num_turns__", 0)) // 2  # It counts the prompt and the tools too.
        if count > 1:
            reader.ends.update(self._parser.stop_token_ids)
        spans = reader.split(ids, count, None if mask is None else [bool(own) for own in mask])
        # Only a call that was answered is one: verl runs none in a last turn, or past its limit.
        turns = [
            TokenTurn(span, await self._calls(ids[span.start : span.stop]))
            if span.stop < len(ids)
            else TokenTurn(span)
            for span in spans
        ]
        cut = len(ids) >= self._generation.response_length and ids[-1] not in reader.ends
        return reader.read(ids, turns, reader.template.decode(prompt), cut=cut)

    async def _calls(self, ids: list[int]) -> list[Message]:
        _, calls = await self._parser.extract_tool_calls(ids)
        made = calls[: self._generation.multi_turn.max_parallel_calls]
        return [tool_call(call.name, call.arguments) for call in made]

    @cached_property
    def _parser(self) -> Any:
        from verl.experimental.agent_loop.tool_parser import ToolParser

        tokenizer = self._reader.template.tokenizer
        return ToolParser.get_tool_parser(self._generation.multi_turn.format, tokenizer)

    def _check_scaffold(self, fields: dict[str, Any]) -> None:
        """Here, since verl trains on after an error in an agent loop."""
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

    def _place(self, fields: dict[str, Any], row: Group) -> Place:
        if "uid" not in fields:
            self._worker.grader.refuse_groups("a batch with no `uid`", "verl's agent loop")
        # verl does not tell a reward that it is validating, so the row has to.
        training = pick(fields, ("extra_info.split",)) in (None, "train")
        size = self._generation.n if training else self._generation.val_kwargs.n
        group, step = str(fields.get("uid", row.key)), fields.get("global_steps")
        if step is not None:
            return Place(group, size, int(step), size * self.config.data.train_batch_size, training)
        self._worker.options.refuse_steps("which only trainer.use_v1=True passes")
        return Place(group, size, training=training)
