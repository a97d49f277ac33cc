"""What every adapter does with a rollout: vary its rubric, score it, and make that a reward."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from random import Random
from statistics import mean
from typing import NamedTuple

from rubricate import loop
from rubricate.errors import Blame, InputError, JudgeFailure, input_at, logger
from rubricate.rewards.guarded import Guarded
from rubricate.rewards.unjudged import Pass, is_passed
from rubricate.routes import SOURCE, Routes
from rubricate.rubric import Dimension
from rubricate.scorer import Scorer
from rubricate.trainers.options import Options
from rubricate.trainers.reading import NO_TURNS
from rubricate.types import LOWEST, Note, Sample, Score

NO_JUDGE = (
    "training needs a judge chosen on purpose: name a server and its model (judge, model), or set "
    'RUBRICATE_JUDGE. For the small local one, say "local"'
)
ALL_HELD_OUT = "every criterion is tagged `held_out` or `level:cluster`, so none is trained on"
REWARD_ALONE = "reward_alone"
"""Under a relative reward, this part of a held-out score is the rollout's absolute reward."""


class Step(NamedTuple):
    """Where in a run some rollouts are from."""

    number: int = 0
    training: bool = True
    size: int | None = None
    """The number of rollouts in all of the step, where the trainer says."""

    @property
    def kind(self) -> str:
        return "step" if self.training else "eval"


class Grader:
    """Applies the training options to a scorer. No reward ever sees a held-out criterion."""

    def __init__(self, scorer: Scorer, options: Options) -> None:
        self.scorer, self.options, self._routes = scorer, options, Routes[Grader]()
        if scorer.is_routed:
            plain = Options(truncated=options.truncated)  # The rest are about rubrics and judges.
            for source, route in scorer.routes.items():
                with input_at(f"the route {source!r}"):
                    own = options if route.reward.needs_judge else plain
                    self._routes[source] = Grader(route, own)
            return
        if not scorer.judge_was_chosen:
            raise InputError(NO_JUDGE)
        if options.beta_schedule and not hasattr(scorer.reward, "beta"):
            raise InputError(f"the {scorer.reward.name} reward has no beta for `beta_schedule`")
        if options.token_credit and not isinstance(scorer.reward, Guarded):
            raise InputError(f"`token_credit` needs the guarded reward, not {scorer.reward.name}")
        if options.online_criteria:
            self.scorer = _with_control(scorer, options.online_criteria)
        self._has_checked_held_out = False

    @property
    def routes(self) -> "Routes[Grader]":
        """The grader of each source, which has one reward. Without routes it is this one."""
        return self._routes or Routes(default=self)

    def refuse_passing(self, interface: str) -> None:
        if any(isinstance(route.reward, Pass) for route in self.scorer.routes.values()):
            raise InputError(f"{interface} needs a number for each rollout, so no route can `pass`")

    def refuse_groups(self, interface: str, instead: str) -> None:
        """For an interface that cannot tell when a group is complete."""
        for route in self.routes.values():
            if (reward := route.scorer.reward).only_in_groups:
                raise InputError(
                    f"the {reward.name} reward compares a group's rollouts, and {interface} gets "
                    f"one at a time: use {instead}"
                )

    def scorer_at(self, step: Step) -> Scorer:
        """The scorer of a step. Evaluations are graded alone, so that they can be compared."""
        scorer = self.scorer
        if self.options.beta_schedule:
            import numpy

            steps, betas = zip(*sorted(self.options.beta_schedule.items()), strict=True)
            beta = float(numpy.interp(step.number, steps, betas))
            scorer = scorer.using(scorer.reward.model_copy(update={"beta": beta}))
        if step.training:
            return scorer
        scorer = _with_control(scorer, None)
        return scorer if scorer.reward.only_in_groups else scorer.alone()

    async def grade(
        self, samples: Sequence[Sample], step: Step, *, alone: bool = False
    ) -> list[Score]:
        """One score a sample, in order. Pass whole groups, or else set `alone`.

        Samples that are only part of a step get their share of its held-out checks.
        """
        step = step._replace(size=step.size or len(samples))
        if self._routes:
            grade = partial(Grader.grade, step=step, alone=alone)
            return await loop.in_parts(samples, self._routes.of, grade)
        scorer, trained = self.scorer_at(step), list(map(self._trained, samples))
        if step.training:
            trained = [drop_criteria(sample, self.options, step.number) for sample in trained]
        scores = await self._score(scorer.alone() if alone else scorer, trained)
        every = self.options.held_out_every
        if samples and step.training and every and step.number % every == 0:
            drawn = self._draw_for_held_out(samples, step)
            checks = await self._held_out_scores([samples[n] for n in drawn], step)
            for n, check in zip(drawn, checks, strict=True):
                scores[n].held_out = check
        return scores

    def portable(self, score: Score) -> Score:
        """Only what the monitor and the rollout log need, to send between processes.

        A trainer's columns may hold any object, so only those that were graded by stay.
        """
        sample = score.sample
        control = self.routes.of(sample).scorer.reward.online_criteria
        read = {control, SOURCE if self._routes else None, *(c.column for c in sample.rubric)}
        columns = {name: value for name, value in sample.columns.items() if name in read}
        sample = Sample(sample.task.replace(columns=columns), sample.rollout, sample.group)
        if not self.options.rollouts:
            score = replace(score, verdicts=[], units=[], evidence={})
        check = score.held_out and Score(reward=score.held_out.reward, parts=score.held_out.parts)
        return replace(score, sample=sample, held_out=check)

    def _trained(self, sample: Sample) -> Sample:
        reward = self.scorer.reward
        needs_rubric = reward.needs_rubric or (reward.needs_judge and self.scorer.judge.literal)
        if needs_rubric and sample.rubric and not sample.rubric.trained:
            advice = "remove the tags, or the row, as `export` does"
            raise InputError(f"{sample.task.where}: {ALL_HELD_OUT}: {advice}")
        return sample.with_rubric(sample.rubric.trained)

    async def _score(self, scorer: Scorer, samples: Sequence[Sample]) -> list[Score]:
        settled = [self._unjudged(sample, scorer.reward.spec) for sample in samples]
        judged = [sample for sample, score in zip(samples, settled, strict=True) if score is None]
        scores = iter(await scorer.ascore(judged))
        return [score or next(scores) for score in settled]

    def _unjudged(self, sample: Sample, method: str) -> Score | None:
        """The score of a rollout that no reward may see, not even as part of its group."""
        if method == Pass.name:
            return None
        # Only the lowest reward is sure not to beat the finished text, whose end nobody has seen.
        if sample.rollout.truncated and self.options.truncated == "lowest":
            return Score(reward=LOWEST, notes=[Note.TRUNCATED]).of(sample, method)
        if failure := sample.rollout.failure:
            # It takes a tool's result or an agent loop to hide the turns.
            blame: Blame = "judge" if failure == NO_TURNS else "response"
            return Score.unscored(JudgeFailure(failure, blame)).of(sample, method)
        return None

    def _draw_for_held_out(self, samples: Sequence[Sample], step: Step) -> list[int]:
        found = [n for n, sample in enumerate(samples) if sample.rubric.held_out]
        if not found and not self._has_checked_held_out:
            logger.warning(
                "`held_out_every` skips a batch like this one, where no row has held-out criteria."
            )
        self._has_checked_held_out = True
        first = samples[0]
        random = Random(f"{self.options.seed} {step.number} {first.group} {first.rollout.response}")
        # The share is rounded at random, because a single rollout's is less than one.
        share = int(
            self.options.held_out_samples * len(samples) / (step.size or 1) + random.random()
        )
        return random.sample(found, min(share, len(found)))

    async def _held_out_scores(self, samples: list[Sample], step: Step) -> Sequence[Score | None]:
        additive = self.scorer.using("additive")
        checks = await additive.ascore([s.with_rubric(s.rubric.held_out) for s in samples])
        if not self.scorer.needs_group:
            return checks
        # A relative reward need not rise as the policy learns, so the alarm gets an absolute one.
        absolute = self.scorer_at(step._replace(training=False))
        trained = [self._trained(sample) for sample in samples]
        if absolute.needs_group:  # A custom reward may have no meaning for one rollout.
            has_rubrics = all(sample.rubric for sample in trained)
            absolute = additive.using("additive" if has_rubrics else "ranked").alone()
        for check, score in zip(checks, await self._score(absolute, trained), strict=True):
            if score.training_reward is not None:
                check.parts[REWARD_ALONE] = score.training_reward
        return [check if REWARD_ALONE in check.parts else None for check in checks]


def _with_control(scorer: Scorer, control: str | None) -> Scorer:
    """The scorer with its reward's `online_criteria` set to this."""
    settings = scorer.reward.model_fields_set - {"online_criteria"}
    values = vars(scorer.reward) | {"online_criteria": control}
    fields_set = settings | {"online_criteria"} if control else settings
    return scorer.using(scorer.reward.model_construct(fields_set, **values))


def drop_criteria(sample: Sample, options: Options, step: int) -> Sample:
    """Leave out part of the rubric at random, so that a policy cannot count on any one point.

    A whole group loses the same criteria, in every process. A critical dimension always stays.
    So does a penalty, unless its whole dimension goes.
    """
    rubric, weights = sample.rubric, sample.rubric.weights
    if not (rubric and (options.drop_criteria or options.drop_dimensions)):
        return sample
    if options.drop_dimensions and not rubric.dimensions:
        raise InputError(f"{sample.task.where}: `drop_dimensions` needs `rubricate compile` first")
    random = Random(f"{options.seed} {step} {sample.group}")
    dimensions = rubric.dimensions or (Dimension(name="", criteria=tuple(range(len(rubric)))),)

    def survivors(candidates: list[int], rate: float) -> list[int]:
        """At least one survives, so that there is always something to earn."""
        left = [candidate for candidate in candidates if random.random() >= rate]
        return left or random.sample(candidates, min(1, len(candidates)))

    earning = [n for n, d in enumerate(dimensions) if any(weights[i] > 0 for i in d.criteria)]
    staying = survivors(earning, options.drop_dimensions)
    kept = set(range(len(rubric)))
    for number in earning:
        dimension = dimensions[number]
        if dimension.critical:
            continue
        if number in staying:
            points = [i for i in dimension.criteria if weights[i] > 0]
            kept -= set(points) - set(survivors(points, options.drop_criteria))
        else:
            kept -= set(dimension.criteria)
    return sample.with_rubric(rubric.subset(kept))


def by_group(scores: Iterable[Score]) -> dict[str, list[Score]]:
    groups = defaultdict(list)
    for score in scores:
        groups[score.group].append(score)
    return groups


def known_mean(values: Iterable[float | None]) -> float | None:
    """The mean of the values that are known. Among rewards, it is the one with no advantage."""
    known = [value for value in values if value is not None]
    return mean(known) if known else None  # `mean` is exact, so a tie stays a tie.


def with_imputed(scores: Sequence[Score]) -> list[float | None]:
    """The rewards, with the group's mean where the judge failed. None means that all failed,
    or that the route passes."""
    groups = by_group(scores).items()
    means = {key: known_mean(s.training_reward for s in group) for key, group in groups}
    failed = (s.training_reward is None and not is_passed(s) for s in scores)
    return [means[s.group] if f else s.training_reward for s, f in zip(scores, failed, strict=True)]
