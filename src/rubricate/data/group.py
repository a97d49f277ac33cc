"""A prompt with its rubric, and the rollouts that answer it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from typing import Any, Self

import orjson

from rubricate.data.rollout import Message, Rollout
from rubricate.data.rubric import Rubric


@dataclass(frozen=True)
class Group:
    """A row is read as a group of one rollout, or of none. Rows with one `key` are one group."""

    id: str | int
    """The row's."""
    prompt: tuple[Message, ...]
    rubric: Rubric
    rollouts: tuple[Rollout, ...] = ()
    reference: str | None = None
    """A reference answer."""
    tags: tuple[str, ...] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The rest of the row, which is the user's own."""
    given_key: str | None = None
    """The trainer's id for the group, where it has one."""
    cache_salt: int = 0
    """Set above 0 to have it judged afresh, past the cache."""
    where: str = ""
    """The file and row, for error messages."""

    @cached_property
    def key(self) -> str:
        """Unless it was given: the same for one prompt under one rubric, in any process."""
        shared = self.prompt, [(c.criterion, c.weight) for c in self.rubric]
        return self.given_key or (
            blake2b(orjson.dumps(shared, default=list), digest_size=8).hexdigest()
        )

    @property
    def rollout(self) -> Rollout:
        """Of a row, which has one."""
        [rollout] = self.rollouts
        return rollout

    def with_rollout(self, rollout: Rollout | str) -> Self:
        """As a row with this rollout, or this reply, in place of its own."""
        return replace(
            self, rollouts=(Rollout.of(rollout) if isinstance(rollout, str) else rollout,)
        )

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)
