"""Add dimensions to rows, and keep everything else in them."""

from collections.abc import Iterable, Iterator
from typing import Any

from rubricate import formulas, loop
from rubricate.compile.dimensions import grouped_by_words, written
from rubricate.data import to_group
from rubricate.data.recorded import as_input
from rubricate.errors import InputError, JudgeFailure, input_at
from rubricate.io import Row, pick
from rubricate.io.extending import Located, RowExtender, with_id, with_parts
from rubricate.io.rows import DIMENSIONS
from rubricate.judges import Judge
from rubricate.types import Group

COMPILED_FORMAT = 1


class Compiler(RowExtender):
    """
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
        return sum(1 for _ in self._groups(rows))

    def stream(self, rows: Located) -> Iterator[dict[str, Any]]:
        """Like `compile`, for the rows of `read_rows`, one at a time."""
        self._started = {}
        return loop.stream(self._compile_row, self._groups(rows))

    def _groups(self, rows: Located) -> Iterator[tuple[Row, Group]]:
        for number, (where, written_row) in enumerate(rows, 1):
            with input_at(where or f"row {number}"):
                row = as_input(written_row)
            afresh: Row = {"compiled.error": None} | ({"dimensions": []} if self.overwrite else {})
            group = to_group({**row, **afresh}, number, where)
            with input_at(group.where):
                if self.writer and not group.rubric.dimensions:
                    self.writer.check(group)
            yield with_id(row, number), group

    async def _compile_row(self, pair: tuple[Row, Group]) -> dict[str, Any]:
        row, group = pair
        if group.rubric.dimensions:
            self._count(group, "kept")
            return dict(row)
        added = await self._once(group.key, lambda: self._added_fields(group))
        error, repaired = added["compiled"]["error"], added["compiled"]["repaired"]
        self._count(group, "repaired" if repaired else "compiled", error)
        if error and pick(row, DIMENSIONS) is not None:
            return dict(row)  # A failure must not cost the dimensions that it was to replace.
        return with_parts(row, dimensions=added["dimensions"]) | added

    async def _added_fields(self, group: Group) -> dict[str, Any]:
        dimensions, repaired, error = [], False, None
        if self.writer is None:
            dimensions = grouped_by_words(group, self.count)
        else:
            try:
                dimensions, repaired = await written(
                    group, self.writer, self.count, verbatim=self.verbatim
                )
            except JudgeFailure as failure:
                error = str(failure)
        weights = formulas.dimension_weights(group.rubric.weights, [d.criteria for d in dimensions])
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
                "error": error or "",
            },
        }
