"""What every reward shares: the interface, and the options that apply to all of them."""

from abc import abstractmethod
from statistics import pstdev
from typing import ClassVar

from pydantic import BaseModel, ConfigDict, Field

from rubricate import formulas, loop
from rubricate.data import Group, Rollout, Score, limits
from rubricate.errors import JudgeFailure
from rubricate.judges import Answer, Judge, Panel, RolloutJudge
from rubricate.judges.checked import RolloutChecks
from rubricate.rewards import asking
from rubricate.rewards.control import Control
from rubricate.rewards.universal import with_universal_criteria
from rubricate.units import is_blank, says_nothing, width

NO_ANSWER = "The response holds no answer, so it earns nothing."


class Reward(BaseModel):
    """Asks a judge its questions and turns the answers into a Score. Its fields are its options."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: ClassVar[str]
    needs_dimensions: ClassVar[bool] = False

    universal: bool = False
    """Add fixed criteria that suit any prompt."""
    length_budget: int | None = Field(default=None, gt=0)
    """In tokens. The reward falls by up to 0.5 over the second half of it."""
    reference: bool = False
    """Show the judge the row's reference answer, if it has one."""
    online_criteria: Control | None = None
    """Add criteria found by comparing a group with a control: a column, or a policy's URL#MODEL."""

    @abstractmethod
    async def measure(self, group: Group, response: str, judge: Judge) -> Score:
        """The reward of one rollout. `response` is all that the policy wrote in it.

        `judge` sees the rest of the transcript too, and keeps its answers as the score's evidence.
        """

    async def score_group(self, group: Group, judge: Judge) -> list[Score]:
        """One score a rollout. Override it to compare rollouts, and it is given whole groups."""
        if len(group.rollouts) == 1:  # A task costs more than a cached answer.
            return [await self.score_rollout(group, group.rollout, judge)]
        return await loop.gather(self.score_rollout(group, r, judge) for r in group.rollouts)

    async def score_rollout(self, group: Group, rollout: Rollout, judge: Judge) -> Score:
        """The rollout's score with its evidence, or the reason why it has none."""
        checked = RolloutChecks(judge, group.rubric, rollout)
        judge = judge.for_one_row() if isinstance(judge, Panel) else judge
        try:
            score = await self._score(group, RolloutJudge(judge, rollout, checked))
            if isinstance(judge, Panel):
                members = (RolloutJudge(member, rollout, checked) for member in judge.members)
                alone = await loop.gather(self._score(group, member) for member in members)
                score.parts["noise"] = pstdev(single.reward or 0.0 for single in alone)
        except JudgeFailure as failure:
            return Score.unscored(failure)
        return score

    async def _score(self, group: Group, judge: RolloutJudge) -> Score:
        rollout, response = judge.rollout, judge.rollout.response
        if rollout.failure:
            raise JudgeFailure(rollout.failure, blame="response")
        if sum(len(turn.content) for turn in rollout.turns) > limits.RESPONSE_CHARACTERS:
            limit = f"{limits.RESPONSE_CHARACTERS:,} characters"
            raise JudgeFailure(f"the response is over the limit of {limit}", blame="response")
        measure = _no_answer if says_nothing(response) else self.measure
        score = await measure(group, response, judge)
        score.evidence = judge.evidence
        if self.length_budget and score.reward is not None:
            tokens = width(response) / 4 if rollout.tokens is None else rollout.tokens
            penalty = formulas.length_penalty(tokens, self.length_budget)
            score.parts["length_penalty"] = penalty
            score.reward = max(0.0, score.reward - penalty)
        return score

    def prepare(self, group: Group) -> Group:
        """The group as this reward will judge it. Raises ValueError if it cannot."""
        if self.needs_dimensions and not group.rubric.dimensions:
            raise ValueError(
                f"the {self.name} reward needs `dimensions`: run `rubricate compile` on the file"
            )
        if group.reference and not self.reference:
            group = group.replace(reference=None)
        return (
            group.replace(rubric=with_universal_criteria(group.rubric)) if self.universal else group
        )

    @property
    def needs_group(self) -> bool:
        """Whether a rollout's reward depends on the others in its group."""
        return bool(self.online_criteria) or type(self).score_group is not Reward.score_group

    @property
    def has_precision(self) -> bool:
        """Whether it labels units and sets `precision`, as one does that has a `beta` for it."""
        return "beta" in type(self).model_fields

    @property
    def spec(self) -> str:
        """The name with its options, as `make_reward` reads it."""
        values = {key: getattr(self, key) for key in sorted(self.model_fields_set)}
        options = (f"{k}={v if isinstance(v, str) else str(v).lower()}" for k, v in values.items())
        return f"{self.name}:{','.join(options)}" if self.model_fields_set else self.name


async def _no_answer(group: Group, response: str, judge: Judge) -> Score:
    """Judges approve of a bare lead-in, so it meets nothing. It can still incur a penalty."""
    questions, weights = asking.criterion_questions(group), group.rubric.weights
    penalties = [question for question, w in zip(questions, weights, strict=True) if w < 0]
    if is_blank(response) or not penalties:
        return Score(reward=0.0, raw=0.0, recall=0.0, notes=[NO_ANSWER])
    answers = iter(await asking.ask(judge, group, response, penalties))
    score = asking.additive_score(group, [next(answers) if w < 0 else Answer() for w in weights])
    score.reward, score.recall, score.raw = 0.0, 0.0, min(0.0, score.raw or 0.0)
    score.notes.append(NO_ANSWER)
    return score
