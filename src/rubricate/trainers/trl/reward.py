"""A reward function for TRL's GRPOTrainer. It imports nothing from TRL."""

from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from rubricate.data import Group, Row
from rubricate.errors import InputError
from rubricate.scorer import Scorer
from rubricate.trainers import monitor
from rubricate.trainers.failures import FailureLimit, with_imputed
from rubricate.trainers.grader import GradedRollout, Grader
from rubricate.trainers.held_out import held_out_part
from rubricate.trainers.options import Options
from rubricate.trainers.rollouts import RolloutLog, without_evidence
from rubricate.trainers.trl.run import Run


def reward_function(scorer: Scorer, **options: Any) -> "RewardFunction":
    """For `GRPOTrainer(reward_funcs=[…])`. Rubrics come from the dataset, in any of our formats.

    `options` are the fields of `rubricate.trainers.options.Options`.
    """
    return RewardFunction(scorer, Options.read(options))


class RewardFunction:
    def __init__(self, scorer: Scorer, options: Options) -> None:
        self.__name__ = scorer.reward.name  # TRL logs the reward under this name.
        self._scorer, self._options = scorer, options
        self._grader = Grader(scorer, options)
        self._failure_limit = FailureLimit(options.max_failures)
        self._log = RolloutLog(options.rollouts)
        self._run: Run | None = None
        self.groups_seen = self.groups_with_signal = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return RewardFunction, (self._scorer, self._options)

    async def __call__(
        self,
        prompts: Sequence[Any],
        completions: Sequence[Any],
        completion_ids: Sequence[Sequence[int]] | None = None,
        trainer_state: Any = None,
        log_metric: Callable[[str, float], None] | None = None,
        **columns: Any,
    ) -> list[float | None]:
        # TRL passes no tokenizer, group size or truncation flag, but `log_metric` is its method.
        trainer = getattr(log_metric, "__self__", None)
        trainer = trainer if hasattr(trainer, "processing_class") else None
        if self._run is None or self._run.trainer is not trainer:
            self._run = Run(trainer, trainer_state, self._grader.reasoning)
        run, grader, step = self._run, self._grader, getattr(trainer_state, "global_step", 0)

        columns = {k: v for k, v in columns.items() if isinstance(v, list | tuple)}
        rows = [
            {name: values[index] for name, values in columns.items()} | {"prompt": prompt}
            for index, prompt in enumerate(prompts)
        ]
        ids = completion_ids or [()] * len(rows)
        samples = enumerate(zip(rows, completions, ids, strict=True), 1)
        rollouts = [run.rollout(row, n, completion, own) for n, (row, completion, own) in samples]
        before = self._scorer.usage
        outcomes = await grader.grade(rollouts, step, training=run.training)
        if run.training and grader.held_out_is_due(step):
            await self._add_held_out(rows, rollouts, outcomes, step, run.ranks.count)
        used = self._scorer.usage - before
        if not self._options.rollouts:
            outcomes = [without_evidence(outcome) for outcome in outcomes]

        shares = await run.ranks.gather((outcomes, used.input_tokens + used.output_tokens))
        everyone = [outcome for share, _ in shares for outcome in share]
        groups = run.groups(everyone)
        metrics = monitor.batch_metrics(groups) | {"tokens": sum(tokens for _, tokens in shares)}
        if log_metric:
            for name, value in (metrics | run.alarm.check(metrics)).items():
                log_metric(monitor.PREFIX + name, value)
        if run.ranks.rank == 0:
            self._log.write(everyone, step, training=run.training)
        self._failure_limit.check(everyone)
        self.groups_seen += len(groups)
        self.groups_with_signal += sum(len({o.reward for o in g} - {None}) > 1 for g in groups)

        # Beside a second reward TRL counts None as 0, so a failure takes its group's mean instead.
        rewards = [reward for group in groups for reward in with_imputed(group)]
        start = sum(len(share) for share, _ in shares[: run.ranks.rank])
        return rewards[start : start + len(outcomes)]

    async def _add_held_out(
        self,
        rows: Sequence[Row],
        rollouts: list[Group],
        outcomes: list[GradedRollout],
        step: int,
        ranks: int,
    ) -> None:
        pairs = zip(rows, rollouts, outcomes, strict=True)
        found = [(e, o) for row, r, o in pairs if (e := held_out_part(row, r))]
        if not found and "held_out" not in rows[0]:
            raise InputError(
                "`held_out_every` needs a column `held_out`: add it, or run `rubricate export`"
            )
        size = min(len(found), -(-self._options.held_out_samples // ranks))
        sample = Random(f"{self._options.seed} {step}").sample(found, size)
        scores = await self._grader.held_out([group for group, _ in sample])
        for (_, outcome), score in zip(sample, scores, strict=True):
            outcome.held_out = score
