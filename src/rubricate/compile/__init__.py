"""Turn checklists into dimensions: the stages of a good answer, each with a failure clause."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from rubricate import formulas, loop
from rubricate.compile.dimensions import grouped_by_words, written
from rubricate.errors import InputError, JudgeFailure, input_at
from rubricate.io import Row, is_score, pick, to_score, to_task
from rubricate.io.extending import Located, RowExtender, with_id, with_parts
from rubricate.io.rows import DIMENSIONS
from rubricate.judges import Judge
from rubricate.rewards.base import NO_RUBRIC
from rubricate.rubric import Dimension
from rubricate.types import Task

COMPILED_FORMAT = 1


class Compiler(RowExtender):
    """Adds `dimensions` to rows, and keeps everything else in them.

    Args:
        judge: The model that writes, such as `Scorer(...).judge`. With none, or one that cannot
            write, criteria are grouped verbatim by the words that they share.
        count: A fixed number of dimensions. By default 2 to 5.
        verbatim: Only group: no rewriting and no clauses.
        overwrite: Also compile rows that already have dimensions.
    """

    def __init__(
        self,
        judge: Judge | None = None,
        *,
        count: int | None = None,
        verbatim: bool = False,
        overwrite: bool = False,
    ) -> None:
        if count is not None and count < 1:
            raise InputError("the number of dimensions must be at least 1")
        super().__init__()
        self.writer = judge if judge and judge.writes else None
        self.count, self.verbatim, self.overwrite = count, verbatim, overwrite

    def compile(self, rows: Iterable[Row]) -> list[dict[str, Any]]:
        """Each row with `dimensions`, and with `compiled`, which says how it got them."""
        located = [("", row) for row in rows]
        self.check(located)
        return list(self.stream(located))

    def check(self, rows: Located) -> int:
        return sum(1 for _ in self._tasks(rows))

    def stream(self, rows: Located) -> Iterator[dict[str, Any]]:
        """Like `compile`, for the rows of `read_rows`, one at a time."""
        self._started = {}
        return loop.stream(lambda pair: self._compile_row(*pair), self._tasks(rows))

    def _tasks(self, rows: Located) -> Iterator[tuple[Task, Row]]:
        # Neither an earlier failure nor the dimensions that are to be replaced may stop a row.
        afresh: Row = {"compiled.error": None} | ({"dimensions": []} if self.overwrite else {})
        for number, (where, row) in enumerate(rows, 1):
            task = to_task({**row, **afresh} if isinstance(row, Mapping) else row, number, where)
            if self.overwrite:
                task = task.replace(rubric=replace(task.rubric, dimensions=()))
            with input_at(task.where):
                if not task.rubric:
                    raise ValueError(f"the rubric is empty, or there is {NO_RUBRIC}")
                if self.writer and not task.rubric.dimensions:
                    self.writer.check(task.rubric)
            yield task, with_id(row, number)

    async def _compile_row(self, task: Task, row: Row) -> dict[str, Any]:
        if task.rubric.dimensions:
            self._count(task, "kept")
            return dict(row)
        added = await self._once(task.key, lambda: self._added_fields(task))
        error, repaired = added["compiled"]["error"], added["compiled"]["repaired"]
        self._count(task, "repaired" if repaired else "compiled", error)
        if error and pick(row, DIMENSIONS) is not None:
            return dict(row)  # A failure must not cost the dimensions that it was to replace.
        if is_score(row):  # It keeps its evidence, so that the `recorded` judge can replay it.
            given = to_score(task.where, row).given | {"dimensions": added["dimensions"]}
            return {**row, **added, "given": given, "dimensions": []}
        return with_parts(row, dimensions=added["dimensions"]) | added

    async def _added_fields(self, task: Task) -> dict[str, Any]:
        dimensions, repaired, error = list[Dimension](), False, ""
        try:
            if self.writer:
                dimensions, repaired = await written(task, self.writer, self.count, self.verbatim)
            else:
                dimensions = grouped_by_words(task, self.count)
        except JudgeFailure as failure:
            error = str(failure)
        weights = formulas.dimension_weights(task.rubric.weights, [d.criteria for d in dimensions])
        return {
            "dimensions": [
                dimension.model_dump(mode="json", exclude_none=True) | {"weight": weight}
                for dimension, weight in zip(dimensions, weights, strict=True)
            ],
            "compiled": {
                "version": COMPILED_FORMAT,
                "by": self.writer.name if self.writer else "shared words",
                "verbatim": self.verbatim or not self.writer,
                "repaired": repaired,
                "error": error,
            },
        }
