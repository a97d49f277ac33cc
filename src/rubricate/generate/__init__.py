"""Write rubrics for the rows that have none, and keep everything else in them.

An agent's row that has only an outcome, such as its tests passing, gets criteria for its conduct.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from rubricate import loop
from rubricate.errors import InputError
from rubricate.generate.writing import Material, write_rubric
from rubricate.io import Row, parse_row, response_of, to_task
from rubricate.io.dataset import Key, join, key_of
from rubricate.io.extending import Located, RowExtender, with_id, with_parts
from rubricate.io.rows import GENERATE_ERROR
from rubricate.judges import Judge
from rubricate.rubric import Criterion, Rubric
from rubricate.text.reasoning import Reasoning
from rubricate.types import Sample, Task


class RubricWriter(RowExtender):
    """Adds a `rubric` to rows.

    Args:
        judge: The model that writes, such as `Scorer(...).judge`.
        reasoning: What part of a response the model is not shown. By default "tags".
    """

    def __init__(self, judge: Judge, *, reasoning: Reasoning | None = None) -> None:
        if not judge.writes:
            raise InputError("it takes a model to write rubrics: pass --judge URL --model NAME")
        super().__init__()
        self.judge, self.reasoning = judge, reasoning
        self._materials: dict[tuple[str, str], dict[str | None, Material]] = {}

    def generate(self, rows: Iterable[Row]) -> list[dict[str, Any]]:
        """Each row with a `rubric`, and with `generated_rubric`, which says how it got it."""
        located = [("", row) for row in rows]
        self.collect(located)
        return list(self.stream(located))

    def collect(self, rows: Located, responses: Located = (), limit: int | None = None) -> int:
        """Check and count the rows, and gather each prompt's responses from wherever they are."""
        self._materials, self._started, total = {}, {}, 0
        read = (self._read(number, *row) for number, row in enumerate(rows, 1))
        answered: Iterable[tuple[Sample | Task, list[Any]]] = ((row, []) for _, row in read)
        if responses:  # Only a join needs ids that are unique.
            answered = join(read, (response_of(*row, self.reasoning) for row in responses))
        for row, answers in islice(answered, limit):
            total += 1
            task, own = (row.task, [row]) if isinstance(row, Sample) else (row, [])
            if _has_only_outcomes(task):
                material = self._material(task)
                for answer in (*own, *answers):
                    material.add(answer.rollout)
        if responses:  # A response that answers no row shows only at the end of the join.
            deque(answered, maxlen=0)
        return total

    def stream(self, rows: Located) -> Iterator[dict[str, Any]]:
        """Like `generate`, one at a time, for the rows that `collect` was given."""
        numbered = enumerate(rows, 1)
        read = ((to_task(_afresh(row), n, where), with_id(row, n)) for n, (where, row) in numbered)
        return loop.stream(lambda pair: self._generate_row(*pair), read)

    def _read(self, number: int, where: str, row: Row) -> tuple[Key, Sample | Task]:
        """The response of a row that keeps its rubric is not needed, so it is not read."""
        row = _afresh(row)
        found = parse_row(row, number, where, "none")
        if isinstance(found, Sample):
            is_needed = not found.rubric or (found.rollout.transcript and _has_only_outcomes(found))
            found = parse_row(row, number, where, self.reasoning) if is_needed else found.task
        return key_of(found), found

    def _material(self, task: Task) -> Material:
        """A prompt has one for each reference answer. A row without any goes with the first."""
        known = self._materials.setdefault((task.replace(reference=None).key, str(task.tools)), {})
        if known and not task.reference:
            return next(iter(known.values()))
        if None in known:
            known[task.reference] = known.pop(None)
            known[task.reference].task = task
        return known.setdefault(task.reference, Material(task))

    async def _generate_row(self, task: Task, row: Row) -> dict[str, Any]:
        if task.rubric and not (_has_only_outcomes(task) and self._material(task).is_episode):
            self._count(task, "kept")
            return dict(row)
        material = self._material(task)
        added = await self._once(id(material), lambda: write_rubric(material, self.judge))
        self._count(task, "generated", added["generated_rubric"]["error"])
        return with_parts({**row, **added}, **_beside(task.rubric, added["rubric"]))


def _has_only_outcomes(row: Sample | Task) -> bool:
    return all(criterion.is_outcome for criterion in row.rubric)


def _beside(outcomes: Rubric, written: list[dict[str, Any]]) -> dict[str, Any]:
    """The row's rubric. What was written is scaled, or it could drown the outcomes."""
    worth = sum(weight for weight in outcomes.weights if weight > 0)
    scale = worth / sum(max(0, item["weight"]) for item in written) if worth and written else 1
    added = [Criterion(**item | {"weight": round(item["weight"] * scale, 4)}) for item in written]
    whole = outcomes.extended(added, "Conduct")
    # In parquet, a weight that only some criteria have would be null for the others.
    items = [c.model_dump(mode="json", exclude_defaults=True) | {"weight": c.weight} for c in whole]
    return whole.fields | {"rubric": items}


def _afresh(row: Row) -> Row:
    """An earlier failure must not stop a row from being tried again."""
    return {**row, GENERATE_ERROR: None} if isinstance(row, Mapping) else row
