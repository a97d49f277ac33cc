"""Try a client's patterns away from the judges' loop, which one slow pattern would hold up."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from time import thread_time
from typing import Any

import orjson

from rubricate import limits
from rubricate.errors import InputError, JudgeFailure
from rubricate.text.patterns import compile_pattern, find_spans
from rubricate.types import Group

SECONDS = 0.25
"""CPU time for all of one row's patterns together, to compile and again to match."""


def compile_in_time(row: Any) -> None:
    """Reading a row compiles its patterns, with no limit on how many, so do that here first."""
    if not _in_time(_compile, list(_patterns(row, limits.NESTING))):
        raise InputError(f"a row's patterns took over {SECONDS} s to compile")


def _compile(pattern: str) -> None:
    with suppress(ValueError):  # The reader reports it, with its place.
        compile_pattern(pattern)


def _patterns(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str) and "pattern" in value:
        with suppress(orjson.JSONDecodeError):
            value = orjson.loads(value)
    if not depth:
        return
    if isinstance(value, list):
        for item in value:
            yield from _patterns(item, depth - 1)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            if name in ("pattern", "fails_pattern") and isinstance(item, str):
                yield item
            elif name != "response":
                yield from _patterns(item, depth - 1)


def match_in_time(group: Group) -> bool:
    patterns = [c.pattern for c in group.rubric] + [
        d.fails_pattern for d in group.rubric.dimensions
    ]
    search = partial(find_spans, text=group.rollout.response)
    try:
        return _in_time(search, list(filter(None, patterns)))
    except JudgeFailure:
        return False


def _in_time(work: Callable[[str], object], patterns: list[str]) -> bool:
    # A garbage collection counts as this thread's time, so being slow once proves nothing.
    for _ in range(2):
        deadline = thread_time() + SECONDS
        for pattern in patterns:
            work(pattern)
            if thread_time() > deadline:
                break
        else:
            return True
    return False
