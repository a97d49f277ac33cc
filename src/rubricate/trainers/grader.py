"""What every adapter does with a rollout: vary its rubric and score it."""

from collections.abc import Sequence
from dataclasses import dataclass

from rubricate.data import Example, Score
from rubricate.errors import InputError
from rubricate.scorer import Scorer
from rubricate.trainers.dropping import drop_criteria
from rubricate.trainers.held_out import trained_part
from rubricate.trainers.options import Options

LOWEST = 0.0
CUT_OFF = "The completion was cut at the token limit, so the judge was not asked."
NO_JUDGE = (
    "training needs a judge chosen on purpose: name a server and its model (judge, model), or set "
    'RUBRICATE_JUDGE. For the small local one, say "local"'
)


@dataclass
class Rollout:
    example: Example
    """Its response is the answer alone, without reasoning."""
    truncated: bool = False
    failure: str | None = None
    """Why it must not reach the judge, which is the response's doing."""


@dataclass
class GradedRollout:
    score: Score
    truncated: bool = False
    held_out: float | None = None

    @property
    def reward(self) -> float | None:
        """None when the infrastructure failed."""
        return LOWEST if self.score.blame == "response" else self.score.reward


class Grader:
    def __init__(self, scorer: Scorer, options: Options) -> None:
        if not scorer.judge_was_chosen:
            raise InputError(NO_JUDGE)
        if options.beta_schedule and not hasattr(scorer.reward, "beta"):
            raise InputError(f"the {scorer.reward.name} reward has no beta for `beta_schedule`")
        self.reasoning = scorer.reasoning
        self.scorer, self.options = scorer.using(reasoning="none"), options

    async def grade(
        self, rollouts: Sequence[Rollout], step: int = 0, *, training: bool = True
    ) -> list[GradedRollout]:
        scorer = self._scheduled(step)
        # Only the lowest reward is sure not to beat the finished text, whose end nobody has seen.
        lowest = self.options.truncated == "lowest"
        unjudged = [bool(r.failure) or (r.truncated and lowest) for r in rollouts]
        examples = [trained_part(rollout.example) for rollout in rollouts]
        if training:
            examples = [drop_criteria(example, self.options, step) for example in examples]
        scores = await scorer.ascore(
            example.replace(response="") if skip else example
            for example, skip in zip(examples, unjudged, strict=True)
        )
        for score, rollout, skip in zip(scores, rollouts, unjudged, strict=True):
            if skip:
                _explain_unjudged(score, rollout)
        return [GradedRollout(s, r.truncated) for s, r in zip(scores, rollouts, strict=True)]

    def held_out_is_due(self, step: int) -> bool:
        return bool(self.options.held_out_every) and step % self.options.held_out_every == 0

    async def held_out(self, examples: Sequence[Example]) -> list[float | None]:
        """Plain additive scores, for rows from `held_out_part`."""
        return [s.reward for s in await self.scorer.using(reward="additive").ascore(examples)]

    def _scheduled(self, step: int) -> Scorer:
        if not self.options.beta_schedule:
            return self.scorer
        import numpy

        steps, betas = zip(*sorted(self.options.beta_schedule.items()), strict=True)
        beta = float(numpy.interp(step, steps, betas))
        return self.scorer.using(self.scorer.reward.model_copy(update={"beta": beta}))


def _explain_unjudged(score: Score, rollout: Rollout) -> None:
    score.response, score.raw, score.recall = rollout.example.response or "", None, None
    score.notes = [] if rollout.failure else [CUT_OFF]
    if rollout.failure:
        score.status, score.reward = "unscored", None
        score.error, score.blame = rollout.failure, "response"
