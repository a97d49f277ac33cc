"""The judge that asks an entailment model whether the response supports each claim, and where."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rubricate.judges.base import Answer, Batch, Claim
from rubricate.judges.literal import LiteralJudge
from rubricate.judges.local import LocalJudge
from rubricate.judges.local.head import Reading
from rubricate.judges.local.wording import reversal, statement, stems
from rubricate.text.units import split_units
from rubricate.types import Span

if TYPE_CHECKING:
    from rubricate.judges.local.entailment_model import EntailmentModel


Supplies = Callable[[Sequence[Sequence[int]]], Awaitable[list[bool]]]

MOST_UNITS = 4
"""What takes more units than this is done by the response as a whole."""

_TRIED_TOGETHER = 6
_SEVERAL_POINTS = re.compile(r"\band\b|[,;.] ")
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

    def _load(self) -> "EntailmentModel":
        from rubricate.judges.local.entailment_model import EntailmentModel

        return EntailmentModel(self.checkpoint)

    async def find(self, batch: Batch, claims: Mapping[Claim, bool]) -> dict[Claim, Answer]:
        readable = [claim for claim in claims if claim.text.strip()]
        answers = {}
        async with self._thread.turn() as model:
            found = await self._search(model, batch.response, readable)
            for claim, parts in zip(readable, found, strict=True):
                # A head was fitted to the model's first reading, and must go on getting that.
                if self.head:
                    value = self.head.verdict(claim, batch.response, _reading(claim, parts))
                else:
                    for part in parts:
                        await self._discount_reversals(model, batch.response, part)
                    value = _reading(claim, parts).value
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
        # Each `zip` stops at the last span, and so takes only that part's readings.
        return [
            [_Part(text, dict(zip(spans, readings, strict=False))) for text in own] for own in texts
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


async def supplying_units(
    statement: str, units: Mapping[int, str], supplies: Supplies
) -> list[int]:
    """The first unit that suffices, else the earliest set from which none can be dropped.

    All of `units` together are known to suffice. Those with the statement's words are tried first.
    """
    shares = _shares_of_words(statement, units)
    most = max(shares.values(), default=0)
    likely = [unit for unit in units if shares[unit] > most / 2]
    if len(units) == 1 or (len(likely) == 1 and most == 1):
        return likely or list(units)
    for unit in likely:
        if (await supplies([[unit]]))[0]:
            return [unit]
    if likely and not _SEVERAL_POINTS.search(statement):
        # "Keep feeding" makes the point, though it takes another unit to say who is fed.
        closest = max(likely, key=shares.__getitem__)
        if not (await supplies([[unit for unit in units if unit != closest]]))[0]:
            return [closest]
    others = [unit for unit in units if unit not in likely]
    for start in range(0, len(others), _TRIED_TOGETHER):
        some = others[start : start + _TRIED_TOGETHER]
        if True in (enough := await supplies([[unit] for unit in some])):
            return [some[enough.index(True)]]
    return await _earliest_set(list(units), supplies)


def _shares_of_words(statement: str, units: Mapping[int, str]) -> dict[int, float]:
    """How much of the statement each unit has. A word counts for less the more units have it."""
    wanted = sorted(stems(statement))
    found = {unit: stems(text) for unit, text in units.items()}
    counts = Counter(stem for own in found.values() for stem in own)
    weights = {stem: 1 / max(1, counts[stem]) for stem in wanted}
    total = sum(weights.values()) or 1
    return {u: sum(weights[s] for s in wanted if s in own) / total for u, own in found.items()}


async def _earliest_set(units: Sequence[int], supplies: Supplies) -> list[int]:
    needed: list[int] = []
    while units and len(needed) < MOST_UNITS:
        # The shortest start that suffices, with those already needed, ends in one more of them.
        too_few, enough_units = 0, len(units)
        while enough_units - too_few > 1:
            middle = (too_few + enough_units) // 2
            if (await supplies([[*units[:middle], *needed]]))[0]:
                enough_units = middle
            else:
                too_few = middle
        needed.insert(0, units[too_few])
        units = units[:too_few]
        if len(needed) > 1 and (await supplies([needed]))[0]:
            return needed
    return []
