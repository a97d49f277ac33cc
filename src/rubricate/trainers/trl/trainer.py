"""TRL's GRPOTrainer, with the training options that a reward function alone cannot carry out."""

from inspect import signature
from typing import Any

import trl

from rubricate.data import to_group
from rubricate.trainers import monitor, scaffold
from rubricate.trainers.options import Options
from rubricate.trainers.trl.reward import RewardFunction

_Base: Any = trl.GRPOTrainer  # type: ignore[attr-defined]


class GRPOTrainer(_Base):  # type: ignore[misc]
    """Takes TRL's own arguments. The options are those of its `reward_function`."""

    @property
    def scaffold_options(self) -> Options | None:
        ours = (f.options for f in self.reward_funcs if isinstance(f, RewardFunction))
        return next((options for options in ours if options.scaffold), None)

    def _generate_and_score_completions(self, inputs: Any) -> Any:
        self._rows = inputs
        return super()._generate_and_score_completions(inputs)

    def _generate(self, prompts: list[Any]) -> Any:
        """Only this sees the hints. Rewards, the loss and the logs get the plain prompts."""
        if not (self.model.training and (options := self.scaffold_options)):
            return super()._generate(prompts)
        size, first = self.num_generations, self.accelerator.process_index * len(prompts)
        when = {"step": self.state.global_step, "steps": self.state.max_steps}
        shown = []
        for n, (row, prompt) in enumerate(zip(self._rows, prompts, strict=True)):
            group = to_group({**row, "prompt": prompt}, n + 1)
            shown.append(
                scaffold.hints(group, options, index=(first + n) % size, size=size, **when)
            )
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
        given = signature(generate).bind(*args, **kwargs).arguments  # They vary by TRL's version.
        if self.model.training and self.scaffold_options:
            given["num_generations"] = 1  # A vLLM server would get only each group's first prompt.
        return generate(**given)
