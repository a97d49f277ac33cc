"""Criteria that code decides. Data only names a check: the user says what each name runs."""

import asyncio
import inspect
import os
import pickle
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any

import cloudpickle

from rubricate import loop
from rubricate.checks.builtin import BUILT_IN
from rubricate.checks.process import CheckProcess, Source, load
from rubricate.errors import InputError, JudgeFailure

GivenChecks = Mapping[str, Callable[..., Any]] | str | PathLike[str]
"""Functions by name, or the path of a Python file of them."""

DEFAULT_TIMEOUT = 30.0
MOST_PROCESSES = 8
_ON_REQUEST = ("row", "transcript")


class Checks:
    """The checks that a scorer knows by name."""

    def __init__(self, given: GivenChecks | None = None, timeout: float = DEFAULT_TIMEOUT) -> None:
        if not 0 < timeout <= 86_400:
            raise InputError("the checks' timeout must be above zero, and a day at most")
        self.timeout, self._source = timeout, _source(given or {})
        own = given if isinstance(given, Mapping) else load(self._source)
        self._signatures = {name: _signature(f) for name, f in {**BUILT_IN, **own}.items()}
        self._has_keys = BUILT_IN.keys() - own.keys()
        self._good_keys: set[str] = set()

    @loop.per_process
    def _threads(self) -> ThreadPoolExecutor:
        """Each thread waits on one process. There are no more than cores, so a limit is fair."""
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return ThreadPoolExecutor(min(MOST_PROCESSES, cores or 1), "rubricate-check")

    @loop.per_process
    def _idle(self) -> list[CheckProcess]:
        return []

    def require(self, name: str, args: Mapping[str, Any], place: str) -> None:
        """Raise ValueError unless the check is registered and can work with these arguments."""
        if name not in self._signatures:
            raise ValueError(
                f"{place} names the check {name!r}, which is not registered: define it in a file "
                f"for --checks, or pass Scorer(checks=). There are: {', '.join(self._signatures)}"
            )
        try:
            self._signatures[name].bind("", **dict.fromkeys(self._requested(name)) | dict(args))
        except TypeError as error:
            raise ValueError(f"{place}: its `args` do not fit {name!r}: {error}") from None
        if name in self._has_keys and (key := repr(args)) not in self._good_keys:
            # A built-in check that fails on an empty response has a bad key, which is no
            # response's fault. It is tried in a check's process, where it can be stopped.
            try:
                self._in_process(name, cloudpickle.dumps(("", dict(args))))
            except JudgeFailure as error:
                raise ValueError(f"{place}: {error}") from None
            self._good_keys.add(key)

    async def run(self, name: str, response: str, args: Mapping[str, Any], **offered: Any) -> float:
        """The check's value, from 0 to 1. It gets those of `offered` that it has a parameter for.

        Raises JudgeFailure if the check is slow, raises, or returns anything else.
        """
        requested = {key: offered[key] for key in self._requested(name)}
        try:
            call = cloudpickle.dumps((response, requested | dict(args)))
        except (pickle.PicklingError, TypeError) as error:
            raise InputError(f"the row cannot be sent to the check {name!r}: {error}") from None
        return await asyncio.wrap_future(self._threads.submit(self._in_process, name, call))

    def _in_process(self, name: str, call: bytes) -> float:
        try:
            process = self._idle.pop()
        except IndexError:
            process = CheckProcess(self._source)
        try:
            return process.run(name, call, self.timeout)
        finally:
            self._idle.append(process)

    def _requested(self, name: str) -> list[str]:
        """The first parameter is the response, whatever it is called."""
        return [key for key in list(self._signatures[name].parameters)[1:] if key in _ON_REQUEST]


def _source(given: GivenChecks) -> Source:
    if isinstance(given, str | PathLike):
        return Path(given).absolute()
    if not isinstance(given, Mapping) or not all(map(callable, given.values())):
        raise InputError("`checks` takes functions by name, or the path of a Python file")
    try:
        return bytes(cloudpickle.dumps(dict(given)))
    except Exception as error:
        raise InputError(
            f"checks run in other processes, and these cannot be sent there ({error}): put them "
            "in a file, and pass its path"
        ) from None


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """The signature without its annotations and defaults, since those need not pickle."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # Some functions written in C have none.
        return inspect.signature(lambda *_, **__: None)
    # `Parameter.empty` marks a required parameter, so it alone is kept.
    kept = ((p, p.default if p.default is p.empty else None) for p in parameters)
    return inspect.Signature([p.replace(annotation=p.empty, default=d) for p, d in kept])
