"""The judge that asks an entailment model whether the response supports each claim."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from rubricate.judges.literal import LiteralJudge
from rubricate.judges.local.checkpoint import Checkpoint, placement
from rubricate.judges.local.wording import statement
from rubricate.judges.local.worker import Worker
from rubricate.judges.questions import Answer, Batch, Claim
from rubricate.loop import gather

if TYPE_CHECKING:
    from rubricate.judges.local.entailment_model import EntailmentModel

_VERSION = 0  # Raise it when a change alters answers, so that cached ones are not reused.
_MOST_UNITS = 4


class EntailmentJudge(LiteralJudge):
    caveat = (
        "The local judge is a small entailment model. It is good for English criteria of the kind "
        '"says X". It cannot check facts, tone or reasoning: train against a stronger judge.'
    )

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.checkpoint, self.name = checkpoint, f"local:{checkpoint.name}"
        self._worker = Worker(partial(_load, checkpoint))

    @cached_property
    def identity(self) -> str:  # type: ignore[override]
        return f"entailment {_VERSION} {self.checkpoint.revision} {placement()}"

    async def find(self, batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
        readable = [claim for claim in claims if claim.text.strip()]
        async with self._worker.turn() as model:
            self._usage.requests += 1
            spans = await self._worker.call(model.windows, batch.response)
            answers = await gather(
                self._decide(model, batch, spans, claim, claims[claim]) for claim in readable
            )
        return dict(zip(readable, answers, strict=True))

    async def _decide(
        self,
        model: "EntailmentModel",
        batch: Batch,
        spans: Sequence[tuple[int, int]],
        claim: Claim,
        locate: bool,
    ) -> Answer:
        text, absent = statement(claim)
        parts = await self._worker.call(model.parts, text)

        async def support(part: str, texts: Sequence[str]) -> list[float]:
            jobs = await self._worker.call(model.encode, [(text, part) for text in texts])
            self._usage.input_tokens += sum(map(len, jobs))
            return await self._worker.run(model, jobs)

        found = await gather(support(p, [batch.response[a:b] for a, b in spans]) for p in parts)
        value = min(map(max, found))
        if absent or value < 0.5 or not locate:
            return Answer(1 - value if absent else value)
        units: set[int] = set()
        for part, chances in zip(parts, found, strict=True):
            low, high = next(s for s, chance in zip(spans, chances, strict=True) if chance >= 0.5)
            inside = {
                i: batch.response[max(a, low) : min(b, high)]
                for i, (a, b) in enumerate(batch.units)
                if a < high and b > low
            }
            for size in range(1, min(_MOST_UNITS, len(inside)) + 1):
                runs = [list(inside)[i : i + size] for i in range(len(inside) - size + 1)]
                held = await support(part, [" ".join(inside[i] for i in run) for run in runs])
                if max(held) >= 0.5:
                    units.update(next(r for r, p in zip(runs, held, strict=True) if p >= 0.5))
                    break
        return Answer(value, tuple(sorted(units)))


def _load(checkpoint: Checkpoint) -> "EntailmentModel":
    from rubricate.judges.local.entailment_model import EntailmentModel

    return EntailmentModel(checkpoint)
