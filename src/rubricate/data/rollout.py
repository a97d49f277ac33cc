"""What a policy did in answer to one prompt."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

from rubricate.data.evidence import Evidence
from rubricate.data.reasoning import (
    KNOWN_MARKS,
    Reasoning,
    answer_start,
    doubt_about,
    final_answer,
    reasoning_before,
)
from rubricate.units import CALL_MARK

REASONING = "(reasoning)"
"""The role of the policy's reasoning, where it stands among the turns."""
_BETWEEN_TURNS = "\n\n"

TokenSpan = tuple[int, int] | Literal["reasoning", "context"]
"""Where a token is in the response, or why it is not. "context" is what the policy was told."""


class Message(NamedTuple):
    role: str
    """As in a chat. A tool call is a message of its own, with the role "call"."""
    content: str
    """Of a call: `name(arguments as JSON)`."""

    @property
    def is_policys(self) -> bool:
        return self.role in ("assistant", "call")


@dataclass(frozen=True)
class Rollout:
    turns: tuple[Message, ...]
    """The policy's turns and calls, which are graded, and between them what it was told: tool
    results and user turns, which earn and cost nothing."""
    truncated: bool = False
    tokens: int | None = None
    """How many the policy wrote, where a trainer knows."""
    recorded: Evidence = field(default_factory=dict)
    """The verdicts that came with it, for the `recorded` judge."""
    failure: str | None = None
    """Why it cannot be graded, which is its own doing."""
    is_answer: bool = False
    """Its reasoning has been cut already, as in a saved score. A second cut would take more."""
    reasoning: tuple[tuple[int, str], ...] = ()
    """What has been cut, each part with the index of the turn that it led to. No judge sees it."""
    locate_tokens: Callable[["Rollout"], Sequence[TokenSpan]] | None = field(
        default=None, compare=False, repr=False
    )

    @classmethod
    def of(cls, response: str) -> Self:
        return cls((Message("assistant", response),))

    def with_turns(self, turns: Iterable[Message]) -> Self:
        """With these turns, and the reasoning that stands among them."""
        kept, reasoning = list[Message](), list[tuple[int, str]]()
        for turn in turns:
            if turn.role != REASONING:
                kept.append(turn)
            elif turn.content:
                reasoning.append((len(kept), turn.content))
        return replace(self, turns=tuple(kept), reasoning=tuple(reasoning))

    def turns_and_reasoning(self) -> Iterator[Message]:
        for index in range(len(self.turns) + 1):
            yield from (Message(REASONING, text) for at, text in self.reasoning if at == index)
            yield from self.turns[index : index + 1]

    @cached_property
    def response(self) -> str:
        """All that the policy wrote, as the one text that is cut into units."""
        return _BETWEEN_TURNS.join(_written(turn) for turn in self.turns if turn.is_policys)

    @cached_property
    def token_spans(self) -> Sequence[TokenSpan]:
        """One for each token of the completion, where a trainer gave them.

        A call's tokens all have its whole line. A control token has an empty span.
        """
        return self.locate_tokens(self) if self.locate_tokens else ()

    @property
    def transcript(self) -> tuple[Message, ...]:
        """The turns, if there is more to them than one reply."""
        return self.turns if len(self.turns) != 1 or self.turns[0].role != "assistant" else ()

    @property
    def reply(self) -> str:
        """The last turn, if it is the policy's words."""
        return self.turns[-1].content if self.turns and self.turns[-1].role == "assistant" else ""

    def with_reply(self, reply: str) -> "Rollout":
        """Another rollout, which differs in how it ends."""
        return Rollout((*self.turns[: -1 if self.reply else None], Message("assistant", reply)))

    def without_reasoning(self, stated: Reasoning | None) -> Self:
        """Each of the policy's turns may open with its own. Raises ValueError if that is unsure."""
        if self.is_answer:
            return self
        for role, content in self.turns:
            if role == "assistant" and (doubt := doubt_about(content, stated)):
                raise ValueError(doubt)
        reasoning = stated or "tags"
        turns = []
        for role, content in self.turns_and_reasoning():
            if role == "assistant" and (start := answer_start(content, reasoning, KNOWN_MARKS)):
                turns.append(Message(REASONING, reasoning_before(content, start)))
            answer = final_answer(content, reasoning if role == "assistant" else "none")
            if answer or role != "assistant":
                turns.append(Message(role, answer))
        return self if tuple(turns) == self.turns else self.with_turns(turns)


def spans_of(turns: Iterable[Message]) -> Iterator[tuple[Message, int, int]]:
    """Each turn with its span in the response. What is not the policy's has an empty one."""
    start = 0
    for turn in turns:
        if turn.is_policys:
            end = start + len(_written(turn))
            yield turn, start, end
            start = end + len(_BETWEEN_TURNS)
        else:
            yield turn, start, start


def _written(turn: Message) -> str:
    text = turn.content.replace(CALL_MARK, "(call) ")
    return CALL_MARK + text if turn.role == "call" else text
