"""The types that every part of rubricate shares.

    Task + Rollout → Sample → Group → Evidence → Score

An entry point makes samples with `rubricate.io`. Nothing after that parses a row or cuts reasoning.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from hashlib import blake2b
from typing import Any, Literal, NamedTuple, Self

import orjson

from rubricate.errors import Blame, JudgeFailure
from rubricate.rubric import Rubric

Span = tuple[int, int]

TokenSpan = Span | Literal["reasoning", "context"]
"""Where a token is in the response, or why it is not. "context" is what the policy was told."""

CALL_MARK = "[call] "
"""Opens a tool call's line in a response. Text can imitate it, so go by `call_spans`."""

_BETWEEN_TURNS = "\n\n"


class Message(NamedTuple):
    role: str
    """As in a chat, but a tool call has the role "call", and a failed result has "tool_error"."""
    content: str
    """A call's content is `name(arguments as JSON)`."""

    @property
    def is_policys(self) -> bool:
        return self.role in ("assistant", "call")

    @property
    def is_result(self) -> bool:
        return self.role in ("tool", "tool_error")

    @property
    def in_response(self) -> str:
        """The turn as it stands in the text that is graded."""
        return CALL_MARK + self.content if self.role == "call" else self.content


def spans_of(turns: Iterable[Message]) -> Iterator[tuple[Message, int, int]]:
    """Each turn with its span in the response. The span is empty unless the policy wrote it."""
    start = 0
    for turn in turns:
        if turn.is_policys:
            end = start + len(turn.in_response)
            yield turn, start, end
            start = end + len(_BETWEEN_TURNS)
        else:
            yield turn, start, start


def call_spans(turns: Iterable[Message]) -> tuple[Span, ...]:
    """Where the real tool calls are in the response."""
    return tuple((start, end) for turn, start, end in spans_of(turns) if turn.role == "call")


@dataclass(frozen=True)
class Finding:
    """One answer of a judge. It points into the text, so it outlasts a change in the units."""

    value: float
    spans: tuple[Span, ...] = ()
    label: str | None = None
    reason: str | None = None


Evidence = dict[str, Finding | None]
"""All that a judge said about one rollout, by `evidence_key`. A question that the judge had no
basis to answer has None."""

FAILURE = "(failure)"
"""The key of an unscored row's only finding. Its label is the blame, and its reason the error."""


@dataclass(frozen=True)
class Rollout:
    """All that a policy did in answer to one prompt, with its reasoning set aside."""

    turns: tuple[Message, ...]
    """The policy's turns and calls are graded. Tool results and user turns earn nothing."""
    truncated: bool = False
    tokens: int | None = None
    """The number of tokens that the policy wrote, where a trainer knows it."""
    recorded: Evidence = field(default_factory=dict)
    """The verdicts that came with the rollout, which the `recorded` judge replays."""
    failure: str | None = None
    """Why the rollout cannot be graded, if its reader already knows."""
    reasoning: tuple[tuple[int, str], ...] = ()
    """Each block of reasoning, with the index of the turn that it led to. No judge sees it."""
    locate_tokens: Callable[["Rollout"], Sequence[TokenSpan]] | None = field(
        default=None, compare=False, repr=False
    )

    def __getstate__(self) -> dict[str, Any]:
        """`locate_tokens` holds a tokenizer, which stays in its own process."""
        return vars(replace(self, locate_tokens=None))

    @classmethod
    def of(cls, response: str) -> Self:
        """A rollout of one reply, which holds no reasoning."""
        return cls((Message("assistant", response),))

    @cached_property
    def response(self) -> str:
        """All that the policy wrote, as the one text that is split into units."""
        return _BETWEEN_TURNS.join(turn.in_response for turn in self.turns if turn.is_policys)

    @cached_property
    def token_spans(self) -> Sequence[TokenSpan]:
        """One span for each token of the completion, where a trainer gave the tokens.

        Every token of a call has the call's whole line. A control token has an empty span.
        """
        return self.locate_tokens(self) if self.locate_tokens else ()

    @property
    def transcript(self) -> tuple[Message, ...]:
        """The turns, unless they are just one reply."""
        return self.turns if len(self.turns) != 1 or self.turns[0].role != "assistant" else ()

    @property
    def reply(self) -> str:
        """The policy's last turn, unless that is a call. A simulated user may speak after it."""
        return "".join(turn.content for turn in self.turns[self._reply_at])

    def with_reply(self, reply: str) -> "Rollout":
        """Another rollout, which differs only in the policy's last words."""
        turns = list(self.turns)
        turns[self._reply_at] = [Message("assistant", reply)]
        return Rollout(tuple(turns))

    @property
    def _reply_at(self) -> slice:
        """Where the reply is among the turns. If there is none, the slice is empty and last."""
        own = [place for place, turn in enumerate(self.turns) if turn.is_policys]
        place = own[-1] if own and self.turns[own[-1]].role == "assistant" else len(self.turns)
        return slice(place, place + 1)


@dataclass(frozen=True)
class Task:
    """One prompt, with all that its responses are judged by."""

    id: str | int
    prompt: tuple[Message, ...]
    rubric: Rubric = field(default_factory=Rubric)
    """It includes the held-out criteria, and is empty if the row has none."""
    reference: str | None = None
    """A reference answer."""
    tools: tuple[Any, ...] = ()
    """The schemas of the tools that the policy may call."""
    tags: tuple[str, ...] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The rest of the row, which is the user's own."""
    where: str = ""
    """The file and the row, for error messages."""

    @cached_property
    def key(self) -> str:
        """Tasks with one prompt, rubric and reference have the same key, in any process."""
        shared = orjson.dumps([self.prompt, self.rubric.fields, self.reference], default=list)
        return blake2b(shared, digest_size=8).hexdigest()

    @property
    def awaits_request(self) -> bool:
        """Whether the prompt is a lone system prompt. Each episode then brings its own request."""
        return all(message.role == "system" for message in self.prompt)

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)


class _OfTask:
    """Lets a reward write `sample.rubric` for `sample.task.rubric`."""

    task: Task

    @property
    def id(self) -> str | int:
        return self.task.id

    @property
    def prompt(self) -> tuple[Message, ...]:
        return self.task.prompt

    @property
    def question(self) -> str:
        """The prompt's last message."""
        return self.prompt[-1].content if self.prompt else ""

    @property
    def rubric(self) -> Rubric:
        return self.task.rubric

    @property
    def reference(self) -> str | None:
        return self.task.reference


@dataclass(frozen=True)
class Sample(_OfTask):
    """A task and one rollout that answers it."""

    task: Task
    rollout: Rollout
    group: str = ""
    """Names the samples that this one is compared with. By default it is the task's key."""
    own_columns: Mapping[str, Any] = field(default_factory=dict)
    """Columns that came with the rollout, where it came apart from its task."""
    cache_salt: int = 0
    """Set it above 0 to have the sample judged afresh, past the cache."""

    def __post_init__(self) -> None:
        if not self.group:
            object.__setattr__(self, "group", self.task.key)

    @property
    def columns(self) -> dict[str, Any]:
        return {**self.task.columns, **self.own_columns}

    def replace(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def with_rubric(self, rubric: Rubric) -> Self:
        """The same sample, in the same group, under another rubric."""
        return (
            self if rubric is self.rubric else self.replace(task=self.task.replace(rubric=rubric))
        )


@dataclass(frozen=True)
class Group(_OfTask):
    """The samples that a trainer compares. They share a prompt and a rubric."""

    samples: tuple[Sample, ...]

    @property
    def task(self) -> Task:  # type: ignore[override]
        return self.samples[0].task

    @property
    def columns(self) -> dict[str, Any]:
        """The first sample's columns."""
        return self.samples[0].columns

    @property
    def rollouts(self) -> tuple[Rollout, ...]:
        return tuple(sample.rollout for sample in self.samples)

    def with_rubric(self, rubric: Rubric) -> "Group":
        return Group(tuple(sample.with_rubric(rubric) for sample in self.samples))


UnitLabel = Literal["needed", "support", "structure", "mixed", "filler", "repeat", "wrong"]

_FILLER_SHARE = {"filler": 1.0, "repeat": 1.0, "mixed": 0.5}
"""How much of a unit counts as filler. A `mixed` unit is a passage that is needed only in part."""

LOWEST = 0.0
"""The reward in training of a response that could not be graded through its own fault."""


class Note(StrEnum):
    """A fact about a score that code may test for. Its value is what a reader is shown."""

    NO_ANSWER = "The response holds no answer, so it earns nothing."
    TRUNCATED = "The completion was cut at the token limit, so the judge was not asked."
    FACTS_NOT_CHECKED = "Facts were not checked: this judge finds only the rubric's own penalties."
    PADDING_NOT_CHECKED = "Padding was not charged: a check cannot say which units it needed."
    CLAUSES_NOT_CHECKED = (
        "Some failure clauses were not checked: this judge has no way to decide them."
    )


@dataclass
class Verdict:
    criterion: str
    weight: float
    met: bool
    probability: float
    """It is 1 or 0 if the judge has no probabilities, and the share earned by levels or a check."""
    units: tuple[int, ...] = ()
    """The units that supply the criterion, from 0, where the judge named any."""
    reason: str | None = None
    level: int | None = None
    """The level that the judge chose, from 0, if the criterion has levels."""


@dataclass
class DimensionResult:
    name: str
    value: float
    """The share of its weight that the dimension earned."""
    fired: bool = False
    clause: str | None = None
    critical: bool = False
    reason: str | None = None
    criteria: tuple[int, ...] = ()


@dataclass
class UnitResult:
    text: str
    start: int | None
    """Where the unit starts in `Score.response`. A unit that a model rewrote has no span."""
    end: int | None
    label: UnitLabel
    cost: float | None = None
    """How much of the reward the unit lost, where the formula says."""


@dataclass
class Score:
    """A sample with its evidence and its reward. `rubricate.io` writes it as one row."""

    status: Literal["ok", "unscored"] = "ok"
    reward: float | None = None
    error: str | None = None
    blame: Blame | None = None
    """If the row is unscored: whether the response caused the failure, or the judge failed."""
    raw: float | None = None
    recall: float | None = None
    precision: float | None = None
    verdicts: list[Verdict] = field(default_factory=list)
    dimensions: list[DimensionResult] = field(default_factory=list)
    clauses_fired: list[str] = field(default_factory=list)
    units: list[UnitResult] = field(default_factory=list)
    parts: dict[str, float] = field(default_factory=dict)
    """The terms of the reward's formula, such as `guarded`'s factors or FORK's threshold."""
    notes: list[Note | str] = field(default_factory=list)
    """What was not checked, or why the judge was not asked. Plain text is only for reading."""
    method: str = ""
    evidence: Evidence = field(default_factory=dict)
    """All that the judge said, so that scoring the sample again needs no judge."""
    sample: Sample = field(default=Sample(Task("", ()), Rollout(())), repr=False)
    """A reward leaves it out, and `of` enters it."""
    held_out: "Score | None" = None
    """The additive score on the held-out criteria, where someone asked for it."""

    @classmethod
    def unscored(cls, failure: JudgeFailure) -> Self:
        return cls(status="unscored", error=str(failure), blame=failure.blame)

    def of(self, sample: Sample, method: str) -> Self:
        """Make the score whole, with what was scored and the reward that scored it."""
        self.sample, self.method = sample, method
        return self

    @property
    def training_reward(self) -> float | None:
        """Breaking the judge earns the lowest reward. It is None if the judge itself failed."""
        return LOWEST if self.blame == "response" else self.reward

    @property
    def filler(self) -> float:
        """How many characters of its units are filler."""
        return sum(len(unit.text) * _FILLER_SHARE.get(unit.label, 0) for unit in self.units)

    @property
    def id(self) -> str | int:
        return self.sample.id

    @property
    def group(self) -> str:
        return self.sample.group

    @property
    def response(self) -> str:
        return self.sample.rollout.response

    @property
    def columns(self) -> dict[str, Any]:
        return self.sample.columns

    @property
    def prompt(self) -> list[dict[str, str]]:
        return [message._asdict() for message in self.sample.prompt]

    @property
    def transcript(self) -> list[dict[str, str]]:
        """Every turn after the prompt, where there was more than one reply."""
        return [turn._asdict() for turn in self.sample.rollout.transcript]

    @property
    def given(self) -> dict[str, Any]:
        """All else that scoring it again takes: the rubric, and what was known of the rollout."""
        rollout = self.sample.rollout
        known = {
            "reference": self.sample.reference,
            "tools": list(self.sample.task.tools),
            "tokens": rollout.tokens,
            "truncated": rollout.truncated,
            "failure": rollout.failure,
            "reasoning": [{"turn": turn, "text": text} for turn, text in rollout.reasoning],
        }
        return self.sample.rubric.fields | {name: value for name, value in known.items() if value}
