"""Write rows without the criteria that a diagnosis flags."""

from collections.abc import Collection, Iterator
from os import PathLike
from typing import Any

from rubricate.diagnose.findings import FEWEST_VERDICTS, FLAGS, Diagnosis
from rubricate.errors import InputError
from rubricate.io import Layout, is_score, to_task
from rubricate.io.extending import with_parts
from rubricate.io.rows import RUBRIC
from rubricate.rubric import Rubric


class Pruner:
    def __init__(self, diagnosis: Diagnosis, drop: Collection[str] = FLAGS) -> None:
        """`drop` holds flags, and the texts of criteria."""
        flags, texts = set(drop).intersection(FLAGS), set(drop).difference(FLAGS)
        if unknown := texts - {own.name for own in diagnosis.criteria}:
            raise InputError(
                f"cannot drop {min(unknown)!r}: it is neither a flag ({', '.join(FLAGS)}) "
                "nor the whole text of a criterion in these scores"
            )
        # A tag spans criteria of all sorts and lists no members, so a flag on one drops nothing.
        kinds = (kind for kind in diagnosis.kinds if kind.flag in flags)
        by_kind = {(text, kind.penalty) for kind in kinds for text in kind.members}
        self.unwanted = {
            (own.name, own.penalty)
            for own in diagnosis.criteria
            if own.flag in flags
            or own.name in texts
            or (own.verdicts < FEWEST_VERDICTS and (own.name, own.penalty) in by_kind)
        }
        self.rows = self.dropped = self.spared = 0

    def prune(
        self, path: str | PathLike[str], layout: Layout | None = None
    ) -> Iterator[dict[str, Any]]:
        """Each row with its new `rubric` and `dimensions`. Scores give a row for each prompt."""
        seen = set()
        for number, where, row in (layout or Layout()).rows(path):
            task = to_task(row, number, where)
            if is_score(row):
                if task.key in seen:
                    continue
                seen.add(task.key)
                prompt = [message._asdict() for message in task.prompt]
                row = {"id": task.id, "prompt": prompt, "reference": task.reference}
            self.rows += 1
            kept = {name: value for name, value in row.items() if name not in RUBRIC}
            yield with_parts(kept, **self._pruned(task.rubric).fields)

    def _pruned(self, rubric: Rubric) -> Rubric:
        flagged = {
            index
            for index, criterion in enumerate(rubric)
            if (criterion.criterion, criterion.weight < 0) in self.unwanted
            and not criterion.is_held_out
        }
        dropped = set(flagged)
        for dimension in rubric.dimensions:
            if dimension.clause and dropped.issuperset(dimension.criteria):
                dropped.remove(max(dimension.criteria, key=rubric.weights.__getitem__))
        kept = [index for index in range(len(rubric)) if index not in dropped]
        # Under penalties alone, to say nothing would be the best answer.
        if not any(rubric[i].weight > 0 and not rubric[i].is_held_out for i in kept):
            kept, dropped = list(range(len(rubric))), set()
        self.dropped += len(dropped)
        self.spared += len(flagged - dropped)
        return rubric.subset(kept)
