"""What to evaluate. The fields are the flags of `rubricate eval`: see docs/evaluation.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

from rubricate.data import AS_IT_IS
from rubricate.io import Layout
from rubricate.judges.dry_run.run import DryRun


@dataclass(frozen=True)
class Plan:
    data: Sequence[str | PathLike[str]] = ()
    benchmarks: Sequence[str] = ()
    templates: Sequence[str] = ()
    limit: int | None = None
    layout: Layout = AS_IT_IS
    """Of `data`. A benchmark has its own."""

    responses: Sequence[str] = ()
    policies: Sequence[str] = ()
    by: str | None = None
    baseline: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    timeout: float = 300.0
    """For one response from a policy's server."""

    held_out: str | None = None
    compare: Literal["verdict", "ratings"] | None = None
    equal_length: bool = False
    necessity: bool = False

    dry_run: DryRun | None = None

    def files(self) -> list[Path]:
        """Every path that the plan may read."""
        specs = [*self.benchmarks, *self.templates, *self.responses, self.held_out or ""]
        parts = [part for spec in specs for part in (spec, *spec.partition("=")[2].split(","))]
        return [Path(path) for path in (*self.data, *parts) if path]
