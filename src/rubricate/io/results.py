"""Keep each tool result with its call.

A `Message` has no id, so order alone tells: the results after some calls answer them one by one.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from rubricate.text.reasoning import REASONING
from rubricate.types import Message

NO_RESULT = Message("tool_error", "(no result)")


class Turn(NamedTuple):
    """A message as it was read. A call or a result may have the call's id and the tool's name."""

    message: Message
    id: Any = None
    name: Any = None


def in_order(turns: Iterable[Turn]) -> tuple[Message, ...]:
    """The messages, with NO_RESULT for a call that went unanswered while its neighbours did not."""
    messages: list[Message] = []
    calls: list[Turn] = []
    unanswered: dict[int, Turn] = {}  # Each call is under the place that is kept for its result.
    was_told = False
    for turn in turns:
        if turn.message.is_result:
            # The latest calls come first, since ids are often used again.
            unanswered = dict(enumerate(calls, len(messages))) | unanswered if calls else unanswered
            messages += [NO_RESULT] * len(calls)
            calls = []
            if (place := _place_of(turn, unanswered)) is not None:
                messages[place] = turn.message
                del unanswered[place]
                continue
        elif turn.message.is_policys and was_told:
            calls = []  # Any answer to them came as a user's turn.
        if turn.message.role == "call":
            calls.append(turn)
        if turn.message.role != REASONING:
            was_told = not turn.message.is_policys
        messages.append(turn.message)
    return tuple(messages)


def _place_of(result: Turn, unanswered: dict[int, Turn]) -> int | None:
    """A result answers the call with its id, or else the first to its tool, or else the first."""
    fallback = None
    for place, call in unanswered.items():
        if result.id and call.id:
            if result.id == call.id:
                return place
        elif result.name in (None, call.name):
            return place
        elif fallback is None:
            fallback = place
    return fallback
