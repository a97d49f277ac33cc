"""What a model is asked, what it answered, and what that was worth."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rubricate.errors import Blame
from rubricate.rubric import Criterion
from rubricate.types import Group, Message, Score, Verdict

NO_RESPONSE = "the model gave no response: "

Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Wraps the steps of some work, given their number and what is being done."""


@dataclass(frozen=True)
class Item:
    id: str | int
    prompt: tuple[Message, ...]
    key: str
    """The same for all items on one prompt, whichever model answers. Pairs and intervals use it."""
    tags: tuple[str, ...] = ()
    group: Group | None = None
    """The row with its rubric, under the rubric protocol."""
    held_out: tuple[Criterion, ...] = ()
    """Criteria from outside the rubric."""
    rival: str = ""
    """The answer to beat, under the pairwise protocol."""
    letter: str = ""
    """The right option, under the multiple-choice protocol."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    """What the benchmark's official template needs besides."""

    @property
    def where(self) -> str:
        return self.group.where if self.group else f"item {self.id}"


class Attempt(NamedTuple):
    item: Item
    response: str
    """Without the model's reasoning."""
    error: str | None = None
    """Why the model gave none."""
    blame: Blame = "judge"
    """For the error: "response" if it is the model's own doing, and not its server's."""


@dataclass
class ItemResult:
    item: Item
    score: Score
    metrics: dict[str, float] = field(default_factory=dict)
    by_tag: dict[str, float] = field(default_factory=dict)
    """The score on the criteria of each tag."""
    held_out: list[Verdict] = field(default_factory=list)
    weights: dict[str, float] = field(default_factory=dict)
    """Of the metrics in which this response does not count exactly once."""

    @property
    def scored(self) -> bool:
        return self.score.status == "ok"
