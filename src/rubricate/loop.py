"""The one event loop on which every judge in a process runs.

Connections, locks and limits belong to a loop. Keeping them on a loop of our own lets callers come
from any thread or loop, one after another or at once, and still share one concurrency limit.
"""

import asyncio
import os
import threading
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, Generic, TypeVar

K = TypeVar("K")
S = TypeVar("S")
T = TypeVar("T")

_CHUNK = 64  # Items handed to the loop at once: crossing threads costs more than a cached answer.
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_lock = threading.RLock()  # A finalizer may submit work while this thread holds it.


class per_process(Generic[T]):
    """Like `cached_property`, but neither a fork nor a pickled copy inherits the value.

    Sockets, threads, database connections and calls in flight work only in their own process.
    """

    def __init__(self, make: Callable[[Any], T]) -> None:
        self._make = make

    def __get__(self, owner: object, _: type | None = None) -> T:
        values = vars(owner).setdefault("_per_process", _Unpickled())
        key = self, os.getpid()
        if key not in values:
            values[key] = self._make(owner)
        value: T = values[key]
        return value


class _Unpickled(dict[Any, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return _Unpickled, ()


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    """Start `work` on the judges' loop."""
    with _lock:
        # Keyed by process, because a fork inherits the loop but not the thread that runs it.
        loop = _loops.get(os.getpid())
        if loop is None:
            loop = _loops[os.getpid()] = asyncio.new_event_loop()
            threading.Thread(target=loop.run_forever, name="rubricate", daemon=True).start()
    return asyncio.run_coroutine_threadsafe(work, loop)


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


async def in_parts(
    items: Sequence[S], key: Callable[[S], K], work: Callable[[K, list[S]], Awaitable[list[T]]]
) -> list[T]:
    """Work on the items of each key together, and return a result for each item, in order."""
    keys, parts = list(map(key, items)), defaultdict(list)
    for own, item in zip(keys, items, strict=True):
        parts[own].append(item)
    done = await gather(work(*part) for part in parts.items())
    results = dict(zip(parts, map(iter, done), strict=True))
    return [next(results[own]) for own in keys]


def stream(
    work: Callable[[S], Awaitable[T]],
    items: Iterable[S],
    *,
    ahead: int = 1024,
    size: Callable[[S], int] = lambda _: 1,
) -> Iterator[T]:
    """Yield `work(item)` for each item in order. The sizes of those read early sum to `ahead`."""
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

    try:
        for chunk in chunks(items, _CHUNK, size):
            pending.append(submit(run_chunk(chunk)))
            while pending and (len(pending) * _CHUNK >= ahead or pending[0].done()):
                yield from next_chunk()
        while pending:
            yield from next_chunk()
    finally:
        for future in pending:
            future.cancel()


def chunks(items: Iterable[S], least: int, size: Callable[[S], int]) -> Iterator[list[S]]:
    """The items in lists whose sizes sum to `least` or just over."""
    chunk, total = [], 0
    for item in items:
        chunk.append(item)
        total += size(item)
        if total >= least:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk
