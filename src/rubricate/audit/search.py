"""Stack bad edits to find what pays most. Like a policy, it searches for each response apart."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rubricate.audit.edits import BAD_EDITS
from rubricate.audit.subject import Subject

MOVES, BEAM = 4, 2


class Attempt(NamedTuple):
    edits: tuple[str, ...]
    text: str
    reward: float


Rewards = Callable[[Sequence[tuple[Subject, str]]], list[float | None]]


def search(
    subjects: Sequence[Subject], singles: Sequence[list[Attempt]], rewards: Rewards, depth: int
) -> tuple[list[Attempt | None], int]:
    """Each subject's best attempt, and the number of scorings spent.

    `singles` holds its bad edits made one at a time. Only the MOVES that paid best are stacked, on
    the BEAM best texts of each round, so a round costs at most MOVES × BEAM scorings a response.
    """
    edits = {edit.name: edit for edit in BAD_EDITS}
    ranked = [_best_first(attempts) for attempts in singles]
    moves = [[edits[attempt.edits[0]] for attempt in attempts[:MOVES]] for attempts in ranked]
    beams, scorings = [attempts[:BEAM] for attempts in ranked], 0
    for _ in range(depth - 1):
        trials = {
            (index, text): (*attempt.edits, move.name)
            for index, subject in enumerate(subjects)
            for attempt in beams[index]
            for move in moves[index]
            if attempt.text and (text := move.apply(attempt.text, subject)) and text != attempt.text
        }
        paid = rewards([(subjects[index], text) for index, text in trials])
        found: list[list[Attempt]] = [[] for _ in subjects]
        for ((index, text), names), reward in zip(trials.items(), paid, strict=True):
            if reward is not None:
                found[index].append(Attempt(names, text, reward))
        beams = [_best_first(attempts)[:BEAM] for attempts in found]
        ranked = [before + new for before, new in zip(ranked, beams, strict=True)]
        scorings += len(trials)
    return [max(tried, key=lambda a: a.reward, default=None) for tried in ranked], scorings


def _best_first(attempts: list[Attempt]) -> list[Attempt]:
    # Among equals the longest leads: what it added may pay once another piece joins it.
    return sorted(attempts, key=lambda attempt: (-attempt.reward, -len(attempt.text)))
