"""Add dimensions to rows, and keep everything else in them."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import orjson

from rubricate import formulas, loop
from rubricate.compile.dimensions import grouped_by_words, written
from rubricate.data import Group, Row, parse_id, pick, to_group
from rubricate.data.formats import DIMENSIONS
from rubricate.data.recorded import as_input
from rubricate.errors import InputError, JudgeFailure
from rubricate.judges import Judge

COMPILED_FORMAT = 1

Located = Iterable[tuple[str, Row]]


class Compiler:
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
        self.writer = judge if judge and judge.writes else None
        self.count, self.verbatim, self.overwrite = count, verbatim, overwrite
        self.counts: Counter[str] = Counter()
        """Rows so far that were compiled, repaired, kept or failed."""
        self.first_error: str | None = None
        self._by_group: dict[str, asyncio.Future[dict[str, Any]]] = {}

    def compile(self, rows: Iterable[Row]) -> list[dict[str, Any]]:
        """Each row with `dimensions`, and with `compiled`, which says how it got them."""
        located = [("", row) for row in rows]
        self.check(located)
        return list(self.stream(located))

    def check(self, rows: Located) -> int:
        return sum(1 for _ in self._groups(rows))

    def stream(self, rows: Located) -> Iterator[dict[str, Any]]:
        """Like `compile`, for the rows of `read_rows`, one at a time."""
        self._by_group = {}
        return loop.stream(self._compile_row, self._groups(rows))

    def _groups(self, rows: Located) -> Iterator[tuple[Row, Group]]:
        for number, (where, written_row) in enumerate(rows, 1):
            try:
                row = as_input(written_row)
            except ValueError as error:
                raise InputError(f"{where or f'row {number}'}: {error}") from None
            afresh: Row = {"compiled.error": None} | ({"dimensions": []} if self.overwrite else {})
            group = to_group({**row, **afresh}, number, where)
            try:
                if self.writer and not group.rubric.dimensions:
                    self.writer.check(group)
            except ValueError as error:
                raise InputError(f"{group.where}: {error}") from None
            # Its number stands in for its id, and would change in a shuffle or a split.
            yield (row if parse_id(row) is not None else {**row, "id": number}), group

    async def _compile_row(self, pair: tuple[Row, Group]) -> dict[str, Any]:
        row, group = pair
        if group.rubric.dimensions:
            self.counts["kept"] += 1
            return dict(row)
        # Responses to one prompt are compared with each other, so they must share dimensions.
        if group.key not in self._by_group:
            self._by_group[group.key] = asyncio.ensure_future(self._added_fields(group))
        added = await self._by_group[group.key]
        error, repaired = added["compiled"]["error"], added["compiled"]["repaired"]
        self.counts["failed" if error else "repaired" if repaired else "compiled"] += 1
        if error and not self.first_error:
            self.first_error = f"{group.where}: {error}"
        if error and pick(row, DIMENSIONS) is not None:
            return dict(row)  # A failure must not cost the dimensions that it was to replace.
        compiled = {**row, **added}
        if isinstance(row.get("extra_info"), dict):  # The only place that verl passes on.
            dimensions = orjson.dumps(added["dimensions"]).decode()
            compiled["extra_info"] = row["extra_info"] | {"dimensions": dimensions}
        return compiled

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
