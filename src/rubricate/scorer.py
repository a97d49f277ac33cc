"""The one way from rows to scores."""

import asyncio
import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, Self, get_args

from rubricate import loop
from rubricate.checks import DEFAULT_TIMEOUT, Checks, GivenChecks
from rubricate.errors import InputError, JudgeFailure, input_at, logger
from rubricate.grouping import Spool, group_key
from rubricate.io import Dataset, Row, parse_row
from rubricate.io.rows import NO_RESPONSE, refuse_unread_rubric
from rubricate.judges import Cache, CachedJudge, Judge, Panel, Usage, make_judge
from rubricate.llm.budget import Budget
from rubricate.llm.endpoint import with_own_keys
from rubricate.rewards import Reward, make_reward, online_criteria
from rubricate.rewards.evidence import require_outcomes
from rubricate.routes import LIMITS, GivenRoutes, Routes, as_specs, place, read_routes
from rubricate.text.reasoning import Reasoning
from rubricate.types import Group, Sample, Score, Task

Rows = Iterable[Row | Task | Sample | Group] | str | PathLike[str]
"""Samples, rows in any supported format, or the path of a file of rows."""

_SERVER_OPTIONS = {"per_criterion", "reasons", "extra_body", "headers", "instructions", *LIMITS}

_WITHOUT_RUBRIC = (
    "{:,} of {:,} rows have no rubric, so they are scored without one. If it is under another "
    "name, pass --field rubric=PATH."
)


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
        routes: The arguments above for each `data_source`, or the path of a YAML file of them.
        max_judge_tokens: A request that could take the judges past this raises CapReached.
        processes: How many processes have a copy. Each gets its part of the limits and the cap.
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
        cache: str | PathLike[str] | Cache | None = None,
        vote: bool = False,
        checks: GivenChecks | None = None,
        check_timeout: float = DEFAULT_TIMEOUT,
        routes: GivenRoutes | None = None,
        max_judge_tokens: int | Budget | None = None,
        processes: int = 1,
        **server_options: Any,
    ) -> None:
        if reasoning not in (None, *get_args(Reasoning)):
            raise InputError(f"reasoning must be one of {', '.join(get_args(Reasoning))}")
        if unknown := server_options.keys() - _SERVER_OPTIONS:
            raise InputError(
                f"Scorer has no option {unknown.pop()!r}. A reward's options go with its name, as "
                'in reward="fork:beta=1.25"'
            )
        self.reward, self.reasoning = make_reward(reward), reasoning
        self.cache = cache if cache is None or isinstance(cache, Cache) else Cache(cache)
        self._alone = False
        self._warned: set[str] = set()  # The copies that `using` and `alone` make share it.
        self._routes: Routes[Scorer] = Routes()
        budget = max_judge_tokens
        budget = budget if isinstance(budget, Budget) else Budget(budget, processes)
        if routes is not None:
            shared = {"reward": reward, "judge": judge, "model": model, "vote": vote}
            of_checks = {"checks": checks, "check_timeout": check_timeout}
            of_the_run = {"cache": self.cache, "max_judge_tokens": budget}
            inherited = {**shared, **of_checks, **of_the_run, **server_options}
            self._routes = _scorers(read_routes(routes, inherited))
            self.judge: Judge = self.judges[0]
            return
        specs = as_specs(judge) if self.reward.needs_judge else ["rules"]
        self.judge_was_chosen = bool(specs[0])
        self.is_local = any(str(spec or "local").startswith("local") for spec in specs)
        if budget.cap is not None and any(isinstance(spec, Judge) for spec in specs):
            raise InputError("`max_judge_tokens` cannot count for a Judge object: pass its address")
        server_options["budget"] = budget
        judges = []
        for spec in with_own_keys(specs, server_options.get("headers")):
            # In a panel, `model` is the servers' alone.
            name = None if len(specs) > 1 and str(spec).startswith("local") else model
            made = spec if isinstance(spec, Judge) else make_judge(spec, name, **server_options)
            judges.append(CachedJudge(made, self.cache))
        self.judge = judges[0] if len(judges) == 1 else Panel(judges, vote=vote)
        self.judge.checks = Checks(checks, check_timeout)

    @property
    def routes(self) -> "Routes[Scorer]":
        """The scorer of each source, which has its reward and judge. Without routes it is this."""
        return self._routes or Routes(default=self)

    @property
    def judges(self) -> list[Judge]:
        return list(dict.fromkeys(route.judge for route in self.routes.values()))

    @property
    def is_routed(self) -> bool:
        return bool(self._routes)

    @property
    def usage(self) -> Usage:
        """Requests and tokens so far."""
        return sum((judge.usage for judge in self.judges), Usage())

    def using(self, reward: str | Reward) -> Self:
        """A scorer with another reward, which shares this one's judge, cache, limits and usage."""
        if self.is_routed:
            raise InputError("this needs one reward and one judge: pass a scorer without `routes`")
        other = copy.copy(self)
        other.reward = make_reward(reward)
        return other

    def alone(self) -> Self:
        """A scorer that grades each rollout as a group of one, so that no score is relative."""
        other = copy.copy(self)
        other._alone = True
        return other

    @property
    def needs_group(self) -> bool:
        """Whether a rollout's reward depends on the others in its group."""
        return not self._alone and any(r.reward.needs_group(r.judge) for r in self.routes.values())

    def score(self, rows: Rows) -> list[Score]:
        """One score a rollout, in order. Bad input raises InputError before any judge is asked."""
        return loop.run(self._score_all(list(self.samples(rows))))

    async def ascore(self, rows: Rows) -> list[Score]:
        return await asyncio.wrap_future(loop.submit(self._score_all(list(self.samples(rows)))))

    def stream(self, rows: Rows | Spool) -> Iterator[Score]:
        """Like `score`, for more rows than fit in memory."""
        spool = rows if isinstance(rows, Spool) else self.spool(rows)
        return spool.scores(
            lambda groups: loop.stream(self.score_group, groups, size=lambda g: len(g.samples))
        )

    def spool(self, rows: Rows) -> Spool:
        """Check all the rows, and keep their samples on disk for `stream`."""
        return Spool(self.samples(rows), gathers=self.needs_group)

    def samples(self, rows: Rows) -> Iterator[Sample]:
        """Each row's sample, checked."""
        for row in self._checked(rows):
            if isinstance(row, Task):
                raise InputError(f"{place(row)}: {NO_RESPONSE}")
            yield row

    def check(self, rows: Rows) -> int:
        """Count the rows, or raise InputError at the first bad one. A task needs no response."""
        return sum(1 for _ in self._checked(rows))

    async def score_group(self, group: Group) -> list[Score]:
        """The scores of samples that have been checked. It runs on the judges' loop."""
        if self._alone and len(group.samples) > 1:
            each = await loop.gather(self.score_group(Group((s,))) for s in group.samples)
            return [score for [score] in each]
        if self.is_routed:
            return await loop.in_parts(group.samples, self.routes.of, Scorer._score_all)
        if (control := self.reward.online_criteria) and self.judge.writes:
            return await online_criteria.score_group(group, control, self.judge, self._score)
        return await self._score(group)

    def _read(self, rows: Rows) -> Iterator[Sample | Task]:
        if isinstance(rows, str | PathLike):
            rows = Dataset(rows)
        if isinstance(rows, Dataset):
            yield from replace(rows, reasoning=rows.reasoning or self.reasoning).rows()
            return
        if isinstance(rows, Mapping | Task | Sample | Group):
            raise InputError("pass a list of rows, not one row")
        records = rows
        if hasattr(rows, "columns") and hasattr(rows, "to_dict"):
            records = rows.to_dict("records")  # Iterating over a DataFrame gives its column names.
        for number, row in enumerate(records, 1):
            if isinstance(row, Group):
                yield from row.samples
            elif isinstance(row, Task | Sample):
                yield row
            else:
                yield parse_row(row, number, reasoning=self.reasoning)

    def _checked(self, rows: Rows) -> Iterator[Sample | Task]:
        """Each row, checked. The first time that any have no rubric, it warns at their end."""
        total = bare = 0
        for row in self._read(rows):
            route = self.routes.of(row)
            route._check_row(row)
            total, bare = total + 1, bare + (route.reward.needs_judge and not row.rubric)
            yield row
        if bare and _WITHOUT_RUBRIC not in self._warned:
            self._warned.add(_WITHOUT_RUBRIC)
            logger.warning(_WITHOUT_RUBRIC.format(bare, total))

    def _check_row(self, row: Sample | Task) -> None:
        task, rollout = (row, None) if isinstance(row, Task) else (row.task, row.rollout)
        with input_at(place(task)):
            if control := self.reward.online_criteria:
                online_criteria.check_row(row.columns, control, self.judge)
            if self.reward.needs_judge:
                refuse_unread_rubric(task)
            self.reward.check(task, self.judge)
            rubric = self.reward.judged_rubric(task)
            require_outcomes(self.judge, rubric, row if isinstance(row, Sample) else None)
            self.judge.check(rubric, rollout)

    async def _score_all(self, samples: Sequence[Sample]) -> list[Score]:
        return await loop.in_parts(
            samples, group_key, lambda _, own: self.score_group(Group(tuple(own)))
        )

    async def _score(self, group: Group) -> list[Score]:
        judged = tuple(s.with_rubric(self.reward.judged_rubric(s.task)) for s in group.samples)
        try:
            scores = await self.reward.score_group(Group(judged), self.judge)
        except JudgeFailure as failure:
            scores = [Score.unscored(failure) for _ in group.samples]
        method = self.reward.spec
        return [score.of(s, method) for score, s in zip(scores, group.samples, strict=True)]


def _scorers(routes: dict[str, dict[str, Any]]) -> Routes[Scorer]:
    """Routes that differ only in their reward get one judge, so a local model loads once."""
    scorers, made = Routes[Scorer](), dict[str, Scorer]()
    for source, settings in routes.items():
        with input_at(f"the route {source!r}"):
            reward = make_reward(settings.pop("reward"))
            key = repr((reward.needs_judge, settings))
            made[key] = made.get(key) or Scorer(reward, **settings)
            scorers[source] = made[key].using(reward)
    return scorers
