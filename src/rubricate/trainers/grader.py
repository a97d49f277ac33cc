"""What every adapter does with a rollout: vary its rubric and score it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rubricate.errors import InputError, JudgeFailure
from rubricate.rewards.control import control_column
from rubricate.rewards.guarded import Guarded
from rubricate.scorer import Scorer
from rubricate.trainers.dropping import drop_criteria
from rubricate.trainers.held_out import trained_part
from rubricate.trainers.options import Options
from rubricate.types import Group, Score

LOWEST = 0.0
CUT_OFF = "The completion was cut at the token limit, so the judge was not asked."
NO_JUDGE = (
    "training needs a judge chosen on purpose: name a server and its model (judge, model), or set "
    'RUBRICATE_JUDGE. For the small local one, say "local"'
)


@dataclass
class GradedRollout:
    score: Score
    truncated: bool = False
    held_out: float | None = None

    @property
    def reward(self) -> float | None:
        """None when the infrastructure failed."""
        return LOWEST if self.score.blame == "response" else self.score.reward


def by_group(graded: Iterable[GradedRollout]) -> dict[str, list[GradedRollout]]:
    groups = defaultdict(list)
    for rollout in graded:
        groups[rollout.score.group].append(rollout)
    return groups


def with_control(scorer: Scorer, control: str | None) -> Scorer:
    """With the reward's `online_criteria` set to this."""
    settings = scorer.reward.model_fields_set - {"online_criteria"}
    values = vars(scorer.reward) | {"online_criteria": control}
    fields_set = settings | {"online_criteria"} if control else settings
    return scorer.using(scorer.reward.model_construct(fields_set, **values))


class Grader:
    def __init__(self, scorer: Scorer, options: Options) -> None:
        if not scorer.judge_was_chosen:
            raise InputError(NO_JUDGE)
        if options.beta_schedule and not hasattr(scorer.reward, "beta"):
            raise InputError(f"the {scorer.reward.name} reward has no beta for `beta_schedule`")
        if options.token_credit and not isinstance(scorer.reward, Guarded):
            raise InputError(f"`token_credit` needs the guarded reward, not {scorer.reward.name}")
        self.reasoning = scorer.reasoning
        if options.online_criteria:
            scorer = with_control(scorer, options.online_criteria)
        self.scorer, self.options = scorer.using(reasoning="none"), options

    async def grade(
        self, rows: Sequence[Group], step: int = 0, *, training: bool = True
    ) -> list[GradedRollout]:
        """Each row holds one rollout, without its reasoning."""
        scorer = self._scheduled(step)
        control = scorer.reward.online_criteria
        prepared = [trained_part(row).replace(columns=control_column(row, control)) for row in rows]
        if training:
            prepared = [drop_criteria(row, self.options, step) for row in prepared]
        else:  # Evaluations can be compared only under a rubric that stays the same.
            scorer = with_control(scorer, None)
        settled = [self._unjudged(row, scorer) for row in prepared]
        judged = (row for row, score in zip(prepared, settled, strict=True) if score is None)
        scores = iter(await scorer.ascore(judged))
        return [
            GradedRollout(score or next(scores), row.rollout.truncated)
            for score, row in zip(settled, rows, strict=True)
        ]

    def refuse_groups(self, interface: str, instead: str) -> None:
        if self.scorer.reward.needs_group:
            raise InputError(
                f"the {self.scorer.reward.name} reward compares a group's rollouts, and "
                f"{interface} gets one at a time: use {instead}"
            )

    def held_out_is_due(self, step: int) -> bool:
        return bool(self.options.held_out_every) and step % self.options.held_out_every == 0

    async def held_out(self, rows: Sequence[Group]) -> list[float | None]:
        """Plain additive scores, for rows from `held_out_part`."""
        return [s.reward for s in await self.scorer.using(reward="additive").ascore(rows)]

    def _unjudged(self, row: Group, scorer: Scorer) -> Score | None:
        """The score of a rollout that no reward may see, also none that compares a group."""
        # Only the lowest reward is sure not to beat the finished text, whose end nobody has seen.
        if row.rollout.truncated and self.options.truncated == "lowest":
            score = Score(reward=LOWEST, notes=[CUT_OFF])
        elif row.rollout.failure:
            score = Score.unscored(JudgeFailure(row.rollout.failure, blame="response"))
        else:
            return None
        score.method = scorer.reward.spec
        score.describe(row, row.rollout)
        return score

    def _scheduled(self, step: int) -> Scorer:
        if not self.options.beta_schedule:
            return self.scorer
        import numpy

        steps, betas = zip(*sorted(self.options.beta_schedule.items()), strict=True)
        beta = float(numpy.interp(step, steps, betas))
        return self.scorer.using(self.scorer.reward.model_copy(update={"beta": beta}))
