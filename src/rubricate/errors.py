"""What can go wrong, sorted by who has to act on it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from pydantic import ValidationError

Blame = Literal["judge", "response"]
Cause = Literal["overflow", "filter", "unreadable", "habit", "rate_limit", "other"]
"""Why a request failed. "overflow" is a request that is too long, and "filter" one that the judge
would not look at. "unreadable" is a reply that is no answer, and "habit" one that answers in a
form of its own."""
logger = logging.getLogger("rubricate")
"""Whatever goes wrong without stopping a run is a warning here."""


class RubricateError(Exception):
    """Stops a run. The message says what to change."""


class InputError(RubricateError, ValueError):
    """A file, a row or an option cannot be used."""


class JudgeUnavailable(RubricateError):
    """The judge will answer nothing until someone acts: a wrong key, a dead server."""


class CapReached(RubricateError):
    """The next request could take the judges past `max_judge_tokens`, so it was not sent."""


class JudgeFailure(Exception):
    """One request got no usable answer, which leaves its row unscored.

    `blame` is "response" when the graded text caused it (too long, refused by a filter). Trainers
    give those the lowest reward, so that a policy gains nothing from breaking the judge.
    """

    def __init__(self, message: str, blame: Blame = "judge", cause: Cause = "other") -> None:
        super().__init__(message)
        self.blame: Blame = blame
        self.cause: Cause = cause


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turn a failed import into the command that fixes it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"{purpose} needs {error.name}, which comes with the `{extra}` extra: install "
            f'rubricate[{extra}] (in a clone: pip install ".[{extra}]")'
        ) from error


@contextmanager
def input_at(where: str) -> Iterator[None]:
    """Report a ValueError as a fault in the input at this place."""
    try:
        yield
    except ValueError as error:
        from pydantic import ValidationError

        problem = first_problem(error) if isinstance(error, ValidationError) else error
        kind = type(error) if isinstance(error, InputError) else InputError
        raise kind(f"{where}: {problem}") from None


def first_problem(error: "ValidationError") -> str:
    """One line from a pydantic error, without the offending input, which may be huge."""
    problem = error.errors(include_url=False)[0]
    place = "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in problem["loc"])
    message = problem["msg"].removeprefix("Value error, ")
    return f"{place.lstrip('.')}: {message}" if place else message
