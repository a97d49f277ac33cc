"""The interface that every judge has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Self, TypedDict

from rubricate import loop
from rubricate.checks import Checks
from rubricate.errors import InputError, JudgeUnavailable
from rubricate.judges.questions import Answer, Answers, Batch, Comparison, Generation
from rubricate.rubric import Rubric
from rubricate.types import Rollout


@dataclass
class Usage:
    """What a judge has been asked so far. `input_tokens` includes `cached_tokens`."""

    requests: int = 0
    retries: int = 0
    cache_hits: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    without_logprobs: int = 0
    """Verdicts that were read from the text, because the server gave no probability."""

    def __add__(self, other: Self) -> "Usage":
        return Usage(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))

    def __sub__(self, other: Self) -> "Usage":
        return Usage(*(getattr(self, f.name) - getattr(other, f.name) for f in fields(self)))


class Outage(JudgeUnavailable):
    """The judge is down in the way that one is while it restarts."""


class Fingerprint(TypedDict):
    """What a model makes of one fixed request."""

    model: str
    """The name in the reply. A vendor's has the date of the weights."""
    tokens: list[tuple[str, dict[str, float]]]
    """Each with the logprobs of its likeliest alternatives, where the server gives them."""
    verdicts: list[str]


class Judge(ABC):
    """Answers questions about a response. It knows nothing of weights or rewards.

    Its coroutines run on the loop of `rubricate.loop`. It must pickle, so it opens connections and
    loads models on first use and leaves them out of its state.
    """

    name: str
    """Short, for tables and messages. It never holds a key."""
    identity: str | None = None
    """All that decides its answers besides the questions. None if they are not worth caching."""
    caveat: str | None = None
    """What a user must know before trusting it."""
    literal = False
    """It looks up a question's claims and cannot follow its text."""
    writes = False
    """It has `write`."""
    compares = False
    """Its `compare` reads the responses side by side."""
    replays = False
    """It answers with the verdicts that came with a rollout."""
    asks_singly = False
    """Each question is its own request, and so its own cache entry."""
    checks = Checks()
    """What decides a rubric's checks in its place. A scorer sets it on the judge that it makes."""

    def __init__(self) -> None:
        self._usage = Usage()

    @property
    def usage(self) -> Usage:
        return self._usage

    @abstractmethod
    async def answer(self, batch: Batch) -> list[Answer | None]:
        """One answer a question, or None where the judge has no basis for one.

        Raises JudgeFailure when this batch failed, and JudgeUnavailable when all of them will.
        """

    async def compare(self, comparison: Comparison) -> list[Answers]:
        """The answers about each response. A judge that cannot compare reads each one alone."""
        return await loop.gather(map(self.answer, comparison.batches))

    async def write(self, generation: Generation) -> str:
        """Free text, or JSON that is valid under the generation's schema."""
        raise InputError(
            f"the {self.name} judge cannot write text: use a server (--judge URL --model NAME)"
        )

    def alongside(self, model: "Judge") -> "Judge":
        """A reward asks any further model through this, so that a dry run stands in for it too."""
        return model

    async def fingerprint(self) -> Fingerprint | None:
        """For a judge whose weights can change while its `identity` stays the same."""
        return None

    def check(self, rubric: Rubric, rollout: Rollout | None = None) -> None:
        """Raise ValueError if the row cannot be judged, so that a run fails before it costs."""
        for index, criterion in enumerate(rubric):
            if criterion.levels and self.literal:
                raise ValueError(
                    f"rubric[{index}] has `levels`, which the {self.name} judge cannot grade: use "
                    "a language model as --judge"
                )
            if criterion.verifier and not (criterion.pattern or criterion.check):
                raise ValueError(
                    f"rubric[{index}] is meant for the rule verifier {criterion.verifier!r}, not "
                    "for a model: give it a `check` or a `pattern`"
                )

    async def close(self) -> None:  # noqa: B027
        """Release connections. The judge opens them again if it is used again."""
