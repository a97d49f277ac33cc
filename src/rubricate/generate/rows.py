"""Add a rubric to rows, and keep everything else in them."""

from collections.abc import Iterable, Iterator
from itertools import starmap
from typing import Any

from rubricate import loop
from rubricate.data import to_group
from rubricate.data.recorded import as_input
from rubricate.errors import InputError, JudgeFailure, input_at
from rubricate.generate.writing import Material, Written, write_rubric
from rubricate.io import Row, pick, response_of
from rubricate.io.dataset import Key, join, last_asked
from rubricate.io.extending import Located, RowExtender, with_id, with_parts
from rubricate.io.nested import as_list
from rubricate.io.rows import RUBRIC
from rubricate.judges import Judge
from rubricate.text.reasoning import Reasoning
from rubricate.types import Group, Message, Rollout

GENERATED_FORMAT = 1
_UNWRITTEN = {"rubric": ["Not written yet."]}  # A Group always has a rubric.


class RubricWriter(RowExtender):
    """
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
        self._materials, self._started = {}, {}
        read = ((group, has_rubric) for _, group, has_rubric in _read(rows))
        # Only a join needs ids that are unique.
        answered: Iterable[tuple[tuple[Group, bool], list[Rollout]]] = ((r, []) for r in read)
        if responses:
            keyed = ((Key(str(g.id), g.where, asked=last_asked(g.prompt)), (g, r)) for g, r in read)
            answered = join(keyed, starmap(response_of, responses))
        total = 0
        for (group, has_rubric), rollouts in answered:
            if total == limit:
                if responses:
                    continue  # The later rows' responses would otherwise answer no row.
                break
            total += 1
            if has_rubric:
                continue
            material = self._material(group)
            with input_at(group.where):
                for rollout in (*group.rollouts, *rollouts):
                    material.add(rollout.without_reasoning(self.reasoning))
        return total

    def stream(self, rows: Located) -> Iterator[dict[str, Any]]:
        """Like `generate`, one at a time, for the rows that `collect` was given."""
        return loop.stream(self._generate_row, _read(rows))

    def _material(self, group: Group) -> Material:
        """One for each reference of a prompt. A row that has none goes with the prompt's first."""
        known = self._materials.setdefault(group.prompt, {})
        if known and not group.reference:
            return next(iter(known.values()))
        if None in known:
            known[group.reference] = known.pop(None)
            known[group.reference].reference = group.reference
        return known.setdefault(group.reference, Material(group.prompt, group.reference))

    async def _generate_row(self, read: tuple[Row, Group, bool]) -> dict[str, Any]:
        row, group, has_rubric = read
        if has_rubric:
            self._count(group, "kept")
            return dict(row)
        material = self._material(group)
        added = await self._once(id(material), lambda: self._added_fields(material))
        self._count(group, "generated", added["generated_rubric"]["error"])
        return with_parts(row, rubric=added["rubric"]) | added

    async def _added_fields(self, material: Material) -> dict[str, Any]:
        written, error = Written(()), ""
        try:
            written = await write_rubric(material, self.judge)
        except JudgeFailure as failure:
            error = str(failure)
        return {
            "rubric": [{"criterion": c.criterion, "weight": c.weight} for c in written.criteria],
            "generated_rubric": {
                "version": GENERATED_FORMAT,
                "by": self.judge.name,
                "responses": len(material.samples),
                "added": written.added,
                "dropped": written.dropped,
                "error": error,
            },
        }


def _read(rows: Located) -> Iterator[tuple[Row, Group, bool]]:
    """Each row, what it holds, and whether that includes a rubric."""
    for number, (where, row) in enumerate(rows, 1):
        with input_at(where or f"row {number}"):
            has_rubric = bool(as_list(pick(as_input(row), RUBRIC), "rubric"))
            group = to_group(row if has_rubric else {**row, **_UNWRITTEN}, number, where)
        yield with_id(row, number), group, has_rubric
