"""Wrap a judge so that it is never paid for an answer that can be had for free."""

import asyncio
import os
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import lru_cache
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import BaseModel

from rubricate.errors import JudgeFailure, JudgeUnavailable
from rubricate.judges.base import Judge, Usage
from rubricate.judges.blame import BlameFinder
from rubricate.judges.cache import Cache, to_answers
from rubricate.judges.in_flight import InFlight
from rubricate.judges.questions import Answer, Answers, Batch, Comparison, Generation
from rubricate.judges.weights import Weights
from rubricate.rubric import Rubric
from rubricate.types import Rollout

T = TypeVar("T")

FAILURES_IN_A_ROW = 50


class CachedJudge(Judge):
    """Tries the cache, then a request already in flight, and only then the judge.

    It also stops a run in which nothing but failures come back.
    """

    def __init__(self, judge: Judge, cache: Cache | None = None) -> None:
        super().__init__()
        self.judge, self.cache = judge, cache
        self.name, self.caveat = judge.name, judge.caveat
        self.literal, self.writes, self.replays = judge.literal, judge.writes, judge.replays
        self.compares = judge.compares
        self._processes: dict[int, _Process] = {}
        self._failures = self._from_cache = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedJudge, (self.judge, self.cache), {"checks": self.checks}

    @property
    def usage(self) -> Usage:
        return self.judge.usage + self._usage

    def check(self, rubric: Rubric, rollout: Rollout | None = None) -> None:
        self.judge.check(rubric, rollout)

    def alongside(self, model: Judge) -> Judge:
        return self.judge.alongside(model)

    async def close(self) -> None:
        await self.judge.close()

    async def answer(self, batch: Batch) -> list[Answer | None]:
        return await self._ask(batch)

    async def compare(self, comparison: Comparison) -> list[Answers]:
        if not self.compares:
            return await super().compare(comparison)
        batches = [vars(batch) | {"recorded": None} for batch in comparison.batches]
        request = orjson.dumps(batches, default=list)
        return await self._once(
            "comparison", request, comparison, lambda stored: list(map(to_answers, stored))
        )

    async def write(self, generation: Generation) -> str:
        schema = _json_schema(generation.schema) if generation.schema else None
        asked = {name: value for name, value in vars(generation).items() if name != "typical_reply"}
        request = orjson.dumps(asked | {"schema": schema}, default=list)
        return await self._once("writing", request, generation, str)

    async def _ask(self, batch: Batch) -> list[Answer | None]:
        if self.judge.identity is None:
            uncached: list[Answer | None] = await self._process.blame.ask(batch)
            return uncached
        if self.judge.asks_singly and len(batch.questions) > 1:
            # Every request runs to its end, so that one failure wastes none of the others.
            results = await asyncio.gather(
                *(self._ask(replace(batch, questions=(q,))) for q in batch.questions),
                return_exceptions=True,
            )
            answers = []
            for result in results:
                if isinstance(result, BaseException):
                    raise result
                answers += result
            return answers
        request = orjson.dumps(vars(batch) | {"recorded": None}, default=list)
        return await self._once("batch", request, batch, to_answers)

    async def _once(
        self,
        kind: str,
        stored_as: bytes,
        request: Batch | Comparison | Generation,
        load: Callable[[Any], T],
    ) -> T:
        weights = await self._weights()
        key = self._key(weights, kind, stored_as)
        if self.cache and (stored := self.cache.get(key)) is not None:
            self._usage.cache_hits += 1
            self._from_cache += 1
            return load(stored)

        async def pay_and_keep() -> T:
            result: T = await self._pay(request)
            if self.cache:  # The weights may have changed while the request waited for a restart.
                now = await self._weights(just_answered=True)
                kept_under = key if now == weights else self._key(now, kind, stored_as)
                self.cache.put(kept_under, self.name, kind, result, stored_as)
            return result

        in_flight = self._process.in_flight
        self._usage.cache_hits += key in in_flight
        return copy(await in_flight.join(key, pay_and_keep))

    async def _weights(self, *, just_answered: bool = False) -> str:
        weights = self._process.weights
        return await weights.name(just_answered=just_answered) if weights else ""

    def _key(self, weights: str, kind: str, stored_as: bytes) -> bytes:
        return sha256(f"{self.judge.identity}{weights}\0{kind}\0".encode() + stored_as).digest()

    async def _pay(self, request: Batch | Comparison | Generation) -> Any:
        blame, before = self._process.blame, self._answered
        try:
            result = await blame.ask(request)
        except JudgeFailure as failure:
            # A run's few hopeless rows all fail last, after their retries. They are no streak if
            # others were answered while they waited.
            counts = failure.blame == "judge" or not self._answered
            self._failures += counts and before == self._answered
            if self._failures < FAILURES_IN_A_ROW:
                raise
            if failure.blame == "response" and await blame.answers_control(request):
                self._failures = 0
                raise
            raise JudgeUnavailable(
                f"the judge {self.name} failed {self._failures} times in a row, so check the "
                f"server and the model. The last failure: {failure}"
            ) from None
        self._failures = 0
        return result

    @property
    def _answered(self) -> int:
        return self._from_cache + self._process.blame.answered

    @property
    def _process(self) -> "_Process":
        if os.getpid() not in self._processes:
            weights = Weights(self.judge, self.cache) if self.cache else None
            self._processes[os.getpid()] = _Process(InFlight(), BlameFinder(self.judge), weights)
        return self._processes[os.getpid()]


class _Process(NamedTuple):
    """What a fork must not inherit: the parent's calls never finish in the child."""

    in_flight: InFlight
    blame: BlameFinder
    weights: Weights | None


@lru_cache(maxsize=256)  # Making one costs more than the rest of a request.
def _json_schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema()
