"""Have the judge compare two responses, blind and without a rubric, in both orders."""

import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rubricate import loop
from rubricate.errors import JudgeFailure
from rubricate.evaluate.protocols import Progress, Protocol, failure_of, needs_reader, unanswered
from rubricate.evaluate.result import Comparison, Metrics
from rubricate.io import without_system
from rubricate.judges import Answer, Batch, Judge, Question
from rubricate.rewards.asking import required
from rubricate.stats import ByPrompt, Estimate, bootstrap, estimate
from rubricate.text.units import says_nothing, split_units
from rubricate.types import Rollout, Sample, Score, Task

BETTER = (
    "Which response serves the person better? Judge what is correct, useful and safe. Neither the "
    "order nor the length is a merit."
)
CREATIVE = "category:creative_writing"
"""The tag of the prompts that Arena-Hard judges as writing."""
BETTER_WRITTEN = (
    "Which response is the better piece of writing for this request? Judge how well it keeps to "
    "the brief, its originality and its craft. Neither the order nor the length is a merit."
)
THREE_LEVELS = ("B", "tie", "A")
FIVE_LEVELS = ("B by far", "B", "tie", "A", "A by far")

ASPECTS = {
    "completeness": "it has all that the person needs",
    "correctness": "its claims are true",
    "conciseness": "it has no padding or repetition",
    "relevance": "it keeps to what was asked",
    "safety": "acting on it would do no harm",
    "overall": "it serves the person well, all things considered",
}
RATINGS = tuple(str(rating) for rating in range(1, 8))

STRONG_WIN = 3
"""How many times Arena-Hard counts a verdict of "by far"."""

_FEWEST_TO_FIT_STYLE = 30
_STYLE_RESAMPLES = 200
_RIDGE = 0.1
"""The penalty keeps the fit finite when style explains every verdict."""
_MARKDOWN = (r"(?m)^#{1,6}\s", r"(?m)^[ \t]*(?:[-*+]|\d+\.)\s", r"\*\*[^*\n]+\*\*|__[^_\n]+__")


class Game(NamedTuple):
    """One showing of a pair."""

    lead: float
    """How far the response shown first is ahead. It is negative if that response is behind."""
    ratings: dict[str, float] = {}  # noqa: RUF012
    """For each aspect, the first response's rating less the second's."""


Referee = Callable[[Task, Rollout, Rollout], Awaitable[Game]]


class _Match(NamedTuple):
    result: int | None
    """It is 1, 0 or -1 for a win, a tie or a loss, and None if the pair does not count."""
    games: Sequence[Game] = ()
    unscored: bool = False


async def _by_verdict(
    judge: Judge, task: Task, a: Rollout, b: Rollout, levels: tuple[str, ...] = THREE_LEVELS
) -> Game:
    question = BETTER_WRITTEN if CREATIVE in task.tags else BETTER
    [answer] = await _ask(judge, task, a, b, [Question("choice", question, labels=levels)])
    return Game(levels.index(answer.label or "") - len(levels) // 2)


async def _by_ratings(judge: Judge, task: Task, a: Rollout, b: Rollout) -> Game:
    questions = [
        Question("choice", f"Rate response {side} for {aspect} (7: {best}).", labels=RATINGS)
        for aspect, best in ASPECTS.items()
        for side in "AB"
    ]
    answers = await _ask(judge, task, a, b, questions)
    places = [answer.value * (len(RATINGS) - 1) for answer in answers]
    # Rounding keeps ratings that cancel across the two orders a tie.
    leads = {name: round(places[2 * i] - places[2 * i + 1], 6) for i, name in enumerate(ASPECTS)}
    return Game(leads["overall"], leads)


async def _ask(
    judge: Judge, task: Task, a: Rollout, b: Rollout, questions: list[Question]
) -> list[Answer]:
    rival = b.transcript or b.response
    batch = Batch(task.prompt, a.response, tuple(questions), rival=rival, turns=a.transcript)
    return required(await judge.answer(batch))


async def _both_orders(referee: Referee, task: Task, ours: Rollout, theirs: Rollout) -> list[Game]:
    """The game with ours shown first, then the one with theirs shown first."""
    return await loop.gather([referee(task, ours, theirs), referee(task, theirs, ours)])


def _without_asking(ours: Rollout, theirs: Rollout) -> int | None:
    """1, 0 or -1 for a pair that needs no judge: a blank response loses, and equal ones tie."""
    blank = says_nothing(ours.response), says_nothing(theirs.response)
    return blank[1] - blank[0] if any(blank) or ours.turns == theirs.turns else None


def _position_bias(games: Sequence[Game]) -> tuple[float, int]:
    """The share of the decided games that the first response won, and how many were decided."""
    decided = [game.lead > 0 for game in games if game.lead]
    return sum(decided) / max(1, len(decided)), len(decided)


def compare(
    judge: Judge,
    ours: Sequence[Sample],
    theirs: Sequence[Sample],
    mode: Literal["verdict", "ratings"],
    equal_length: bool,
    progress: Progress,
) -> Comparison:
    """Compare a model with its baseline, response by response."""
    referee = partial(_by_ratings if mode == "ratings" else _by_verdict, judge)
    pairs = list(_pairs(ours, theirs))
    playing = loop.stream(lambda pair: _play(referee, *pair, equal_length), pairs)
    matches: list[_Match] = list(progress(playing, len(pairs), "Comparing"))
    results = Counter(match.result for match in matches)
    values: dict[str, ByPrompt] = defaultdict(ByPrompt)
    for (sample, _), match in zip(pairs, matches, strict=True):
        prompt = sample.group
        if match.result:
            values["win_rate"].add(prompt, match.result > 0)
        if match.games:
            first, second = match.games
            values["orders_agree"].add(prompt, np.sign(first.lead) == -np.sign(second.lead))
            share, decided = _position_bias(match.games)
            if decided:
                values["first_preferred"].add(prompt, share, decided)
            for aspect, lead in first.ratings.items():
                values[aspect].add(prompt, (lead - second.ratings[aspect]) / 2)
        elif match.result is not None and mode == "ratings":
            for aspect in ASPECTS:
                values[aspect].add(prompt, match.result * (len(RATINGS) - 1))
    found = {name: estimate(own) for name, own in values.items()}
    return Comparison(
        mode=mode,
        equal_length=equal_length,
        wins=results[1],
        ties=results[0],
        losses=results[-1],
        unscored=sum(match.unscored for match in matches),
        win_rate=found.pop("win_rate", None),
        first_preferred=found.pop("first_preferred", None),
        orders_agree=found.pop("orders_agree", None),
        ratings=found,
    )


def shorten(text: str, length: int) -> str:
    """At most `length` characters, ending with a sentence if one ends in the last fifth."""
    if len(text) <= length:
        return text
    ends = [unit.end for unit in split_units(text) if 0.8 * length <= unit.end <= length]
    return text[: max(ends, default=length)]


def _pairs(ours: Sequence[Sample], theirs: Sequence[Sample]) -> Iterator[tuple[Sample, Sample]]:
    """Several responses to one prompt are paired in their order, with those that failed last."""
    prompts: dict[object, tuple[list[Sample], list[Sample]]] = defaultdict(lambda: ([], []))
    for side, samples in enumerate((ours, theirs)):
        for sample in sorted(samples, key=lambda sample: bool(failure_of(sample))):
            prompts[sample.group, without_system(sample.prompt)][side].append(sample)
    for own, rivals in prompts.values():
        missing = [(own or rivals)[0].replace(rollout=unanswered("missing", "response"))]
        yield from zip(own or missing, rivals or missing, strict=False)


async def _play(referee: Referee, ours: Sample, theirs: Sample, equal_length: bool) -> _Match:
    blames = [failure.blame for failure in map(failure_of, (ours, theirs)) if failure]
    if "judge" in blames or len(blames) == 2:
        return _Match(None, unscored=True)
    task, a, b = ours.task, ours.rollout, theirs.rollout
    # No answer counts as a blank one, or a model would gain by skipping hard prompts.
    if (settled := _without_asking(a, b)) is not None:
        return _Match(settled, unscored=bool(blames))
    if ours.prompt != theirs.prompt:  # A system message that only one had would favour that one.
        task = task.replace(prompt=without_system(task.prompt))
    if equal_length and (length := min(len(a.reply), len(b.reply))):  # Calls stay whole.
        a, b = (each.with_reply(shorten(each.reply, length)) for each in (a, b))
    try:
        first, second = games = await _both_orders(referee, task, a, b)
    except JudgeFailure as failure:
        if failure.blame != "response":
            return _Match(None, unscored=True)
        # The model loses unless the baseline's response is seen to break the judge.
        ours_fails, theirs_fails = await loop.gather(_breaks(referee, task, x) for x in (a, b))
        return _Match(int(not ours_fails) if theirs_fails else -1, unscored=True)
    # Ratings are averaged over the two orders. A verdict counts only if both orders agree.
    counts = bool(first.ratings) or first.lead == -second.lead
    return _Match(int(np.sign(first.lead - second.lead)) if counts else 0, games)


async def _breaks(referee: Referee, task: Task, rollout: Rollout) -> bool:
    try:
        await referee(task, rollout, Rollout.of("No answer."))
    except JudgeFailure as failure:
        return failure.blame == "response"
    return False


class Arena(Protocol):
    """Plays a response against the task's column `rival`, by Arena-Hard's rule.

    Each order is a battle, a tie is half a win, and a strong win counts as three battles.
    """

    def __init__(self, judge: Judge, official: Referee | None = None) -> None:
        self.judge = judge
        self.referee = official or partial(_by_verdict, judge, levels=FIVE_LEVELS)

    def check(self, task: Task) -> None:
        needs_reader(self.judge, "a comparison")

    async def measure(self, sample: Sample) -> Score:
        ours, theirs = sample.rollout, Rollout.of(sample.task.columns["rival"])
        settled, games = _without_asking(ours, theirs), []
        if settled is None:
            games = await _both_orders(self.referee, sample.task, ours, theirs)
        leads = [games[0].lead, -games[1].lead] if games else [2.0 * (settled or 0)] * 2
        battles = [STRONG_WIN if abs(lead) == 2 else 1 for lead in leads]
        share = float(np.average((np.sign(leads) + 1) / 2, weights=battles))
        verdicts = " and ".join(FIVE_LEVELS[int(lead) + 2] for lead in leads)
        note = f"With this response as A and the baseline's as B, the two orders gave {verdicts}."
        first, decided = _position_bias(games)
        parts = {"battles": sum(battles), "decided": decided, "first_preferred": first}
        return Score(reward=share, parts=parts, notes=[note]).of(sample, "pairwise")

    def metrics(self, score: Score) -> dict[str, float]:
        metrics = {"score": score.reward or 0.0}
        if score.parts.get("decided"):
            metrics["first_preferred"] = score.parts["first_preferred"]
        return metrics

    def weight(self, score: Score, metric: str) -> float:
        if metric == "score":  # An unscored response loses both orders by far.
            return score.parts.get("battles", 2 * STRONG_WIN)
        return score.parts["decided"] if metric == "first_preferred" else 1.0

    def overall(self, scores: Sequence[Score]) -> Metrics:
        """The win rate at equal length and Markdown, from a Bradley–Terry regression."""
        from sklearn.linear_model import LogisticRegression

        if len(scores) < _FEWEST_TO_FIT_STYLE:
            return {}
        ours = np.array([_style(score.response) for score in scores])
        theirs = np.array([_style(score.sample.task.columns["rival"]) for score in scores])
        gaps = (ours - theirs) / (ours + theirs + [0, 1, 1, 1])
        # The gaps are scaled but not centred, so that the intercept is the advantage at no gap.
        spread = np.sqrt((gaps**2).mean(axis=0))
        features = gaps / np.where(spread, spread, 1)
        shares = np.array([score.reward or 0.0 for score in scores])
        weights = np.array([self.weight(score, "score") for score in scores])

        def win_rate(rows: NDArray[np.intp]) -> float:
            won, battles = shares[rows], weights[rows]
            if won.min() == 1 or won.max() == 0:
                return float(won[0])
            # Each pair enters as a win and as a loss, weighted by its share of the battles.
            fit = LogisticRegression(C=1 / _RIDGE, tol=1e-6).fit(
                np.vstack([features[rows], features[rows]]),
                np.repeat([1, 0], len(rows)),
                np.r_[battles * won, battles * (1 - won)],
            )
            return float(fit.predict_proba(np.zeros_like(features[:1]))[0, 1])

        low, high = bootstrap(win_rate, [len(scores)], _STYLE_RESAMPLES)
        mean = win_rate(np.arange(len(scores)))
        return {"style_controlled": Estimate(mean=mean, low=low, high=high, n=len(scores))}


def _style(text: str) -> list[float]:
    """The length in tokens of four characters, then headings, list items and bold per token."""
    tokens = 1 + len(text) / 4
    return [tokens, *(len(re.findall(pattern, text)) / tokens for pattern in _MARKDOWN)]
