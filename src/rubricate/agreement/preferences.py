"""Does a reward put the better answer first? Measure it against ratings or preferences."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from statistics import fmean

import numpy as np
from pydantic import BaseModel, FiniteFloat

from rubricate.agreement.opinion import is_example
from rubricate.errors import InputError, input_at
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
    best_first: StoredAsOrder | None
    """How often a group's best response is strictly above all that are clearly worse."""
    pairs: StoredAsOrder | None
    recall_kept: float | None
    """The recall of the response that is ranked first, over the highest in its group."""
    kinds: dict[str, Kind]
    unscored: int


class Preferences:
    """Which of a group's samples is clearly better than which."""

    def __init__(self, samples: Sequence[Sample], margin: float | None, by: str | None) -> None:
        labels = list(map(_labels, samples))
        self._ratings = {i: own.rating for i, own in enumerate(labels) if own.rating is not None}
        self.are_given = bool(self._ratings) or any(own.preferred_over for own in labels)
        if margin is None:
            margin = float(np.ptp([*self._ratings.values()] or 0)) / 10
        self._kinds = [str(pick(sample.columns, (by,))) for sample in samples] if by else []
        if self.are_given and set(self._kinds) == {"None"}:
            raise InputError(f"no row has the field {by!r} that --by names")

        def is_better(a: int, b: int) -> bool:
            gap = self._ratings.get(a, np.nan) - self._ratings.get(b, np.nan)
            return (gap > 0 and gap >= margin) or str(samples[b].id) in labels[a].preferred_over

        self._is_better = is_better
        self._groups: dict[str, list[int]] = defaultdict(list)
        for index, sample in enumerate(samples):
            if not is_example(sample):
                self._groups[group_key(sample)].append(index)

    def measure(self, name: str, scores: Sequence[Score]) -> Ranking:
        """As in training, a response that broke the judge has the lowest reward."""
        best_first, pairs, recalls = [], [], []
        kinds: dict[str, list[tuple[float, bool, float]]] = defaultdict(list)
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
            highest, mean = max(rewards.values()), fmean(rewards.values())
            first = [index for index, reward in rewards.items() if reward == highest]
            recall = {index: scores[index].recall or 0.0 for index in rewards}
            recalls.append((fmean(recall[index] for index in first), max(recall.values())))
            if self._kinds:
                for index, reward in rewards.items():
                    share = (index in first) / len(first)
                    kinds[self._kinds[index]].append((reward, reward > mean + 1e-9, share))
        possible = sum(most for _, most in recalls)
        return Ranking(
            name=name,
            groups=len(pairs),
            best_first=share_won(best_first),
            pairs=share_won(pairs),
            recall_kept=sum(kept for kept, _ in recalls) / possible if possible else None,
            kinds={kind: Kind(*np.mean(found, axis=0).tolist()) for kind, found in kinds.items()},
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
