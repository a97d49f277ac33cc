"""Pick responses by their reward within a group, to imitate or to prefer."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from rubricate.data import to_group
from rubricate.errors import InputError
from rubricate.io import is_score, pick, to_score
from rubricate.types import Group

Numbered = tuple[int, str, dict[str, Any]]

_ROUNDING = 1e-9


class Candidate(NamedTuple):
    reward: float
    number: int
    row: dict[str, Any]
    group: Group


@dataclass
class Extremes:
    """A group's best and worst. Among equals the first stays."""

    method: str
    best: Candidate | None = None
    worst: Candidate | None = None


@dataclass(frozen=True)
class Selection:
    floor: float = 0.0
    """The least reward of a best response, which must also be above 0."""
    margin: float = 0.0
    """Its least lead over the group's worst."""

    def picked(
        self, scores: Iterable[Numbered], source: object, *, pairs: bool
    ) -> Iterator[tuple[Candidate, Candidate]]:
        """The best and the worst of each group that qualifies. In a pair they must differ."""
        groups = _extremes(scores)
        left_out: Counter[str] = Counter()
        held_out = False
        for group in groups:
            if why := self._objection(group.best, group.worst, pairs):
                left_out[why] += 1
            elif group.best and group.worst:
                held_out |= group.best.group.rubric.held_out is not None
                yield group.best, group.worst
        reasons = "; ".join(f"in {count:,}, {why}" for why, count in left_out.items())
        if left_out.total() == len(groups):
            raise InputError(f"{source}: none of {len(groups):,} groups can be used: {reasons}")
        log = logging.getLogger("rubricate")
        if left_out:
            log.warning(
                f"{source}: left out {left_out.total():,} of {len(groups):,} groups: {reasons}."
            )
        if held_out:
            log.warning(
                f"{source}: these rewards count held-out criteria, which will then no longer show "
                "hacking. To keep them out, score the rows of `export --for trl`."
            )

    def _objection(self, best: Candidate | None, worst: Candidate | None, pairs: bool) -> str:
        if best is None or worst is None or best.reward <= 0:
            return "no response has a reward above 0"
        if best.reward < self.floor - _ROUNDING:
            return "the best response is under the floor"
        lead = best.reward - worst.reward
        # A judge's noise can give one text two rewards.
        if pairs and (lead <= _ROUNDING or best.group.rollout.turns == worst.group.rollout.turns):
            return "no response is better than another"
        return "the best response leads by less than the margin" * (lead < self.margin - _ROUNDING)


def _extremes(scores: Iterable[Numbered]) -> list[Extremes]:
    groups: dict[object, Extremes] = {}
    for number, where, row in scores:
        if not is_score(row):
            raise InputError(
                f"{where}: not a score, so it has no reward: run `rubricate score --out` first"
            )
        score = to_score(
            where, {n: row[n] for n in ("status", "reward", "group", "method") if n in row}
        )
        # Trainers number their groups, so another run may use the same id for another prompt.
        key = score.group or where, hash(str(pick(row, ("prompt",))))
        found = groups.setdefault(key, Extremes(score.method))
        if score.method != found.method:
            raise InputError(
                f"{where}: its reward is {score.method} and its group's is {found.method}, which "
                "cannot be compared: score them all under one"
            )
        if score.status != "ok" or score.reward is None:
            continue
        is_best = not found.best or score.reward > found.best.reward
        is_worst = not found.worst or score.reward < found.worst.reward
        if is_best or is_worst:
            candidate = Candidate(score.reward, number, row, to_group(row, number, where))
            # A cut response would teach the policy to stop in mid-sentence.
            if is_best and not candidate.group.rollout.truncated:
                found.best = candidate
            if is_worst:
                found.worst = candidate
    return list(groups.values())
