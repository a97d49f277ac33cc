"""Wrap a judge so that it is never paid for an answer that can be had for free."""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from hashlib import sha256
from statistics import fmean
from typing import Any, TypeVar

import orjson
from pydantic import TypeAdapter

from rubricate.errors import JudgeFailure, JudgeUnavailable, logger
from rubricate.judges import base
from rubricate.judges.base import Answers, Batch, Comparison, Fingerprint, Judge, Request
from rubricate.judges.blame import BlameFinder, InFlight, is_group
from rubricate.llm.cache import Cache
from rubricate.llm.chat import Generation
from rubricate.loop import per_process

T = TypeVar("T")

FAILURES_IN_A_ROW = 50
FRESH_SECONDS = 60.0
"""How long the weights behind an address are taken to stay the same."""
_MOST_KNOWN = 32
_LOGPROB_NOISE = 0.5
_VERDICT_NOISE = 0.25

_BATCH = TypeAdapter(Batch)
_ANSWERS, _SHEETS = TypeAdapter(Answers), TypeAdapter(list[Answers])


class CachedJudge(base.JudgeWrapper):
    """Tries the cache, then a request already in flight, and only then the judge.

    It also stops a run in which nothing but failures come back.
    """

    identity = None  # No second cache needs to keep its answers.

    def __init__(self, judge: Judge, cache: Cache | None = None) -> None:
        super().__init__(judge)
        self.cache = cache
        self._failures = self._from_cache = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedJudge, (self.judge, self.cache), {"checks": self.checks}

    @per_process
    def _in_flight(self) -> InFlight:
        return InFlight()

    @per_process
    def _blame(self) -> BlameFinder:
        return BlameFinder(self.judge)

    @per_process
    def _weights(self) -> "Weights":
        return Weights(self.judge, self.cache)

    async def answer(self, batch: Batch) -> Answers:
        if not self.asks_singly or len(batch.questions) < 2:
            return await self._once("batch", _stored(batch), batch, _ANSWERS.validate_python)
        # Every request runs to its end, so that one failure wastes none of the others.
        singles = (self.answer(replace(batch, questions=(q,))) for q in batch.questions)
        answers = []
        for result in await asyncio.gather(*singles, return_exceptions=True):
            if isinstance(result, BaseException):
                raise result
            answers += result
        return answers

    async def compare(self, comparison: Comparison) -> list[Answers]:
        if not self.compares:
            return await super().compare(comparison)
        stored = list(map(_stored, comparison.batches))
        return await self._once("comparison", stored, comparison, _SHEETS.validate_python)

    async def write(self, generation: Generation) -> str:
        schema = generation.schema.model_json_schema() if generation.schema else None
        asked = {name: value for name, value in vars(generation).items() if name != "typical_reply"}
        return await self._once("writing", asked | {"schema": schema}, generation, str)

    async def _once(self, kind: str, stored: Any, request: Request, load: Callable[[Any], T]) -> T:
        """The answer to a request, which the cache knows by its `kind` and its `stored` form."""
        if self.judge.identity is None:
            uncached: T = await self._blame.ask(request)
            return uncached
        stored_as = orjson.dumps(stored, default=list)

        def key_under(weights: str) -> bytes:
            return sha256(f"{self.judge.identity}{weights}\0{kind}\0".encode() + stored_as).digest()

        key = key_under(await self._weights.name())
        if self.cache and (found := self.cache.get(key)) is not None:
            self._usage.cache_hits += 1
            self._from_cache += 1
            return load(found)

        async def pay_and_keep() -> T:
            result: T = await self._pay(request)
            if self.cache:  # The weights may have changed while the request waited for a restart.
                weights = await self._weights.name(just_answered=True)
                self.cache.put(key_under(weights), self.name, kind, result, stored_as)
            return result

        self._usage.cache_hits += key in self._in_flight
        return copy(await self._in_flight.join(key, pay_and_keep))

    async def _pay(self, request: Request) -> Any:
        before = self._answered
        try:
            result = await self._blame.ask(request)
        except JudgeFailure as failure:
            if failure.cause == "overflow" and is_group(request):
                raise  # It is split, and its parts may well be answered.
            # A run's few hopeless rows all fail last, after their retries. They are no streak if
            # others were answered while they waited.
            counts = failure.blame == "judge" or (failure.cause != "other" and not self._answered)
            self._failures += counts and before == self._answered
            if self._failures < FAILURES_IN_A_ROW:
                raise
            raise JudgeUnavailable(
                f"the judge {self.name} failed {self._failures} times in a row, so check the "
                f"server and the model. The last failure: {failure}"
            ) from None
        self._failures = 0
        return result

    @property
    def _answered(self) -> int:
        return self._from_cache + self._blame.answered


def _stored(batch: Batch) -> dict[str, Any]:
    """Fields that version 1 of the cache lacks are left out when empty, so its keys still fit."""
    unused = [name for name in ("briefing", "outcomes") if not getattr(batch, name)]
    return {name: v for name, v in vars(batch).items() if name not in unused} | {"recorded": None}


def answered_in(cache: Cache) -> Iterator[tuple[str, Batch, Answers]]:
    """Every batch in the cache, alone or compared, between its judge's name and its answers."""
    for judge, batch, answers in cache.entries("batch"):
        yield judge, _BATCH.validate_python(batch), _ANSWERS.validate_python(answers)
    for judge, batches, sheets in cache.entries("comparison"):
        for batch, answers in zip(batches, sheets, strict=True):
            yield judge, _BATCH.validate_python(batch), _ANSWERS.validate_python(answers)


def same_weights(a: Fingerprint, b: Fingerprint) -> bool:
    """A busy server does not repeat itself to the last digit, so some noise is allowed."""
    if a["model"] != b["model"]:
        return False
    gaps = []
    for (token, top), (other, other_top) in zip(a["tokens"], b["tokens"], strict=False):
        gaps += [abs(top[t] - other_top[t]) for t in top.keys() & other_top.keys()]
        if token != other:  # From here on they continue different texts.
            break
    if a["tokens"] and b["tokens"]:
        return bool(gaps) and fmean(gaps) <= _LOGPROB_NOISE
    differing = sum(x != y for x, y in zip(a["verdicts"], b["verdicts"], strict=False))
    return differing <= _VERDICT_NOISE * len(a["verdicts"])


class Weights:
    """Names the weights behind an address, so that the cache gives no other model's answers."""

    def __init__(self, judge: Judge, cache: Cache | None) -> None:
        self.judge, self.cache = judge, cache
        self._key = sha256(f"{judge.identity}\0weights".encode()).digest()
        self._name: str | None = None
        self._fresh_until, self._was_down = 0.0, False
        self._shared = InFlight()

    async def name(self, *, just_answered: bool = False) -> str:
        stale = time.monotonic() >= self._fresh_until or (self._was_down and just_answered)
        if self._name is None or stale:
            self._name = await self._shared.join(None, self._look)
            self._fresh_until = time.monotonic() + FRESH_SECONDS
        return self._name

    async def _look(self) -> str:
        if self.cache is None:
            return ""
        known: dict[str, Fingerprint] = self.cache.get(self._key) or {}
        self._was_down, new = False, secrets.token_hex(8)
        try:
            found = await self.judge.fingerprint()
        except JudgeUnavailable:
            # No other model is there, so a finished run can be repeated with its server off.
            self._was_down = True
            return self._name or next(iter(known), new)
        except JudgeFailure as failure:
            if self._name is None:
                logger.warning(
                    f"Cannot tell which weights serve as {self.judge.name}, so the answers that "
                    f"earlier runs cached are not used: {failure}"
                )
            return self._name or new
        if found is None:
            return ""
        known = self.cache.get(self._key) or {}  # Another process may have named them meanwhile.
        name = next((name for name, seen in known.items() if same_weights(seen, found)), new)
        latest_first = {name: found} | dict(list(known.items())[:_MOST_KNOWN])
        self.cache.put(self._key, self.judge.name, "weights", latest_first, b"")
        return name
