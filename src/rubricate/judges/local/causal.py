"""The judge that reads answers from a causal language model's next-token probabilities.

Each question is a chat turn of its own after the response, so none sees another.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

from rubricate.judges import prompts
from rubricate.judges.base import RATINGS, Answer, Batch, Question
from rubricate.judges.local import LocalJudge
from rubricate.judges.local.head import Reading

if TYPE_CHECKING:
    from rubricate.judges.local.causal_model import CausalModel, Job


Tokens = tuple[int, ...]


class Probe(NamedTuple):
    """How likely is each of `options` to come after `tail`?"""

    tail: Tokens
    options: Tokens


class ProbeResult(NamedTuple):
    chances: Sequence[float]
    state: Any
    """The model's last hidden state."""


Found = Mapping[Probe, ProbeResult]

LEAST_LABEL_MASS = 0.05
"""A model that gives all the labels less than this together is not answering the question."""

_YES_OR_NO = "Answer Yes or No: is the following true of the response?"
_ONE_OPTION = "Answer the following with one of its options alone."
_RATING = "Answer the following with one whole number alone."
_EACH_UNIT = "Take one unit at a time, and answer Yes if it is among those asked for, else No."
_WHICH_UNITS = "The following is true of the response. Which units make it so?"
_SLOT = "\ue000"


class CausalJudge(LocalJudge["CausalModel"]):
    method = f"causal 2 {prompts.INSTRUCTIONS}"
    caveat = (
        "This local judge answers at once, without reasoning. A small model cannot check facts, "
        "and may say yes to nearly everything: measure it with `rubricate agree` before training."
    )

    def _load(self) -> "CausalModel":
        from rubricate.judges.local.causal_model import CausalModel

        return CausalModel(self.checkpoint)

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


class Layout:
    """Puts a batch to the model as tokens, and turns its label probabilities into answers."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._text = lru_cache(maxsize=4096)(self._tokenize)
        if tokenizer.chat_template:
            frame = tokenizer.apply_chat_template(
                [{"role": "user", "content": _SLOT}],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )
        else:
            frame = f"{tokenizer.bos_token or ''}{_SLOT}\nAnswer:\n"
        self._opening, self._closing = (
            tuple(tokenizer.encode(part, add_special_tokens=False)) for part in frame.split(_SLOT)
        )
        self._yes, self._no = self._spellings("Yes"), self._spellings("No")

    def prefix(self, batch: Batch) -> Tokens:
        """What a prompt's group shares."""
        shared = f"{prompts.INSTRUCTIONS}\n\n{prompts.opening(batch)}\n"
        return self._opening + self._tokenize(shared)

    def body(self, batch: Batch) -> Tokens:
        return self._tokenize(f"{prompts.response(batch)}\n")

    def probes(self, question: Question, units: int) -> list[Probe]:
        """What answers a question. A `locate` that comes out yes needs `unit_probes` too."""
        if question.kind == "subset":
            return self.unit_probes(question, units)
        if question.kind != "choice":
            return [Probe(self._turn(question, _YES_OR_NO), self._yes + self._no)]
        return [step for label in question.labels for step in self._spelling(question, label)]

    def unit_probes(self, question: Question, units: int) -> list[Probe]:
        how = f"{_EACH_UNIT} {_WHICH_UNITS}" if question.kind == "locate" else _EACH_UNIT
        turn, options = self._turn(question, how), self._yes + self._no
        return [Probe(turn + self._text(f"§{n + 1}:"), options) for n in range(units)]

    def answer(self, question: Question, units: int, found: Found) -> Answer | None:
        """The answer that `probes` give, which for a `locate` has no units yet."""
        if question.kind == "choice":
            return self._choice(question, found)
        if question.kind == "subset":
            chosen = self.units(self.unit_probes(question, units), found)
            return None if chosen is None else Answer(units=chosen)
        value = self.share_of_yes(found[self.probes(question, units)[0]].chances)
        return None if value is None else Answer(value)

    def units(self, unit_probes: list[Probe], found: Found) -> tuple[int, ...] | None:
        shares = [self.share_of_yes(found[probe].chances) for probe in unit_probes]
        if None in shares:
            return None
        return tuple(unit for unit, share in enumerate(shares) if share and share >= 0.5)

    def share_of_yes(self, chances: Sequence[float]) -> float | None:
        total = sum(chances)
        return sum(chances[: len(self._yes)]) / total if total >= LEAST_LABEL_MASS else None

    def _choice(self, question: Question, found: Found) -> Answer | None:
        mass: dict[str, float] = {}
        for label in sorted(question.labels, key=lambda label: -len(self._label(label))):
            start = self._label(label)
            begun = prod(found[step].chances[0] for step in self._spelling(question, label))
            # An answer that begins with "1" is not 1 when it goes on to be "10" or "1/3".
            longer = sum(
                m for other, m in mass.items() if self._label(other)[: len(start)] == start
            )
            mass[label] = max(0.0, begun - longer)
        total = sum(mass.values())
        if total < LEAST_LABEL_MASS:
            return None
        place = sum(index * mass[label] for index, label in enumerate(question.labels)) / total
        # Of 101 ratings the likeliest one says little, so a rating is labelled with the mean.
        is_rating = question.labels == RATINGS
        best = RATINGS[round(place)] if is_rating else max(question.labels, key=mass.__getitem__)
        return Answer(place / max(1, len(question.labels) - 1), label=best)

    def _spelling(self, question: Question, label: str) -> list[Probe]:
        # Labels that start alike share a tail, so all the ratings take 11 tails at the most.
        turn = self._turn(question, _RATING if question.labels == RATINGS else _ONE_OPTION)
        tokens = self._label(label)
        return [Probe(turn + tokens[:index], (token,)) for index, token in enumerate(tokens)]

    def _label(self, label: str) -> Tokens:
        return self._text(prompts.escape(label))

    def _turn(self, question: Question, how: str) -> Tokens:
        # What questions share comes first, where it is read once for all of them.
        return self._text(f"{how}\n{prompts.question_text(question)}") + self._closing

    def _spellings(self, word: str) -> Tokens:
        forms = (self._tokenize(space + w) for space in ("", " ") for w in (word, word.lower()))
        return tuple(sorted({tokens[0] for tokens in forms if len(tokens) == 1}))

    def _tokenize(self, text: str) -> Tokens:
        settings = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        return tuple(self._tokenizer.encode(text, **settings))
