"""What the reward function reads off the GRPOTrainer that calls it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from rubricate.data import Group, Reasoning, Rollout, Row, parse_rollout, to_group
from rubricate.data.policy import CLOSE, OPEN, ChatTemplate, answer_in, reasoning_after
from rubricate.trainers.grader import GradedRollout
from rubricate.trainers.monitor import Alarm
from rubricate.trainers.trl.ranks import Ranks


class Run:
    """With no trainer, as in a direct call, nothing counts as cut and groups follow the prompts."""

    def __init__(self, trainer: Any, state: Any, stated: Reasoning | None) -> None:
        self.trainer, self._stated = trainer, stated
        self.ranks = Ranks(share=trainer is not None)
        self.alarm = Alarm(getattr(state, "log_history", ()))
        self._policy = trainer and ChatTemplate(
            trainer.processing_class,
            {
                "chat_template": getattr(trainer, "chat_template", None),
                **trainer.chat_template_kwargs,
            },
        )

    @property
    def training(self) -> bool:
        return not self.trainer or bool(self.trainer.model.training)

    def rollout(self, row: Row, number: int, completion: Any, ids: Sequence[int]) -> Group:
        group = to_group(row, number)
        reasoning = self._stated or self._reasoning(row["prompt"])
        if isinstance(completion, str):
            completion = [{"role": "assistant", "content": completion}]
        if self._policy and self._policy.loses_tags and len(completion) == 1:
            completion = [{"role": "assistant", "content": self._policy.decode(ids)}]
        answers = [_answer(m, reasoning) for m in completion if m.get("role") == "assistant"]
        turns = Rollout.of("\n\n".join(filter(None, answers))).turns
        return group.with_rollout(Rollout(turns, bool(ids) and self._is_cut(ids), len(ids) or None))

    def groups(self, outcomes: Sequence[GradedRollout]) -> list[list[GradedRollout]]:
        size = len(outcomes)
        if self.trainer:
            size = getattr(self.trainer, f"num_generations{'' if self.training else '_eval'}")
        runs = (list(same) for _, same in groupby(outcomes, lambda outcome: outcome.score.group))
        return [run[start : start + size] for run in runs for start in range(0, len(run), size)]

    def _is_cut(self, ids: Sequence[int]) -> bool:
        if not self.trainer or ids[-1] in self.trainer.eos_token_ids:
            return False
        # A stop string also ends a completion without an end token.
        stops = any("stop" in name for name in self.trainer.args.generation_kwargs or ())
        return not stops or len(ids) >= self.trainer.max_completion_length

    def _reasoning(self, prompt: Any) -> Reasoning | None:
        if isinstance(prompt, str):
            return self._policy.reasoning_after(prompt) if self._policy else reasoning_after(prompt)
        return self._chat_reasoning

    @cached_property
    def _chat_reasoning(self) -> Reasoning | None:
        return self._policy.chat_reasoning() if self._policy else None


def _answer(message: Mapping[str, Any], reasoning: Reasoning | None) -> str:
    text = parse_rollout([message]).response
    moved = message.get("reasoning_content", message.get("thinking"))
    if moved:
        # Put back what TRL parsed out, so that the same rule decides whether it is graded.
        text = f"{OPEN}{moved.replace(CLOSE, '')}{CLOSE}{text}"
    elif moved is not None and reasoning != "none":
        return text  # The block was empty. A second one is part of the answer.
    return answer_in(text, reasoning)
