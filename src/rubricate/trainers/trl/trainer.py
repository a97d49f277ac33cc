"""TRL's GRPOTrainer, with the training options that a reward function alone cannot carry out."""

from inspect import signature
from typing import Any

import torch
import trl
from accelerate.utils import gather_object

from rubricate.trainers import credit, monitor, scaffold
from rubricate.trainers.trl.reward import RewardFunction

_Base: Any = trl.GRPOTrainer  # type: ignore[attr-defined]


class GRPOTrainer(_Base):  # type: ignore[misc]
    """It takes TRL's own arguments. The options are those of its `reward_function`."""

    def reward_with(self, option: str) -> RewardFunction | None:
        """The first of our reward functions that has this option set."""
        ours = (f for f in self.reward_funcs if isinstance(f, RewardFunction))
        return next((f for f in ours if getattr(f.options, option)), None)

    def _generate_and_score_completions(self, inputs: Any) -> Any:
        self._rows = inputs
        batch = super()._generate_and_score_completions(inputs)
        if self.model.training and (reward := self.reward_with("token_credit")):
            batch["advantages"] = self._token_advantages(reward, batch)
        return batch

    def _token_advantages(self, reward: RewardFunction, batch: Any) -> torch.Tensor:
        plain, size = batch["advantages"].tolist(), self.num_generations
        everyone = gather_object([rewards for _, rewards in reward.credited]), gather_object(plain)
        found = []
        for n in range(0, len(everyone[0]), size):  # A group can straddle ranks.
            found += credit.token_advantages(*(part[n : n + size] for part in everyone))
        advantages = torch.zeros(batch["completion_ids"].shape)
        for n, (rollout, _) in enumerate(reward.credited):
            own = found[self.accelerator.process_index * len(plain) + n]
            own[[t for t, at in enumerate(rollout.token_spans) if at == "reasoning"]] = plain[n]
            own[[t for t, at in enumerate(rollout.token_spans) if at == "context"]] = 0
            advantages[n, : len(own)] = torch.from_numpy(own)
        return advantages.to(batch["advantages"])

    def _compute_loss(self, model: Any, inputs: Any) -> Any:
        if (advantages := inputs["advantages"]).dim() == 2:  # TRL trims the padding of all else.
            inputs = inputs | {"advantages": advantages[:, : inputs["completion_ids"].size(1)]}
        return super()._compute_loss(model, inputs)

    def _generate(self, prompts: list[Any]) -> Any:
        """Only generation sees the hints. Rewards, the loss and the logs get the plain prompts."""
        if not (self.model.training and (reward := self.reward_with("scaffold"))):
            return super()._generate(prompts)
        size, first = self.num_generations, self.accelerator.process_index * len(prompts)
        when = {"step": self.state.global_step, "steps": self.state.max_steps}
        shown = []
        for n, (row, prompt) in enumerate(zip(self._rows, prompts, strict=True)):
            task, index = reward.task_of({**row, "prompt": prompt}, n + 1), (first + n) % size
            shown.append(scaffold.hints(task, reward.options, index=index, size=size, **when))
        self._log_metric(f"{monitor.PREFIX}hints", sum(map(len, shown)) / len(shown))
        generated = super()._generate(list(map(scaffold.with_hints, prompts, shown)))
        if not any(shown):
            return generated
        _, completion_ids, tool_mask, completions, logprobs, *others = generated
        # vLLM's log-probabilities and candidate tokens hold under the hints. Corrected by those,
        # a rollout would count for less the more that a hint had helped it.
        unknown = logprobs and [[None] * len(ids) for ids in completion_ids]
        if not isinstance(others[0], dict):  # TRL 1.14 has no candidates before its extra fields.
            others[0] = None
        plain_ids, *_ = self._tokenize_prompts(prompts)
        return plain_ids, completion_ids, tool_mask, completions, unknown, *others

    def _generate_single_turn(self, *args: Any, **kwargs: Any) -> Any:
        generate = super()._generate_single_turn
        given = signature(generate).bind(*args, **kwargs)  # They vary by TRL's version.
        if self.model.training and self.reward_with("scaffold"):
            # A vLLM server would get only each group's first prompt.
            given.arguments["num_generations"] = 1
        return generate(*given.args, **given.kwargs)
