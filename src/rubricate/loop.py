"""The one event loop on which every judge in a process runs.

Connections, locks and limits belong to a loop. Keeping them on a loop of our own lets callers come
from any thread or loop, one after another or at once, and still share one concurrency limit.
"""

import asyncio
import gc
import os
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import islice
from typing import Any, TypeVar

S = TypeVar("S")
T = TypeVar("T")

_CHUNK = 64  # Items handed to the loop at once: crossing threads costs more than a cached answer.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_lock = threading.RLock()  # A finalizer may submit work while this thread holds it.

_running: set[Future[Any]] = set()
_USUAL_THRESHOLDS = gc.get_threshold()
_BUSY_THRESHOLDS = (  # A first threshold of 0 means never collect.
    _USUAL_THRESHOLDS[0] and max(_USUAL_THRESHOLDS[0], 50_000),
    max(_USUAL_THRESHOLDS[1], 100),
    _USUAL_THRESHOLDS[2],
)


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start `work` on the judges' loop."""
    with _lock:
        # Keyed by process, because a fork inherits the loop but not the thread that runs it.
        loop = _loops.get(os.getpid())
        if loop is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="rubricate", daemon=True).start()
    future = asyncio.run_coroutine_threadsafe(work, loop)
    _collect_rarely_during(future)
    return future


def _collect_rarely_during(future: Future[Any]) -> None:
    """Rollouts in flight are no garbage, and searching them for some takes up to half of the time.

    The collector is the whole process's, so it gets its setting back when the last work ends.
    """

    def ended(done: Future[Any]) -> None:
        _running.discard(done)
        if not _running and gc.get_threshold() == _BUSY_THRESHOLDS:
            gc.set_threshold(*_USUAL_THRESHOLDS)

    _running.add(future)
    if gc.get_threshold() == _USUAL_THRESHOLDS:
        gc.set_threshold(*_BUSY_THRESHOLDS)
    future.add_done_callback(ended)


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on the judges' loop and wait. An interrupt cancels it."""
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()


async def gather(work: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first error cancels the rest, so nothing more is paid for."""
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def stream(
    work: Callable[[S], Awaitable[T]], items: Iterable[S], *, ahead: int = 2048
) -> Iterator[T]:
    """Yield `work(item)` for each item in order, reading at most `ahead` items in advance."""
    pending: deque[Future[list[T]]] = deque()
    broken: Future[list[T]] = Future()

    async def run_chunk(chunk: list[S]) -> list[T]:
        try:
            return await gather(map(work, chunk))
        except Exception as error:
            # Stop now, also while an earlier chunk still waits on a slow request.
            if not broken.done():
                broken.set_exception(error)
            raise

    def next_chunk() -> list[T]:
        wait([pending[0], broken], return_when=FIRST_COMPLETED)
        return (pending.popleft() if pending[0].done() else broken).result()

    remaining = iter(items)
    try:
        while chunk := list(islice(remaining, _CHUNK)):
            pending.append(submit(run_chunk(chunk)))
            while pending and (len(pending) * _CHUNK >= ahead or pending[0].done()):
                yield from next_chunk()
        while pending:
            yield from next_chunk()
    finally:
        for future in pending:
            future.cancel()
