"""The judge that asks an entailment model whether the response supports each claim."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from rubricate.judges.literal import LiteralJudge
from rubricate.judges.local.base import LocalJudge
from rubricate.judges.local.checkpoint import Checkpoint
from rubricate.judges.local.head import Head, Reading
from rubricate.judges.local.locate import supplying_units
from rubricate.judges.local.reversal import reversal
from rubricate.judges.local.wording import statement
from rubricate.judges.questions import Answer, Batch, Claim
from rubricate.text.units import split_units
from rubricate.types import Span

if TYPE_CHECKING:
    from rubricate.judges.local.entailment_model import EntailmentModel


_PAIRS_AT_ONCE = 256
_SOME_SUPPORT = 0.25
"""A paraphrase read out of its context may get under a half. Below this, it says neither."""


class _Part(NamedTuple):
    """A statement, or a piece of a long one, and how well each window supports it."""

    text: str
    support: dict[Span, Reading]

    @property
    def best(self) -> Reading:
        return max(self.support.values(), key=lambda reading: reading.value)


class EntailmentJudge(LocalJudge["EntailmentModel"], LiteralJudge):
    method = "entailment 3"
    caveat = (
        "The local judge is a small entailment model. It is good for English criteria of the kind "
        '"says X". It cannot check facts, tone or reasoning: train against a stronger judge.'
    )

    def __init__(self, checkpoint: Checkpoint, head: Head | None = None) -> None:
        super().__init__(checkpoint, _load, head)

    async def find(self, batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
        readable = [claim for claim in claims if claim.text.strip()]
        answers = {}
        async with self._thread.turn() as model:
            found = await self._search(model, batch.response, readable)
            for claim, parts in zip(readable, found, strict=True):
                # A head was fitted to the model's first reading, and must go on getting that.
                for part in () if self.head else parts:
                    await self._discount_reversals(model, batch.response, part)
                reading = _reading(claim, parts)
                value = (
                    self.head.verdict(claim, batch.response, reading)
                    if self.head
                    else reading.value
                )
                units: set[int] = set()
                if claims[claim] and value >= 0.5 and not statement(claim).absent:
                    for part in parts:
                        units.update(await self._locate(model, batch, part))
                answers[claim] = Answer(value, tuple(sorted(units)))
        return answers

    async def read(self, batch: Batch) -> list[Reading]:
        claims = [question.claims[0] for question in batch.questions]
        async with self._thread.turn() as model:
            return list(map(_reading, claims, await self._search(model, batch.response, claims)))

    async def _search(
        self, model: "EntailmentModel", response: str, claims: Sequence[Claim]
    ) -> list[list[_Part]]:
        """Try every part of every claim against every window."""
        self._usage.requests += 1
        spans = await self._thread.call(model.windows, response)
        texts = await self._thread.call(lambda: [model.parts(statement(c).text) for c in claims])
        pairs = [(response[a:b], text) for parts in texts for text in parts for a, b in spans]
        readings = iter(await self._support(model, pairs))
        return [
            [
                _Part(text, dict(zip(spans, islice(readings, len(spans)), strict=True)))
                for text in own
            ]
            for own in texts
        ]

    async def _discount_reversals(
        self, model: "EntailmentModel", response: str, part: _Part
    ) -> None:
        """Read a supporting window again without the sentences that say it the other way round.

        What is left may still say it, so giving both pieces of advice escapes no penalty.
        """
        for (low, high), reading in part.support.items():
            if reading.value < 0.5 or not (reverse := reversal(part.text)):
                continue
            rest = window = response[low:high]
            for sentence in filter(reverse.may_be_in, (unit.text for unit in split_units(window))):
                pairs = [(sentence, part.text), (sentence, reverse.text)]
                as_stated, as_reversed = await self._support(model, pairs)
                if as_reversed.value > max(_SOME_SUPPORT, as_stated.value):
                    rest = rest.replace(sentence, "", 1)
            if not rest.strip():
                part.support[low, high] = reading._replace(value=0.0)
            elif rest != window:
                [part.support[low, high]] = await self._support(model, [(rest, part.text)])

    async def _locate(self, model: "EntailmentModel", batch: Batch, part: _Part) -> list[int]:
        enough = min(0.5, part.best.value)  # A head may say yes where its model is in doubt.
        low, high = next(span for span, reading in part.support.items() if reading.value >= enough)
        inside = {
            index: batch.response[max(start, low) : min(end, high)]
            for index, (start, end) in enumerate(batch.units)
            if start < high and end > low
        }

        async def supplies(sets: Sequence[Sequence[int]]) -> list[bool]:
            pairs = [(" ".join(inside[index] for index in some), part.text) for some in sets]
            return [reading.value >= enough for reading in await self._support(model, pairs)]

        return await supplying_units(part.text, inside, supplies)

    async def _support(
        self, model: "EntailmentModel", pairs: Sequence[tuple[str, str]]
    ) -> list[Reading]:
        readings = []
        for start in range(0, len(pairs), _PAIRS_AT_ONCE):
            jobs = await self._thread.call(model.encode, pairs[start : start + _PAIRS_AT_ONCE])
            self._usage.input_tokens += sum(map(len, jobs))
            readings += await self._thread.run(model, jobs)
        return readings


def _reading(claim: Claim, parts: Sequence[_Part]) -> Reading:
    """A statement is as well supported as its weakest part is in that part's best window."""
    weakest = min((part.best for part in parts), key=lambda reading: reading.value)
    return Reading(1 - weakest.value, -weakest.state) if statement(claim).absent else weakest


def _load(checkpoint: Checkpoint) -> "EntailmentModel":
    from rubricate.judges.local.entailment_model import EntailmentModel

    return EntailmentModel(checkpoint)
