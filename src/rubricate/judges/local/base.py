"""What both kinds of local judge share."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Generic

from rubricate.judges.base import Judge
from rubricate.judges.local.checkpoint import Checkpoint, placement
from rubricate.judges.local.head import Head, Reading
from rubricate.judges.local.model_thread import M, ModelThread
from rubricate.judges.questions import Batch


class LocalJudge(Judge, Generic[M]):
    method: str
    """Change it with any change that alters answers, so that cached ones are not reused."""

    def __init__(
        self, checkpoint: Checkpoint, load: Callable[[Checkpoint], M], head: Head | None
    ) -> None:
        super().__init__()
        self.checkpoint, self.head, self.name = checkpoint, head, f"local:{checkpoint.name}"
        self._thread = ModelThread(partial(load, checkpoint))
        if head:
            self.caveat = head.caveat

    @property
    def identity(self) -> str:  # type: ignore[override]
        return repr(
            (self.method, self.checkpoint.revision, placement(), self.head and self.head.digest)
        )

    @abstractmethod
    async def read(self, batch: Batch) -> list[Reading]:
        """What a head learns from, for questions that each have a `sole_claim`."""
