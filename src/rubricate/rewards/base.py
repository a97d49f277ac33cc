"""What every reward shares: the interface, and the options that apply to all of them."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from statistics import fmean, pstdev
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from rubricate import formulas, limits, loop
from rubricate.errors import JudgeFailure
from rubricate.judges import Answer, Judge, Panel, Question
from rubricate.rewards import asking
from rubricate.rewards.evidence import SampleJudge
from rubricate.rewards.online_criteria import Control
from rubricate.rewards.side_by_side import SideBySide
from rubricate.rubric import Criterion, Rubric
from rubricate.text.units import says_nothing, width
from rubricate.types import Finding, Group, Note, Sample, Score, Task

UNIVERSAL_CRITERIA = (
    "Gives the answer, or the most important advice, at or near the start.",
    "Keeps to what the request needs, with no tangents, padding or repetition.",
    "Makes no false or invented claim, and admits uncertainty where it matters.",
    "Is organised and worded so that the person asking can use it.",
)

IS_AN_ANSWER = Question(
    "yes_no",
    "Check: Is itself what was asked for, as a symbol or a line of code can be, and is not just a "
    "lead-in or stray punctuation.",
    key="is an answer",
)

COMPARED_WITH = "compared_with"
"""In `parts` and in the evidence: how many other responses the judge read beside this one."""

NO_RUBRIC = (
    "no rubric: put it in a field named rubric, rubrics or rubric_items, name another with "
    "--field rubric=PATH, or pass --rubric FILE"
)


class Reward(BaseModel):
    """Asks a judge its questions and turns the answers into a Score. Its fields are its options."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: ClassVar[str]
    needs_rubric: ClassVar[bool] = True
    """If not, a row can do without one under a language model."""
    needs_judge: ClassVar[bool] = True
    """If not, it reads neither a judge's answers nor the row's rubric."""
    needs_dimensions: ClassVar[bool] = False
    compares: ClassVar[tuple[Question, ...]] = ()
    """The reward's own questions about each rollout, if the judge is to read a group side by side.
    Whatever `measure` asks together with one of them goes out as one request for the group."""

    universal: bool = False
    """Add fixed criteria that suit any prompt."""
    length_budget: int | None = Field(default=None, gt=0)
    """In tokens. The reward falls by up to 0.5 over the second half of it."""
    reference: bool = False
    """Show the judge the row's reference answer, if it has one."""
    alone: bool = False
    """Show the judge one rollout at a time, so that no reward is relative to its group."""
    online_criteria: Control | None = None
    """Add criteria found by comparing a group with a control: a column, or a policy's URL#MODEL."""

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        if len({question.key for question in cls.compares} - {""}) < len(cls.compares):
            raise TypeError(f"each question in {cls.__name__}.compares needs a `key` of its own")

    @abstractmethod
    async def measure(self, sample: Sample, response: str, judge: Judge) -> Score:
        """The reward of one rollout. `response` is all that the policy wrote in it.

        `judge` sees the rest of the transcript too, and keeps its answers as the score's evidence.
        """

    async def score_group(self, group: Group, judge: Judge) -> list[Score]:
        """One score a rollout. Override it to compare rollouts, and it is given whole groups."""
        judge = judge.remembering() if isinstance(judge, Panel) else judge
        members = judge.members if isinstance(judge, Panel) else []
        if not (self.compares and judge.compares):
            return await loop.gather(self._score_sample(s, judge, members) for s in group.samples)

        async def together(samples: Sequence[Sample]) -> list[Score]:
            table = SideBySide(judge, self.compares)
            scores = await table.gather([self._score_sample(s, table, members) for s in samples])
            for score in scores:
                if table.shown > 1 and score.evidence:
                    score.parts[COMPARED_WITH] = table.shown - 1.0
                    score.evidence[COMPARED_WITH] = Finding(table.shown - 1.0)
            return scores

        if self.alone:
            return [score for [score] in await loop.gather(together([s]) for s in group.samples)]
        return await together(group.samples)

    async def _score_sample(self, sample: Sample, judge: Judge, panel: list[Judge]) -> Score:
        """The sample's score with its evidence, or the reason why it has none."""
        asked = SampleJudge(judge, sample, shows_reference=self.reference)
        try:
            score = await self._score(sample, asked)
            # A judge that only looks criteria up has no reward of its own without a rubric.
            if panel := [member for member in panel if sample.rubric or not member.literal]:
                alone = await loop.gather(self._score(sample, asked.using(m)) for m in panel)
                score.parts["noise"] = pstdev(single.reward or 0.0 for single in alone)
        except JudgeFailure as failure:
            return Score.unscored(failure)
        return score

    async def _score(self, sample: Sample, judge: SampleJudge) -> Score:
        rollout, response = sample.rollout, sample.rollout.response
        if rollout.failure:
            raise JudgeFailure(rollout.failure, blame="response")
        if len(response) > limits.RESPONSE_CHARACTERS:
            limit = f"{limits.RESPONSE_CHARACTERS:,} characters"
            raise JudgeFailure(f"the response is over the limit of {limit}", blame="response")
        measure = self.measure if await _holds_an_answer(sample, response, judge) else _no_answer
        score = await measure(sample, response, judge)
        score.evidence = judge.evidence
        if self.compares and judge.replays and (saved := rollout.recorded.get(COMPARED_WITH)):
            score.parts[COMPARED_WITH], score.evidence[COMPARED_WITH] = saved.value, saved
        if self.length_budget and score.reward is not None:
            tokens = width(response) / 4 if rollout.tokens is None else rollout.tokens
            penalty = formulas.length_penalty(tokens, self.length_budget)
            score.parts["length_penalty"] = penalty
            score.reward = max(0.0, score.reward - penalty)
        return score

    def check(self, task: Task, judge: Judge) -> None:
        """Raise ValueError if this reward cannot score the task."""
        if not task.rubric and (self.needs_rubric or (judge.literal and not judge.replays)):
            raise ValueError(NO_RUBRIC)
        if self.needs_dimensions and not task.rubric.dimensions:
            raise ValueError(
                f"the {self.name} reward needs `dimensions`: run `rubricate compile` on the file"
            )

    def judged_rubric(self, task: Task) -> Rubric:
        return _with_universal_criteria(task.rubric) if self.universal else task.rubric

    def needs_group(self, judge: Judge) -> bool:
        """Whether a rollout's reward depends on the others in its group."""
        return self.only_in_groups or (bool(self.compares) and judge.compares and not self.alone)

    @property
    def only_in_groups(self) -> bool:
        """Whether it loses its meaning when a rollout is graded alone."""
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


@lru_cache(maxsize=256)
def _with_universal_criteria(rubric: Rubric) -> Rubric:
    """Each weighs as much as the rubric's average criterion, so that its scale does not matter."""
    weight = fmean(map(abs, rubric.weights or (1,)))
    added = [Criterion(criterion=text, weight=weight) for text in UNIVERSAL_CRITERIA]
    return rubric.extended(added, "Universal")


async def _holds_an_answer(sample: Sample, response: str, judge: Judge) -> bool:
    """Judges find criteria met in a bare lead-in, but `[]` or `while True:` can be the answer."""
    if not response.strip() or not says_nothing(response):
        return bool(response.strip())
    if sample.rubric and all(c.pattern or c.is_outcome for c in sample.rubric):
        return True
    [answer] = await asking.ask(judge, sample, response, [IS_AN_ANSWER])
    return bool(answer and answer.yes)


async def _no_answer(sample: Sample, response: str, judge: Judge) -> Score:
    """A response with no answer meets nothing, but it can still incur a penalty."""
    questions, weights = asking.criterion_questions(sample), sample.rubric.weights
    penalties = [question for question, w in zip(questions, weights, strict=True) if w < 0]
    if not response.strip() or not penalties:
        return Score(reward=0.0, raw=0.0, recall=0.0, notes=[Note.NO_ANSWER])
    answers = iter(await asking.ask(judge, sample, response, penalties))
    score = asking.additive_score(sample, [next(answers) if w < 0 else Answer() for w in weights])
    score.reward, score.recall, score.raw = 0.0, 0.0, min(0.0, score.raw or 0.0)
    score.notes.append(Note.NO_ANSWER)
    return score
