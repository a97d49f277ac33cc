"""Bring each group's samples together, wherever they stand in the input.

Samples wait on disk, so a bad last row stops a run before the judge is paid, each row is parsed
only once, and memory does not grow with the file.
"""

import pickle
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby, islice
from typing import Any

from rubricate.types import Group, Sample, Score

_LONGEST_RUN = 256
_MOST_RUNS = 256
"""A group that is scattered over more places than this is scored in parts."""

_PLACES_OF_EACH_GROUP = f"""
    SELECT group_concat(place) FROM (
        SELECT place, key, (row_number() OVER (PARTITION BY key ORDER BY place) - 1) AS number
        FROM runs
    ) GROUP BY key, number / {_MOST_RUNS} ORDER BY min(place)
"""


def group_key(sample: Sample) -> str:
    """A trainer's name for a group never puts two prompts or rubrics into one request."""
    return f"{sample.task.key} {sample.group}"


class Spool:
    """Stores runs of neighbouring samples from one group. `len` counts the samples."""

    def __init__(self, samples: Iterable[Sample], *, gathers: bool) -> None:
        """Unless it `gathers`, each run counts as a group of its own."""
        # An unnamed database spills to a temporary file, which SQLite removes.
        self._db = sqlite3.connect("", check_same_thread=False)
        self._db.execute("CREATE TABLE runs (place INTEGER PRIMARY KEY, key, items)")
        # These are the scores that were ready before their turn.
        self._db.execute("CREATE TABLE early (place INTEGER PRIMARY KEY, items)")
        self._count = 0
        for key, neighbours in groupby(samples, group_key):
            while run := list(islice(neighbours, _LONGEST_RUN)):
                row = self._count, key if gathers else self._count, pickle.dumps(run)
                self._db.execute("INSERT INTO runs VALUES (?, ?, ?)", row)
                self._count += len(run)

    def __len__(self) -> int:
        return self._count

    def scores(self, score: Callable[[Iterator[Group]], Iterable[list[Score]]]) -> Iterator[Score]:
        """The samples' scores, in their order. `score` yields each group's scores in turn."""
        layouts: deque[dict[int, int]] = deque()

        def groups() -> Iterator[Group]:
            for (listed,) in self._db.execute(_PLACES_OF_EACH_GROUP):
                runs = {n: self._load("runs", n) for n in sorted(map(int, listed.split(",")))}
                layouts.append({place: len(run) for place, run in runs.items()})
                yield Group(tuple(chain.from_iterable(runs.values())))

        with closing(self._db):
            done = 0
            for scores in map(iter, score(groups())):
                first, *later = layouts.popleft().items()
                yield from islice(scores, first[1])
                done += first[1]
                for place, length in later:
                    early = pickle.dumps(list(islice(scores, length)))
                    self._db.execute("INSERT INTO early VALUES (?, ?)", (place, early))
                while waiting := self._load("early", done):
                    yield from waiting
                    done += len(waiting)

    def _load(self, table: str, place: int) -> list[Any]:
        found = self._db.execute(f"SELECT items FROM {table} WHERE place = ?", [place]).fetchone()
        return pickle.loads(found[0]) if found else []
