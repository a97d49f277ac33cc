"""A reward function for TRL's GRPOTrainer. It imports nothing from TRL."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any

from rubricate.errors import InputError
from rubricate.io import Row
from rubricate.scorer import Scorer
from rubricate.trainers import credit, monitor
from rubricate.trainers.failures import FailureLimit, with_imputed
from rubricate.trainers.grader import GradedRollout, Grader, by_group
from rubricate.trainers.held_out import held_out_part
from rubricate.trainers.options import Options
from rubricate.trainers.rollouts import RolloutLog, without_evidence
from rubricate.trainers.trl.run import GivenPolicy, Run
from rubricate.types import Group, Rollout

NEEDS_OUR_TRAINER = (
    "needs rubricate.trainers.trl.GRPOTrainer in place of TRL's own, with this function itself "
    "among its `reward_funcs`"
)


def reward_function(
    scorer: Scorer,
    *,
    tokenizer: Any = None,
    max_completion_length: int | None = None,
    chat_template_kwargs: Mapping[str, Any] | None = None,
    **options: Any,
) -> "RewardFunction":
    """For `GRPOTrainer(reward_funcs=[…])`. Rubrics come from the dataset, in any of our formats.

    `options` are the fields of `rubricate.trainers.options.Options`. The other arguments are for
    AsyncGRPOTrainer, which tells a reward nothing of the policy.
    """
    policy = GivenPolicy(tokenizer, max_completion_length, chat_template_kwargs)
    return RewardFunction(scorer, Options.read(options), policy)


class RewardFunction:
    def __init__(self, scorer: Scorer, options: Options, policy: GivenPolicy | None = None) -> None:
        self.__name__ = scorer.reward.name  # TRL logs the reward under this name.
        self._scorer, self.options, self._policy = scorer, options, policy or GivenPolicy()
        self._grader = Grader(scorer, options)
        self._failure_limit = FailureLimit(options.max_failures)
        self._log = RolloutLog(options.rollouts)
        self._run: Run | None = None
        self.groups_seen = self.groups_with_signal = 0
        self._held_out_checks = 0
        self.credited: list[tuple[Rollout, credit.Array]] = []
        """This rank's last rollouts with their tokens' rewards, under `token_credit`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return RewardFunction, (self._scorer, self.options, self._policy)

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
            self._run = Run(trainer, trainer_state, self._grader.reasoning, self._policy)
        if trainer_state is None:
            self.options.refuse_steps("which this trainer does not pass")
        if self.options.scaffold and getattr(trainer, "scaffold_options", None) != self.options:
            raise InputError(f"`scaffold` {NEEDS_OUR_TRAINER}")
        if self.options.token_credit and getattr(trainer, "credited_reward", None) is not self:
            raise InputError(f"`token_credit` {NEEDS_OUR_TRAINER}")
        run, grader, step = self._run, self._grader, getattr(trainer_state, "global_step", 0)

        columns = {k: v for k, v in columns.items() if isinstance(v, list | tuple)}
        rows = [
            {name: values[index] for name, values in columns.items()} | {"prompt": prompt}
            for index, prompt in enumerate(prompts)
        ]
        groups = await run.rows(rows, completions, completion_ids, step)
        before = self._scorer.usage
        graded = await self._grade(run, groups, step)
        if run.training and grader.held_out_is_due(step):
            await self._add_held_out(rows, groups, graded, step, run.ranks.count)
        used = self._scorer.usage - before
        spans = [credit.spans(one.score) for one in graded] if self.options.token_credit else []
        if not self.options.rollouts:
            graded = [without_evidence(rollout) for rollout in graded]

        shares = await run.ranks.gather((graded, used.input_tokens + used.output_tokens))
        everyone = [rollout for share, _ in shares for rollout in share]
        metrics = monitor.batch_metrics(everyone) | {"tokens": sum(tokens for _, tokens in shares)}
        if log_metric:
            for name, value in (metrics | run.alarm.check(metrics)).items():
                log_metric(monitor.PREFIX + name, value)
        if run.ranks.rank == 0:
            self._log.write(everyone, step, training=run.training)
        self._failure_limit.check(everyone)
        for group in by_group(everyone).values():
            self.groups_seen += 1
            self.groups_with_signal += len({rollout.reward for rollout in group} - {None}) > 1
        # Beside a second reward TRL counts None as 0, so a failure takes its group's mean instead.
        rewards = with_imputed(everyone)[run.ranks.own(len(rows))]
        self.credited = [
            (row.rollout, credit.token_rewards(found, row.rollout, reward or 0.0, len(ids)))
            for found, row, reward, ids in zip(
                spans, groups, rewards, completion_ids or (), strict=False
            )
        ]
        return rewards

    async def _grade(self, run: Run, rows: list[Group], step: int) -> list[GradedRollout]:
        if not self._grader.scorer.reward.needs_group or run.ranks.count == 1:
            return await self._grader.grade(rows, step, training=run.training)
        # A group that straddles ranks is graded by the first of them.
        sent = [row.with_rollout(replace(row.rollout, locate_tokens=None)) for row in rows]
        shares = await run.ranks.gather(sent)
        first = {row.key: rank for rank in reversed(range(len(shares))) for row in shares[rank]}
        mine = [row for share in shares for row in share if first[row.key] == run.ranks.rank]
        graded = await run.ranks.gather(await self._grader.grade(mine, step, training=run.training))
        return [rollout for share in graded for rollout in share][run.ranks.own(len(rows))]

    async def _add_held_out(
        self,
        rows: Sequence[Row],
        groups: list[Group],
        graded: list[GradedRollout],
        step: int,
        ranks: int,
    ) -> None:
        each = zip(rows, groups, graded, strict=True)
        found = [(part, own) for row, group, own in each if (part := held_out_part(row, group))]
        if not found and not self._held_out_checks:
            logging.getLogger("rubricate").warning(
                "`held_out_every` skips a batch like this one, where no row has held-out criteria."
            )
        self._held_out_checks += 1
        size = min(len(found), -(-self.options.held_out_samples // ranks))
        drawn = Random(f"{self.options.seed} {step}").sample(found, size)
        scores = await self._grader.held_out([part for part, _ in drawn])
        for (_, rollout), score in zip(drawn, scores, strict=True):
            rollout.held_out = score
