"""Write rubrics for the rows that have none, and keep everything else in them."""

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
from rubricate.text.reasoning import Reasoning
from rubricate.types import Message, Sample, Task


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
        self._materials: dict[tuple[Message, ...], dict[str | None, Material]] = {}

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
            if not task.rubric:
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
        task = to_task(row, number, where)
        return key_of(task), task if task.rubric else parse_row(row, number, where, self.reasoning)

    def _material(self, task: Task) -> Material:
        """A prompt has one for each reference answer. A row without any goes with the first."""
        known = self._materials.setdefault(task.prompt, {})
        if known and not task.reference:
            return next(iter(known.values()))
        if None in known:
            known[task.reference] = known.pop(None)
            known[task.reference].reference = task.reference
        return known.setdefault(task.reference, Material(task.prompt, task.reference))

    async def _generate_row(self, task: Task, row: Row) -> dict[str, Any]:
        if task.rubric:
            self._count(task, "kept")
            return dict(row)
        material = self._material(task)
        added = await self._once(id(material), lambda: write_rubric(material, self.judge))
        self._count(task, "generated", added["generated_rubric"]["error"])
        return with_parts(row, rubric=added["rubric"]) | added


def _afresh(row: Row) -> Row:
    """An earlier failure must not stop a row from being tried again."""
    return {**row, GENERATE_ERROR: None} if isinstance(row, Mapping) else row
