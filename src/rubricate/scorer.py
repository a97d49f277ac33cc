"""The one way from rows to scores."""

import asyncio
import copy
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from os import PathLike
from typing import Any, Self, get_args

from rubricate import loop
from rubricate.checks import DEFAULT_TIMEOUT, Checks, GivenChecks
from rubricate.data import Group, Reasoning, Row, Score, read_groups, to_group
from rubricate.errors import InputError, JudgeFailure
from rubricate.judges import Cache, CachedJudge, Judge, Panel, Usage, make_judge, with_own_keys
from rubricate.judges.checked import require_checks
from rubricate.rewards import Reward, make_reward, online_criteria

Rows = Iterable[Row | Group] | str | PathLike[str]
"""Rows in any supported format, or the path of a file of them."""

_SERVER_OPTIONS = {
    "per_criterion",
    "reasons",
    "timeout",
    "concurrency",
    "requests_per_minute",
    "tokens_per_minute",
    "extra_body",
    "headers",
    "instructions",
}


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
        checks: The functions that criteria may name, by name, or the path of a Python file.
        check_timeout: The seconds that one check may take on one response.
        server_options: For `ServerJudge`: per_criterion, reasons, timeout, concurrency,
            requests_per_minute, tokens_per_minute, extra_body, headers, instructions.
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
        checks: GivenChecks | None = None,
        check_timeout: float = DEFAULT_TIMEOUT,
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
        for spec in with_own_keys(specs, server_options.get("headers")):
            # In a panel, `model` is the servers' alone.
            own = None if len(specs) > 1 and str(spec).startswith("local") else model
            made = spec if isinstance(spec, Judge) else make_judge(spec, own, **server_options)
            judges.append(CachedJudge(made, self.cache))
        self.judge: Judge = judges[0] if len(judges) == 1 else Panel(judges, vote=vote)
        self.judge.checks = Checks(checks, check_timeout)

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
        """One score a rollout, in order. Bad input raises InputError before any judge is asked."""
        return loop.run(self._score_all(list(self._read(rows))))

    async def ascore(self, rows: Rows) -> list[Score]:
        return await asyncio.wrap_future(loop.submit(self._score_all(list(self._read(rows)))))

    def stream(self, rows: Rows) -> Iterator[Score]:
        """Like `score` for more rows than fit in memory. Each is checked only as it is read."""
        if self.reward.needs_group:  # A group's rows may be anywhere in the file.
            return iter(self.score(rows))
        return chain.from_iterable(loop.stream(lambda row: self._score([row]), self._read(rows)))

    def check(self, rows: Rows) -> int:
        """Raise InputError at the first row that cannot be scored, else count the rollouts."""
        return sum(len(row.rollouts) for row in self._read(rows))

    def _read(self, rows: Rows) -> Iterator[Group]:
        """Each row, checked, and without its rollouts' reasoning."""
        for row in _as_groups(rows):
            try:
                if not row.rollouts:
                    raise ValueError(
                        "no response: put it in a field `response`, or pass --responses FILE or "
                        "--field response=PATH. In `messages`, it is what "
                        "follows the user's last turn"
                    )
                answers = tuple(r.without_reasoning(self.reasoning) for r in row.rollouts)
                row = row if answers == row.rollouts else row.replace(rollouts=answers)
                if control := self.reward.online_criteria:
                    online_criteria.check_row(row, control, self.judge)
                prepared = self.reward.prepare(row)
                require_checks(self.judge, prepared.rubric)
                self.judge.check(prepared)
            except ValueError as error:
                raise InputError(f"{row.where or f'id {row.id}'}: {error}") from None
            yield row

    async def _score_all(self, rows: list[Group]) -> list[Score]:
        keys = [row.key for row in rows] if self.reward.needs_group else range(len(rows))
        groups = defaultdict(list)
        for key, row in zip(keys, rows, strict=True):
            groups[key].append(row)
        scored = await loop.gather(map(self._score, groups.values()))
        scores = dict(zip(groups, map(iter, scored), strict=True))
        return [
            next(scores[key]) for key, row in zip(keys, rows, strict=True) for _ in row.rollouts
        ]

    async def _score(self, rows: list[Group]) -> list[Score]:
        """`rows` are one group's."""
        if (control := self.reward.online_criteria) and self.judge.writes:
            return await online_criteria.score_group(
                rows, control, self.judge, self._score_as_given
            )
        return await self._score_as_given(rows)

    async def _score_as_given(self, rows: list[Group]) -> list[Score]:
        each = [(row, rollout) for row in rows for rollout in row.rollouts]
        group = rows[0] if len(rows) == 1 else rows[0].replace(rollouts=tuple(r for _, r in each))
        try:
            scores = await self.reward.score_group(self.reward.prepare(group), self.judge)
        except JudgeFailure as failure:
            scores = [Score.unscored(failure) for _ in each]
        for score, (row, rollout) in zip(scores, each, strict=True):
            score.method = self.reward.spec
            score.describe(row, rollout)
        return scores


def shared_between(processes: int, settings: dict[str, Any]) -> dict[str, Any]:
    """One process's part of the limits among a scorer's settings, which are for the whole job."""
    rates = ("requests_per_minute", "tokens_per_minute")
    limits = {name: settings[name] / processes for name in rates if settings.get(name)}
    if settings.get("concurrency"):
        limits["concurrency"] = max(1, settings["concurrency"] // processes)
    return limits


def _as_groups(rows: Rows) -> Iterator[Group]:
    if isinstance(rows, str | PathLike):
        return read_groups(rows)
    if isinstance(rows, Mapping | Group):
        raise InputError("pass a list of rows, not one row")
    records: Iterable[Row | Group] = rows
    if hasattr(rows, "columns") and hasattr(rows, "to_dict"):
        records = rows.to_dict("records")  # Iterating over a DataFrame gives its column names.
    return (to_group(row, number) for number, row in enumerate(records, 1))
