"""A model that answers on demand."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from rubricate.evaluate.items import Attempt, Item


@dataclass(frozen=True)
class Sampling:
    temperature: float
    max_tokens: int
    by_likelihood: bool = False
    """Pick the likeliest of the item's letters, and answer "Answer: X"."""
    sample: int = field(default=0, repr=False)
    """Another number gives another response to the same prompt."""


class Policy(ABC):
    @abstractmethod
    def answer(self, items: Sequence[Item], sampling: Sampling) -> Iterator[Attempt]:
        """An attempt at each item, in any order."""

    def stored(self, items: Sequence[Item], sampling: Sampling) -> list[str | None]:
        """The responses that are known to be in the cache, without asking the model anything."""
        return [None] * len(items)

    def release(self) -> None:  # noqa: B027
        """Make room for the next model."""
