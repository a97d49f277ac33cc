"""Run a model on a thread of its own, on whatever is waiting for it."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

from rubricate.errors import JudgeUnavailable

T = TypeVar("T")


class Model(Protocol):
    responses_at_once: int
    """1 on a CPU, which gains nothing from more, so that no answer depends on its neighbours."""
    tokens_at_once: int

    def run(self, jobs: Sequence[Any]) -> Sequence[Any]:
        """One result a job. A job's `len` is its size in tokens."""


M = TypeVar("M", bound=Model)


class ModelThread(Generic[M]):
    """Loads the model on first use, and pickles without it."""

    def __init__(self, load: Callable[[], M]) -> None:
        self._load = load
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._thread = ThreadPoolExecutor(1, "rubricate-model")
        self._started: asyncio.Future[tuple[M, asyncio.Semaphore]] | None = None
        self._waiting: list[tuple[Any, asyncio.Future[Any]]] = []
        self._draining: asyncio.Task[None] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return ModelThread, (self._load,)

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[M]:
        """Held for one response, so that responses finish in order and not all at the end."""
        if self._process != os.getpid():  # A fork inherits neither the thread nor the loop.
            self._reset()
        if self._started is None or (self._started.done() and self._started.exception()):
            self._started = asyncio.ensure_future(self._start())
        model, turns = await asyncio.shield(self._started)
        async with turns:
            yield model

    async def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do other slow work on the model's thread, which alone may use its tokenizer."""
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._thread, partial(work, *arguments))

    async def run(self, model: M, jobs: Sequence[Any]) -> list[Any]:
        results = [asyncio.get_running_loop().create_future() for _ in jobs]
        self._waiting += zip(jobs, results, strict=True)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.ensure_future(self._drain(model))
        return await asyncio.gather(*results)

    async def _start(self) -> tuple[M, asyncio.Semaphore]:
        model = await self.call(self._load)
        return model, asyncio.Semaphore(model.responses_at_once)

    async def _drain(self, model: M) -> None:
        while self._waiting:
            waiting, self._waiting = self._waiting, []
            # Jobs of like size need the least padding.
            waiting.sort(key=lambda entry: len(entry[0]))
            while waiting:
                count = max(1, model.tokens_at_once // len(waiting[-1][0]))
                live = [entry for entry in waiting[-count:] if not entry[1].done()]
                del waiting[-count:]
                if live:
                    await self._settle(model, live)

    async def _settle(self, model: M, entries: list[tuple[Any, asyncio.Future[Any]]]) -> None:
        try:
            results = await self.call(model.run, [job for job, _ in entries])
        except Exception as error:
            failure = JudgeUnavailable(f"the local model failed: {error}")
            failure.__cause__ = error
            results = [failure] * len(entries)
        for (_, future), result in zip(entries, results, strict=True):
            if not future.done():
                failed = isinstance(result, Exception)
                (future.set_exception if failed else future.set_result)(result)
