"""The agent loop that carries out `scaffold` under verl."""

from typing import Any

from verl.experimental.agent_loop.single_turn_agent_loop import SingleTurnAgentLoop

from rubricate.io import pick
from rubricate.rubric import Criterion
from rubricate.trainers import scaffold
from rubricate.trainers.grader import Grader
from rubricate.trainers.verl import _grader, read_task, reward_kwargs

_graders: dict[str, Grader] = {}
"""verl makes a loop for every rollout, and routes say whether a ground truth is a rubric."""


class ScaffoldLoop(SingleTurnAgentLoop):  # type: ignore[misc]
    """Generates with hints and returns the plain prompt. `RewardManager` checks the settings."""

    async def run(self, sampling_params: dict[str, Any], **fields: Any) -> Any:
        prompt, shown = list(fields["raw_prompt"]), self._hints(fields)
        hinted = scaffold.with_hints(prompt, shown)
        # verl would drop the start of a prompt that the hints make too long.
        if shown and len(await self.ct_build_initial_tokens(hinted)) < self.prompt_length:
            output = await super().run(sampling_params, **fields | {"raw_prompt": hinted})
            output.prompt_ids = await self.ct_build_initial_tokens(prompt)
        else:
            output, shown = await super().run(sampling_params, **fields), []
        output.extra_fields["hints"] = len(shown)
        return output

    def _hints(self, fields: dict[str, Any]) -> list[Criterion]:
        given = reward_kwargs(self.config)
        if (key := repr(given)) not in _graders:
            _graders[key] = _grader(given)
        scorer, options = _graders[key].scorer, _graders[key].options
        steps, index = self.config.trainer.total_training_steps, fields.get("session_id")
        is_training = pick(fields, ("extra_info.split",)) == "train"
        if not (options.scaffold and is_training and steps) or index is None:
            return []
        step, size = int(fields["global_steps"]) - 1, self.rollout_config.n  # verl counts from 1.
        task = read_task(fields, scorer)
        return scaffold.hints(task, options, index=index, size=size, step=step, steps=steps)
