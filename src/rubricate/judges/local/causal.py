"""The judge that reads answers from a causal language model's next-token probabilities."""

from typing import TYPE_CHECKING

from rubricate.judges.local.base import LocalJudge
from rubricate.judges.local.checkpoint import Checkpoint
from rubricate.judges.local.head import Head, Reading
from rubricate.judges.prompts import INSTRUCTIONS
from rubricate.judges.questions import Answer, Batch

if TYPE_CHECKING:
    from rubricate.judges.local.causal_model import CausalModel, Job


class CausalJudge(LocalJudge["CausalModel"]):
    method = f"causal 2 {INSTRUCTIONS}"
    caveat = (
        "This local judge answers at once, without reasoning. A small model cannot check facts, "
        "and may say yes to nearly everything: measure it with `rubricate agree` before training."
    )

    def __init__(self, checkpoint: Checkpoint, head: Head | None = None) -> None:
        super().__init__(checkpoint, _load, head)

    async def answer(self, batch: Batch) -> list[Answer | None]:
        return (await self._run(batch)).answers

    async def read(self, batch: Batch) -> list[Reading]:
        readings = (await self._run(batch)).readings
        return [readings[question] for question in batch.questions]

    async def _run(self, batch: Batch) -> "Job":
        async with self._thread.turn() as model:
            job = await self._thread.call(model.plan, batch, self.head)
            await self._thread.run(model, [job])
        self._usage.requests += 1
        self._usage.input_tokens += job.tokens
        self._usage.cached_tokens += job.reused_tokens
        return job


def _load(checkpoint: Checkpoint) -> "CausalModel":
    from rubricate.judges.local.causal_model import CausalModel

    return CausalModel(checkpoint)
