"""Keep rollouts with their evidence, in the format of `--out`."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rubricate.io import write_rows
from rubricate.trainers.grader import GradedRollout


class RolloutLog:
    """One file a batch. A step that is repeated after a resume replaces its own files."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self._batches: Counter[str] = Counter()

    def write(self, graded: Iterable[GradedRollout], step: int, *, training: bool = True) -> None:
        if self.folder is None:
            return
        stem = f"{'step' if training else 'eval'}-{step:06}"
        self._batches[stem] += 1
        suffix = f"_{self._batches[stem]}" if self._batches[stem] > 1 else ""
        write_rows(self.folder / f"{stem}{suffix}.jsonl", (rollout.score for rollout in graded))


def without_evidence(rollout: GradedRollout) -> GradedRollout:
    """What the monitor needs, which is far less to send between processes."""
    return replace(
        rollout,
        score=replace(
            rollout.score, verdicts=[], units=[], prompt=[], transcript=[], given={}, evidence={}
        ),
    )
