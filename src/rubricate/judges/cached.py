"""Wrap a judge so that it is never paid for an answer that can be had for free."""

import asyncio
from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from hashlib import sha256
from typing import Any, TypeVar

import orjson
from pydantic import BaseModel

from rubricate.data import Group
from rubricate.errors import JudgeFailure, JudgeUnavailable
from rubricate.judges.base import Judge, Usage
from rubricate.judges.cache import Cache, to_answers
from rubricate.judges.literal import claims_of, find_patterns, from_claims, settled_by_patterns
from rubricate.judges.questions import Answer, Batch, Generation

T = TypeVar("T")

FAILURES_IN_A_ROW = 50


class CachedJudge(Judge):
    """Tries patterns, then the cache, then a request already in flight, and only then the judge.

    It also stops a run in which nothing but failures come back.
    """

    def __init__(self, judge: Judge, cache: Cache | None = None) -> None:
        super().__init__()
        self.judge, self.cache = judge, cache
        self.name, self.caveat = judge.name, judge.caveat
        self.literal, self.writes = judge.literal, judge.writes
        self._in_flight: dict[bytes, _Shared] = {}
        self._failures = self._answered = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedJudge, (self.judge, self.cache)

    @property
    def usage(self) -> Usage:
        return self.judge.usage + self._usage

    def check(self, group: Group) -> None:
        self.judge.check(group)

    async def close(self) -> None:
        await self.judge.close()

    async def answer(self, batch: Batch) -> list[Answer | None]:
        if self.literal or not any(c.pattern for q in batch.questions for c in q.claims):
            return await self._ask(batch)
        found = find_patterns(batch, claims_of(batch.questions))
        unsettled = tuple(q for q in batch.questions if not settled_by_patterns(q))
        replies = iter(await self._ask(replace(batch, questions=unsettled)) if unsettled else ())
        answers = []
        for question in batch.questions:
            by_pattern = from_claims(question, found)
            answer = by_pattern if settled_by_patterns(question) else next(replies)
            if answer and by_pattern and question.kind == "yes_no" and not by_pattern.yes:
                answer = by_pattern  # One part that fails its pattern fails the whole.
            answers.append(answer)
        return answers

    async def write(self, generation: Generation) -> str:
        schema = _json_schema(generation.schema) if generation.schema else None
        request = orjson.dumps(vars(generation) | {"schema": schema}, default=list)
        return await self._once("writing", request, partial(self.judge.write, generation), str)

    async def _ask(self, batch: Batch) -> list[Answer | None]:
        if self.judge.identity is None:
            return await self.judge.answer(batch)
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
        return await self._once("batch", request, partial(self.judge.answer, batch), to_answers)

    async def _once(
        self, kind: str, request: bytes, ask: Callable[[], Awaitable[T]], load: Callable[[Any], T]
    ) -> T:
        key = sha256(f"{self.judge.identity}\0{kind}\0".encode() + request).digest()
        if self.cache and (stored := self.cache.get(key)) is not None:
            self._usage.cache_hits += 1
            self._answered += 1
            return load(stored)
        shared = self._in_flight.get(key)
        if shared:
            self._usage.cache_hits += 1
        else:
            shared = self._in_flight[key] = _Shared(
                self._pay(key, kind, request, ask, self._answered)
            )
        shared.waiting += 1
        try:
            result: T = await asyncio.shield(shared.task)
            return copy(result)
        finally:
            shared.waiting -= 1
            if not shared.waiting:
                del self._in_flight[key]
                shared.task.cancel()

    async def _pay(
        self, key: bytes, kind: str, request: bytes, ask: Callable[[], Awaitable[T]], answered: int
    ) -> T:
        try:
            result = await ask()
        except JudgeFailure as failure:
            # A run's few hopeless rows all fail last, after their retries. They are no streak if
            # others were answered while they waited.
            counts = failure.blame == "judge" or not self._answered
            self._failures += counts and answered == self._answered
            if self._failures >= FAILURES_IN_A_ROW:
                raise JudgeUnavailable(
                    f"the judge {self.name} failed {self._failures} times in a row, so check the "
                    f"server and the model. The last failure: {failure}"
                ) from None
            raise
        self._failures, self._answered = 0, self._answered + 1
        if self.cache:
            self.cache.put(key, self.name, kind, result, request)
        return result


class _Shared:
    """One call that several rows wait for. It is cancelled only when none is left."""

    def __init__(self, call: Awaitable[Any]) -> None:
        self.task = asyncio.ensure_future(call)
        self.waiting = 0


@lru_cache(maxsize=256)  # Making one costs more than the rest of a request.
def _json_schema(model: type[BaseModel]) -> dict[str, Any]:
    return model.model_json_schema()
