"""The checks that a scorer knows by name, and the processes that run them."""

import asyncio
import inspect
import os
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from os import PathLike
from pathlib import Path
from queue import Empty, LifoQueue
from typing import Any

from rubricate.checks.builtin import BUILT_IN
from rubricate.checks.process import CheckProcess, Source, load
from rubricate.errors import InputError

GivenChecks = Mapping[str, Callable[..., Any]] | str | PathLike[str]
"""Functions by name, or the path of a Python file of them."""

DEFAULT_TIMEOUT = 30.0
MOST_PROCESSES = 8


class Checks:
    def __init__(self, given: GivenChecks | None = None, timeout: float = DEFAULT_TIMEOUT) -> None:
        if not 0 < timeout <= 86_400:
            raise InputError("the checks' timeout must be above zero, and a day at most")
        self.timeout, self._source = timeout, _source(given)
        own = given if isinstance(given, Mapping) else load(self._source)
        self._signatures = {name: _signature(f) for name, f in {**BUILT_IN, **own}.items()}
        self._pools: dict[int, _Pool] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pools": {}}

    def require(self, name: str, args: Mapping[str, Any], place: str) -> None:
        """Raise ValueError unless the check is registered and takes these arguments."""
        if name not in self._signatures:
            raise ValueError(
                f"{place} names the check {name!r}, which is not registered: define it in a file "
                f"for --checks, or pass Scorer(checks=). There are: {', '.join(self._signatures)}"
            )
        try:
            self._signatures[name].bind("", **args)
        except TypeError as error:
            raise ValueError(f"{place}: its `args` do not fit {name!r}: {error}") from None

    async def run(self, name: str, response: str, args: Mapping[str, Any]) -> float:
        """From 0 to 1. Raises JudgeFailure if the check is slow, raises, or returns otherwise."""
        if os.getpid() not in self._pools:  # A fork must not talk to its parent's processes.
            pool = self._pools[os.getpid()] = _Pool(self._source)
            weakref.finalize(self, pool.close, os.getpid())
        pool = self._pools[os.getpid()]
        running = pool.threads.submit(pool.run, name, response, args, self.timeout)
        return await asyncio.wrap_future(running)


class _Pool:
    """Each thread waits on one process. There are no more than cores, so a limit is fair."""

    def __init__(self, source: Source) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.threads = ThreadPoolExecutor(min(MOST_PROCESSES, cores or 1), "rubricate-check")
        self._source = source
        self._idle: LifoQueue[CheckProcess] = LifoQueue()

    def run(self, name: str, response: str, args: Mapping[str, Any], seconds: float) -> float:
        process = self._take()
        try:
            return process.run(name, response, args, seconds)
        finally:
            self._idle.put(process)

    def _take(self) -> CheckProcess:
        with suppress(Empty):
            while not (process := self._idle.get_nowait()).is_alive:
                process.close()
            return process
        return CheckProcess(self._source)

    def close(self, owner: int) -> None:
        while os.getpid() == owner and not self._idle.empty():
            self._idle.get().close()


def _source(given: GivenChecks | None) -> Source:
    if isinstance(given, str | PathLike):
        return Path(given).absolute()
    if not given:
        return None
    if not isinstance(given, Mapping) or not all(map(callable, given.values())):
        raise InputError("`checks` takes functions by name, or the path of a Python file")
    import cloudpickle

    try:
        return bytes(cloudpickle.dumps(dict(given)))
    except Exception as error:
        raise InputError(
            f"checks run in other processes, and these cannot be sent there ({error}): put them "
            "in a file, and pass its path"
        ) from None


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """Without annotations and defaults, which need not pickle."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some functions written in C have none.
        return inspect.signature(lambda *_, **__: None)
    return inspect.Signature(
        [
            p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else None)
            for p in parameters
        ]
    )
