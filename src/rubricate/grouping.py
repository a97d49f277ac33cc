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
        self._db.execute("CREATE TABLE runs (place INTEGER PRIMARY KEY, key)")
        self._db.execute("CREATE TABLE samples (place INTEGER PRIMARY KEY, run)")
        self._db.execute("CREATE TABLE early (place INTEGER PRIMARY KEY, scores)")
        self._count = 0
        for key, neighbours in groupby(samples, group_key):
            while run := list(islice(neighbours, _LONGEST_RUN)):
                place = self._count
                self._db.execute(
                    "INSERT INTO runs VALUES (?, ?)", (place, key if gathers else place)
                )
                self._db.execute("INSERT INTO samples VALUES (?, ?)", (place, pickle.dumps(run)))
                self._count += len(run)

    def __len__(self) -> int:
        return self._count

    def scores(self, score: Callable[[Iterator[Group]], Iterable[list[Score]]]) -> Iterator[Score]:
        """The samples' scores, in their order. `score` yields each group's scores in turn."""
        layouts: deque[dict[int, int]] = deque()

        def groups() -> Iterator[Group]:
            for (listed,) in self._db.execute(_PLACES_OF_EACH_GROUP):
                runs = {place: self._run(place) for place in sorted(map(int, listed.split(",")))}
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
                while waiting := self._early(done):
                    yield from waiting
                    done += len(waiting)

    def _run(self, place: int) -> list[Sample]:
        found = self._db.execute("SELECT run FROM samples WHERE place = ?", [place])
        return list(pickle.loads(found.fetchone()[0]))

    def _early(self, place: int) -> list[Score]:
        """Scores that were ready before their turn, if the run at this place has them."""
        found = self._db.execute("SELECT scores FROM early WHERE place = ?", [place]).fetchone()
        return pickle.loads(found[0]) if found else []
