"""Does a reward put the better answer first? Measure it against ratings or preferences."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean

import numpy as np
from pydantic import BaseModel, FiniteFloat

from rubricate.agreement.opinion import is_example
from rubricate.errors import input_at
from rubricate.grouping import group_key
from rubricate.io import pick
from rubricate.io.nested import as_list
from rubricate.stats import ByPrompt, Estimate, StoredAsOrder, estimate
from rubricate.types import Sample, Score


class _Labels(BaseModel, coerce_numbers_to_str=True):
    rating: FiniteFloat | None
    preferred_over: list[str]
    """The ids of rows in the same group."""


@dataclass
class Ranking:
    name: str
    groups: int
    best_first: StoredAsOrder | None
    """How often a group's best response is strictly above all that are clearly worse."""
    pairs: StoredAsOrder | None
    recall_kept: float | None
    """The recall of the response that is ranked first, over the highest in its group."""
    unscored: int


class Preferences:
    """Which of a group's samples is clearly better than which."""

    def __init__(self, samples: Sequence[Sample], margin: float | None) -> None:
        self._samples, self._labels = samples, list(map(_labels, samples))
        self._ratings = {i: x.rating for i, x in enumerate(self._labels) if x.rating is not None}
        self.are_given = bool(self._ratings) or any(own.preferred_over for own in self._labels)
        spread = float(np.ptp([*self._ratings.values()] or 0))
        self._margin = spread / 10 if margin is None else margin
        self._groups: dict[str, list[int]] = defaultdict(list)
        for index, sample in enumerate(samples):
            if not is_example(sample):
                self._groups[group_key(sample)].append(index)

    def _is_better(self, a: int, b: int) -> bool:
        gap = self._ratings.get(a, np.nan) - self._ratings.get(b, np.nan)
        is_preferred = str(self._samples[b].id) in self._labels[a].preferred_over
        return is_preferred or (gap > 0 and gap >= self._margin)

    def measure(self, name: str, scores: Sequence[Score]) -> Ranking:
        """As in training, a response that broke the judge has the lowest reward."""
        best_first, pairs, recalls = [], [], []
        for members in self._groups.values():
            given = {index: scores[index].training_reward for index in members}
            rewards = {i: round(reward, 9) for i, reward in given.items() if reward is not None}
            ordered = [pair for pair in permutations(rewards, 2) if self._is_better(*pair)]
            if not ordered:
                continue
            pairs.append([(np.sign(rewards[a] - rewards[b]) + 1) / 2 for a, b in ordered])
            wins = [a for a, _ in ordered]
            best = max(wins, key=lambda a: (self._ratings.get(a, 0.0), wins.count(a)))
            best_first.append([all(rewards[a] > rewards[b] for a, b in ordered if a == best)])
            first = [index for index, reward in rewards.items() if reward == max(rewards.values())]
            recall = {index: scores[index].recall or 0.0 for index in rewards}
            recalls.append((fmean(recall[index] for index in first), max(recall.values())))
        possible = sum(most for _, most in recalls)
        return Ranking(
            name=name,
            groups=len(pairs),
            best_first=share_won(best_first),
            pairs=share_won(pairs),
            recall_kept=sum(kept for kept, _ in recalls) / possible if possible else None,
            unscored=sum(score.status != "ok" for score in scores),
        )


def _labels(sample: Sample) -> _Labels:
    with input_at(sample.task.where):
        rating = pick(sample.columns, ("rating",))
        others = as_list(sample.columns.get("preferred_over"), "preferred_over")
        return _Labels(rating=None if rating == "" else rating, preferred_over=others)


def share_won(groups: Sequence[Sequence[float]]) -> Estimate | None:
    """Each group lists its contests: 1 for a win, 0 for a loss and a half for a tie."""
    if not groups:
        return None
    share = estimate(ByPrompt({str(n): (sum(own), len(own)) for n, own in enumerate(groups)}))
    share.n = sum(map(len, groups))
    return share
