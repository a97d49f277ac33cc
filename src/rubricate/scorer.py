"""The one way from rows to scores."""

import asyncio
import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from statistics import pstdev
from typing import Any, Self, get_args

from rubricate import loop
from rubricate.data import (
    Example,
    Reasoning,
    Row,
    Score,
    final_answer,
    limits,
    read_examples,
    to_example,
)
from rubricate.errors import InputError, JudgeFailure
from rubricate.judges import Cache, CachedJudge, Judge, Panel, Usage, make_judge
from rubricate.rewards import Reward, make_reward
from rubricate.units import says_nothing

Rows = Iterable[Row | Example] | str | PathLike[str]
"""Rows in any supported format, or the path of a file of them."""

_SERVER_OPTIONS = {
    "per_criterion",
    "reasons",
    "timeout",
    "concurrency",
    "requests_per_minute",
    "tokens_per_minute",
}
NO_ANSWER = "The response holds no answer, so the judge was not asked."


class Scorer:
    """Scores responses under one reward and one judge. Share it freely: between threads, between
    event loops, and with other processes by pickling.

    Args:
        reward: A name with any options, such as "fork:beta=1.25", or a Reward.
        judge: A server's address, "local", "local:MODEL", "rules", "recorded" or a Judge. Several
            make a panel. By default RUBRICATE_JUDGE, else "local".
        model: The server's name for its model. By default RUBRICATE_MODEL.
        reasoning: What part of a response is not graded. By default "tags"; a trainer adapter
            takes it from the policy's chat template.
        cache: A folder to keep the judge's answers in. By default none are kept.
        vote: Have a panel vote. By default it averages.
        server_options: For `ServerJudge`: per_criterion, reasons, timeout, concurrency,
            requests_per_minute, tokens_per_minute.
    """

    def __init__(
        self,
        reward: str | Reward = "guarded",
        judge: str | Judge | Sequence[str | Judge] | None = None,
        model: str | None = None,
        *,
        reasoning: Reasoning | None = None,
        cache: str | PathLike[str] | None = None,
        vote: bool = False,
        **server_options: Any,
    ) -> None:
        if reasoning not in (None, *get_args(Reasoning)):
            raise InputError(f"reasoning must be one of {', '.join(get_args(Reasoning))}")
        self.reward = make_reward(reward)
        self.reasoning = reasoning
        self.judge_was_chosen = bool(judge or os.environ.get("RUBRICATE_JUDGE"))
        specs: Sequence[str | Judge | None]
        specs = [judge] if isinstance(judge, str | Judge) else judge or [None]
        if unknown := server_options.keys() - _SERVER_OPTIONS:
            raise InputError(
                f"Scorer has no option {unknown.pop()!r}. A reward's options go with its name, as "
                'in reward="fork:beta=1.25"'
            )
        self.cache = None if cache is None else Cache(cache)
        judges = []
        for spec in specs:
            # In a panel, `model` is the servers' alone.
            own = None if len(specs) > 1 and str(spec).startswith("local") else model
            made = spec if isinstance(spec, Judge) else make_judge(spec, own, **server_options)
            judges.append(CachedJudge(made, self.cache))
        self.judge: Judge = judges[0] if len(judges) == 1 else Panel(judges, vote=vote)

    @property
    def usage(self) -> Usage:
        """Requests and tokens so far."""
        return self.judge.usage

    def using(self, reward: str | Reward | None = None, reasoning: Reasoning | None = None) -> Self:
        """A scorer that shares this one's judge, with its cache, limits and usage."""
        other = copy.copy(self)
        other.reward = make_reward(reward or self.reward)
        other.reasoning = reasoning or self.reasoning
        return other

    def score(self, rows: Rows) -> list[Score]:
        """One score a row, in order. Bad input raises InputError before any judge is asked."""
        return loop.run(self._score_all(self._checked(rows)))

    async def ascore(self, rows: Rows) -> list[Score]:
        return await asyncio.wrap_future(loop.submit(self._score_all(self._checked(rows))))

    def stream(self, rows: Rows) -> Iterator[Score]:
        """Like `score` for more rows than fit in memory. Each is checked only as it is read."""
        return loop.stream(self._score, (self._valid(e) for e in _examples(rows)))

    def check(self, rows: Rows) -> int:
        """Raise InputError at the first row that cannot be scored, else count them."""
        return sum(1 for _ in map(self._valid, _examples(rows)))

    def _checked(self, rows: Rows) -> list[Example]:
        return [self._valid(example) for example in _examples(rows)]

    def _valid(self, example: Example) -> Example:
        try:
            if example.response is None:
                raise ValueError(
                    "no response: put it in a field named `response`, or pass --responses FILE"
                )
            self.judge.check(self.reward.prepare(example))
        except ValueError as error:
            raise InputError(f"{example.where or f'id {example.id}'}: {error}") from None
        return example

    async def _score_all(self, examples: list[Example]) -> list[Score]:
        return await loop.gather(map(self._score, examples))

    async def _score(self, example: Example) -> Score:
        response = final_answer(example.response or "", self.reasoning or "tags")
        try:
            score = await self._measure(self.reward.prepare(example), response)
        except JudgeFailure as failure:
            score = Score(status="unscored", error=str(failure), blame=failure.blame)
        score.id, score.group, score.method = example.id, example.group, self.reward.spec
        score.prompt = [{"role": role, "content": content} for role, content in example.prompt]
        score.response, score.given = response, example.given
        return score

    async def _measure(self, example: Example, response: str) -> Score:
        if len(response) > limits.RESPONSE_CHARACTERS:
            limit = f"{limits.RESPONSE_CHARACTERS:,} characters"
            raise JudgeFailure(f"the response is over the limit of {limit}", blame="response")
        if says_nothing(response):
            return Score(reward=0.0, raw=0.0, recall=0.0, notes=[NO_ANSWER])
        if not isinstance(self.judge, Panel):
            return await self.reward.score(example, response, self.judge)
        panel = self.judge.for_one_row()
        score = await self.reward.score(example, response, panel)
        alone = await loop.gather(self.reward.score(example, response, m) for m in panel.members)
        score.parts["noise"] = pstdev(single.reward or 0.0 for single in alone)
        return score


def shared_between(processes: int, settings: dict[str, Any]) -> dict[str, Any]:
    """One process's part of the limits among a scorer's settings, which are for the whole job."""
    rates = ("requests_per_minute", "tokens_per_minute")
    limits = {name: settings[name] / processes for name in rates if settings.get(name)}
    if settings.get("concurrency"):
        limits["concurrency"] = max(1, settings["concurrency"] // processes)
    return limits


def _examples(rows: Rows) -> Iterator[Example]:
    if isinstance(rows, str | PathLike):
        return read_examples(rows)
    if isinstance(rows, Mapping | Example):
        raise InputError("pass a list of rows, not one row")
    records: Iterable[Row | Example] = rows
    if hasattr(rows, "columns") and hasattr(rows, "to_dict"):
        records = rows.to_dict("records")  # Iterating over a DataFrame gives its column names.
    return (to_example(row, number) for number, row in enumerate(records, 1))
