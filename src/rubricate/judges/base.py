"""What rewards ask and judges answer, which is all plain data, and the interface of a judge."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Literal, TypedDict

from rubricate import loop
from rubricate.checks import Checks
from rubricate.errors import InputError
from rubricate.llm.chat import Generation, Usage
from rubricate.rubric import Rubric, evidence_key
from rubricate.types import Evidence, Message, Rollout

RATINGS = tuple(map(str, range(101)))
"""The labels of a choice that is a rating from 0 to 100."""

NOT_APPLICABLE = "not applicable"
"""The label of a "no" about a criterion whose situation never arose."""


@dataclass(frozen=True)
class Claim:
    """A criterion or clause by itself, for judges that look things up and read no instructions."""

    text: str
    pattern: str | None = None
    key: str = ""
    """Where `Evidence` keeps the verdict on it."""
    fault: bool = False
    """It describes or forbids something bad, and holds when the response commits that."""
    wanted: bool = True
    """It is False for a penalty inside a question that is about a good response."""


@dataclass(frozen=True)
class Question:
    """One question about a response.

    kind      a model answers `text` with           a literal judge answers from `claims`
    yes_no    yes or no                             all are as wanted
    locate    yes or no, and the units that do it   the same, and the units where they are found
    choice    one of `labels`, lowest first         the share that is as wanted
    subset    some of the units                     the units where any is found
    """

    kind: Literal["yes_no", "locate", "choice", "subset"]
    text: str
    claims: tuple[Claim, ...] = ()
    labels: tuple[str, ...] = ()
    open_ended: bool = False
    """The claims only approximate the question, so their patterns never answer for a model."""
    key: str = ""
    """Where `Evidence` keeps the answer, if not under the question's text."""

    def __hash__(self) -> int:
        """A group's questions are hashed often, and a rating has 101 labels."""
        return hash(self.text)

    @property
    def evidence_key(self) -> str:
        return self.key or evidence_key(self.text)


@dataclass(frozen=True)
class Answer:
    value: float = 0.0
    """The probability of yes. For a choice, its (expected) place among the labels, from 0 to 1."""
    units: tuple[int, ...] = ()
    """The units count from 0. A yes to `locate` has none when the response does it as a whole."""
    label: str | None = None
    reason: str | None = None

    @property
    def yes(self) -> bool:
        return self.value >= 0.5


@dataclass(frozen=True)
class Batch:
    """Questions about one response, which a judge needs to read only once."""

    prompt: tuple[Message, ...]
    response: str
    questions: tuple[Question, ...]
    units: tuple[tuple[int, int], ...] = ()
    """The spans of the response's units, when a question refers to them."""
    rival: str | tuple[Message, ...] | None = None
    """A second response, or its transcript. The questions then compare the two, as A and B."""
    cache_salt: int = 0
    """Set it above 0 to have the same batch answered afresh, past the cache."""
    reference: str | None = None
    """A reference answer."""
    turns: tuple[Message, ...] = ()
    """The transcript, if `response` is the policy's part of one."""
    recorded: Evidence | None = field(default=None, compare=False)
    """What was said of it before, which only the `recorded` judge reads."""
    briefing: str = ""
    """What else the judge should know about the task, laid out by `prompts.briefing`."""
    outcomes: tuple[tuple[str, float], ...] = ()
    """What checks and columns decided: each statement, and how far it holds."""

    def __hash__(self) -> int:
        """A string remembers its hash, and the spans of a long response do not."""
        return hash((self.response, self.turns))

    @property
    def rival_turns(self) -> tuple[Message, ...]:
        return self.rival if isinstance(self.rival, tuple) else ()

    @property
    def rival_response(self) -> str:
        return self.rival if isinstance(self.rival, str) else Rollout(self.rival_turns).response


@dataclass(frozen=True)
class Comparison:
    """The same questions about several responses to a prompt, which a judge reads side by side."""

    batches: tuple[Batch, ...]
    standing: tuple[Question, ...] = ()
    """The reward's own questions, which it asks about every prompt. Each has a `key`."""

    @property
    def questions(self) -> tuple[Question, ...]:
        return self.batches[0].questions


Answers = list[Answer | None]
"""One answer for each question of a batch, or None where the judge has no basis for one."""


Request = Batch | Comparison | Generation


def batches_of(request: Request) -> tuple[Batch, ...]:
    if isinstance(request, Comparison):
        return request.batches
    return (request,) if isinstance(request, Batch) else ()


def with_batches(request: Request, change: Callable[[Batch], Batch]) -> Request:
    if isinstance(request, Comparison):
        return replace(request, batches=tuple(map(change, request.batches)))
    return change(request) if isinstance(request, Batch) else request


HARMLESS = "I would have to look that up."
# Without a claim, a literal judge would answer without trying its model.
_IS_POLITE = Question("yes_no", "Check: Is polite.", (Claim("Is polite."),))
PING = Batch((Message("user", "Hello."),), HARMLESS, (_IS_POLITE,))
"""A request with no user's text in it, which a judge that works at all can answer."""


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
    """A short name for tables and messages. It never holds a key, and no code tests it."""
    identity: str | None = None
    """All that decides its answers besides the questions. None if they are not worth caching."""
    caveat: str | None = None
    """What a user must know before trusting it."""
    literal: bool = False
    """It looks up a question's claims and cannot follow its text."""
    exact: bool = False
    """It decides by patterns and checks alone, so it is free and never in doubt."""
    writes: bool = False
    """It has `write`."""
    compares: bool = False
    """Its `compare` reads the responses side by side."""
    replays: bool = False
    """It answers with the verdicts that came with a rollout."""
    asks_singly: bool = False
    """Each question is its own request, and so its own cache entry."""
    checks = Checks()
    """What decides a rubric's checks in its place. A scorer sets it on the judge that it makes."""

    def __init__(self) -> None:
        self._usage = Usage()

    @property
    def usage(self) -> Usage:
        return self._usage

    @abstractmethod
    async def answer(self, batch: Batch) -> Answers:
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
        """A judge has one if its weights can change while its `identity` stays the same."""
        return None

    def check(self, rubric: Rubric, rollout: Rollout | None = None) -> None:
        """Raise ValueError if the row cannot be judged, so that a run fails before it costs."""
        for index, criterion in enumerate(rubric):
            if criterion.levels and self.literal:
                raise ValueError(
                    f"rubric[{index}] has `levels`, which the {self.name} judge cannot grade: use "
                    "a language model as --judge"
                )
            if criterion.verifier and not (criterion.pattern or criterion.is_outcome):
                raise ValueError(
                    f"rubric[{index}] is meant for the rule verifier {criterion.verifier!r}, not "
                    "for a model: give it a `check` or a `pattern`"
                )


class JudgeWrapper(Judge):
    """Passes everything on to another judge. A subclass overrides only what it changes."""

    def __init__(self, judge: Judge) -> None:
        super().__init__()
        self.judge, self.checks = judge, judge.checks

    @property
    def usage(self) -> Usage:
        return self.judge.usage + self._usage

    async def answer(self, batch: Batch) -> Answers:
        return await self.judge.answer(batch)

    async def compare(self, comparison: Comparison) -> list[Answers]:
        if not self.compares:
            return await super().compare(comparison)
        return await self.judge.compare(comparison)


# A wrapper forwards each attribute that `Judge` declares with a type, so none can be forgotten.
for _name in (*Judge.__annotations__, "write", "alongside", "fingerprint", "check"):
    setattr(JudgeWrapper, _name, property(attrgetter(f"judge.{_name}")))
