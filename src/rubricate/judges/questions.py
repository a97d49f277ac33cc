"""What rewards ask and judges answer. All of it is plain data."""

from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel

from rubricate.rubric import evidence_key
from rubricate.types import Evidence, Message

RATINGS = tuple(map(str, range(101)))
"""The labels of a choice that is a rating from 0 to 100."""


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
    """False for a penalty inside a question that is about a good response."""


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

    @property
    def evidence_key(self) -> str:
        return self.key or evidence_key(self.text)


@dataclass(frozen=True)
class Answer:
    value: float = 0.0
    """The probability of yes. For a choice, its (expected) place among the labels, from 0 to 1."""
    units: tuple[int, ...] = ()
    """From 0. A yes to `locate` has none when the response does it as a whole."""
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
    rival: str | None = None
    """A second response. The questions then compare the two, as A and B."""
    cache_salt: int = 0
    """Set above 0 to have the same batch answered afresh, past the cache."""
    reference: str | None = None
    """A reference answer."""
    turns: tuple[Message, ...] = ()
    """The transcript, if `response` is the policy's part of one."""
    recorded: Evidence | None = field(default=None, compare=False)
    """What was said of it before, which only the `recorded` judge reads."""


@dataclass(frozen=True)
class Comparison:
    """The same questions about several responses to a prompt, which a judge reads side by side."""

    batches: tuple[Batch, ...]

    @property
    def questions(self) -> tuple[Question, ...]:
        return self.batches[0].questions


Answers = list[Answer | None]
"""One answer for each question of a batch, or None where the judge has no basis for one."""


@dataclass(frozen=True)
class Generation:
    """A request for free text, or for JSON that fits `schema`."""

    messages: tuple[Message, ...]
    schema: type[BaseModel] | None = None
    max_tokens: int = 2048
    temperature: float = 0.0
    cache_salt: int = 0
    keep_cut_off: bool = False
    """Return free text that ran into `max_tokens` as it is: a policy's answer, not a judge's."""
    typical_reply: object = field(default="", compare=False)
    """Text, or JSON's data, that a dry run counts and goes on with."""
