"""Does a reward put the better answer first? Measure it against ratings or preferences."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from os import PathLike
from statistics import fmean

from pydantic import BaseModel, FiniteFloat

from rubricate.agreement.labels import without_reasoning
from rubricate.agreement.metrics import Order, share_won
from rubricate.data import AS_IT_IS, groups_in
from rubricate.errors import InputError, input_at
from rubricate.io import Layout, pick, read_rows
from rubricate.io.nested import as_list
from rubricate.text.reasoning import Reasoning
from rubricate.types import Group, Score


class _Labels(BaseModel, coerce_numbers_to_str=True):
    rating: FiniteFloat | None
    preferred_over: list[str]
    """The ids of rows in its group."""


@dataclass
class Kind:
    """The rows that have one value in the field that `--by` names."""

    reward: float
    above_mean: float
    """How often one is above its group's mean, which is when GRPO reinforces it."""
    first: float


@dataclass
class Ranking:
    name: str
    groups: int
    best_first: Order | None
    """How often a group's best response is strictly above all that are clearly worse."""
    pairs: Order | None
    recall_kept: float | None
    """The recall of the response that is ranked first, over the highest in its group."""
    kinds: dict[str, Kind]
    unscored: int


def read_rated(
    path: str | PathLike[str],
    responses: str | PathLike[str] | None = None,
    reasoning: Reasoning | None = None,
    limit: int | None = None,
    layout: Layout = AS_IT_IS,
) -> list[Group]:
    """All the rows, without their reasoning, or none if no row is rated."""
    if all(
        pick(row, tuple(_Labels.model_fields)) in (None, "")
        for _, row in read_rows(responses or path)
    ):
        return []
    return [without_reasoning(row, reasoning) for row in groups_in(path, responses, limit, layout)]


class Preferences:
    """Which of a group's rows is clearly better than which."""

    def __init__(self, rows: Sequence[Group], margin: float | None, by: str | None) -> None:
        labels = list(map(_labels, rows))
        self._ratings = [own.rating for own in labels]
        known = [rating for rating in self._ratings if rating is not None] or [0.0]
        margin = (max(known) - min(known)) / 10 if margin is None else margin
        self._kinds = [str(pick(row.columns, (by,))) for row in rows] if by else []
        if by and set(self._kinds) == {"None"}:
            raise InputError(f"no row has the field {by!r} that --by names")
        self._groups: dict[str, list[int]] = defaultdict(list)
        for index, row in enumerate(rows):
            self._groups[row.key].append(index)

        def is_better(a: int, b: int) -> bool:
            ours, theirs = self._ratings[a], self._ratings[b]
            rated = (
                ours is not None
                and theirs is not None
                and ours > theirs
                and ours - theirs >= margin
            )
            return rated or str(rows[b].id) in labels[a].preferred_over

        self._pairs = {
            key: [pair for pair in permutations(members, 2) if is_better(*pair)]
            for key, members in self._groups.items()
        }

    def measure(self, name: str, scores: Sequence[Score]) -> Ranking:
        """As in training, a response that broke the judge has the lowest reward."""
        rewards = {
            index: round(score.reward or 0.0, 9)
            for index, score in enumerate(scores)
            if score.blame != "judge"
        }
        best_first, pairs, recalls = [], [], []
        kinds: dict[str, list[tuple[float, bool, float]]] = defaultdict(list)
        for key, members in self._groups.items():
            members = [index for index in members if index in rewards]
            ordered = [(a, b) for a, b in self._pairs[key] if a in rewards and b in rewards]
            if not ordered:
                continue
            pairs.append(
                [(rewards[a] > rewards[b]) + (rewards[a] == rewards[b]) / 2 for a, b in ordered]
            )
            wins = [a for a, _ in ordered]
            best = max(wins, key=lambda a: (self._ratings[a] or 0.0, wins.count(a)))
            best_first.append(
                [float(all(rewards[a] > rewards[b] for a, b in ordered if a == best))]
            )
            highest, mean = max(rewards[i] for i in members), fmean(rewards[i] for i in members)
            first = [index for index in members if rewards[index] == highest]
            recall = {index: scores[index].recall or 0.0 for index in members}
            recalls.append((fmean(recall[index] for index in first), max(recall.values())))
            for index in members if self._kinds else ():
                above = rewards[index] > mean + 1e-9
                kinds[self._kinds[index]].append(
                    (rewards[index], above, (index in first) / len(first))
                )
        possible = sum(most for _, most in recalls)
        return Ranking(
            name=name,
            groups=len(pairs),
            best_first=share_won(best_first),
            pairs=share_won(pairs),
            recall_kept=sum(kept for kept, _ in recalls) / possible if possible else None,
            kinds={
                kind: Kind(*map(fmean, zip(*found, strict=True))) for kind, found in kinds.items()
            },
            unscored=sum(score.status != "ok" for score in scores),
        )


def _labels(row: Group) -> _Labels:
    with input_at(row.where):
        rating, others = pick(row.columns, ("rating",)), row.columns.get("preferred_over")
        return _Labels(
            rating=None if rating == "" else rating,
            preferred_over=as_list(others, "preferred_over"),
        )
