"""Try a client's patterns away from the judges' loop, which one slow pattern would hold up."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from time import thread_time
from typing import Any

import orjson

from rubricate.data import Group, limits
from rubricate.data.patterns import compile_pattern
from rubricate.errors import InputError

COMPILE_SECONDS = MATCH_SECONDS = 0.25
"""CPU time for all of one row's patterns together."""


def compile_in_time(row: Any) -> None:
    """Reading a row compiles its patterns, with no limit on how many, so do that here first."""
    deadline = thread_time() + COMPILE_SECONDS
    for pattern in _patterns(row, limits.NESTING):
        with suppress(ValueError):  # The reader reports it, with its place.
            compile_pattern(pattern)
        if thread_time() > deadline:
            raise InputError(f"a row's patterns took over {COMPILE_SECONDS} s to compile")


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
    deadline = thread_time() + MATCH_SECONDS
    try:
        for pattern in filter(None, patterns):
            for _ in compile_pattern(pattern).finditer(
                group.rollout.response, timeout=limits.PATTERN_SECONDS
            ):
                if thread_time() > deadline:
                    return False
            if thread_time() > deadline:
                return False
    except TimeoutError:
        return False
    return True
