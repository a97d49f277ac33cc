"""Pick the responses to imitate (SFT) or to prefer (DPO), by their rewards within a group."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from rubricate.errors import InputError, logger
from rubricate.io import Layout, as_template_chat, is_score, parse_row, pick, to_score
from rubricate.io.episodes import Turns, with_turns
from rubricate.io.rows import REFERENCE
from rubricate.io.scores import output_name
from rubricate.rewards.base import COMPARED_WITH
from rubricate.trainers.export import users_columns, with_columns
from rubricate.types import Message, Rollout, Sample, Score, Task

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Selection:
    floor: float = 0.0
    """The least reward that a group's best response may have. It must also be above 0."""
    margin: float = 0.0
    """The least lead that the best response may have over the worst."""

    def picked(
        self, scores: Iterable[Score], source: object, *, pairs: bool
    ) -> list[tuple[Score, Score]]:
        """The best and the worst of each group that qualifies. In a pair they must differ."""
        groups = self._extremes(scores)
        objections = [self._objection(best, worst, pairs) for best, worst in groups]
        left_out = Counter(filter(None, objections))
        picked = [group for group, why in zip(groups, objections, strict=True) if not why]
        reasons = "; ".join(f"in {count:,}, {why}" for why, count in left_out.items())
        if not picked:
            raise InputError(f"{source}: none of {len(groups):,} groups can be used: {reasons}")
        if left_out:
            logger.warning(
                f"{source}: left out {left_out.total():,} of {len(groups):,} groups: {reasons}."
            )
        if any(criterion.is_held_out for best, _ in picked for criterion in best.sample.rubric):
            logger.warning(
                f"{source}: these rewards count held-out criteria, which will then no longer show "
                "hacking. To keep them out, score the rows of `export --for trl`."
            )
        return picked

    def _extremes(self, scores: Iterable[Score]) -> list[tuple[Score, Score]]:
        """Each group's best and worst. Among equals the first stays."""
        groups: dict[object, tuple[Score, Score]] = {}
        for score in scores:
            # Trainers number their groups, so another run may use the same name for another prompt.
            key, where = (score.group, score.sample.prompt), score.sample.task.where
            best, worst = groups.get(key, (score, score))
            if score.method != best.method:
                raise InputError(
                    f"{where}: its reward is {score.method} and its group's is {best.method}, "
                    "which cannot be compared: score them all under one"
                )
            if self.floor and score.parts.get(COMPARED_WITH):
                alone = f"{score.method}{',' if ':' in score.method else ':'}alone"
                raise InputError(
                    f"{where}: its reward is relative to the rest of its group, so --floor cannot "
                    f"tell whether it is good: score with --reward {alone}, or use only --margin"
                )
            groups[key] = max(best, score, key=_as_best), min(worst, score, key=_as_worst)
        return list(groups.values())

    def _objection(self, best: Score, worst: Score, pairs: bool) -> str | None:
        reward, lead = _as_best(best), _as_best(best) - _as_worst(worst)
        if reward <= 0:
            return "no finished response has a reward above 0"
        if reward < self.floor - _ROUNDING:
            return "the best response is under the floor"
        # A judge's noise can give one text two rewards.
        is_same_text = best.sample.rollout.turns == worst.sample.rollout.turns
        if pairs and (lead <= _ROUNDING or is_same_text):
            return "no response is better than another"
        if lead < self.margin - _ROUNDING:
            return "the best response leads by less than the margin"
        return None


def _as_worst(score: Score) -> float:
    return inf if score.status != "ok" or score.reward is None else score.reward


def _as_best(score: Score) -> float:
    """A truncated response is never the best: it would teach the policy to stop mid-sentence."""
    return -inf if score.sample.rollout.truncated or _as_worst(score) == inf else _as_worst(score)


def sft_rows(
    data: Path, layout: Layout, limit: int | None = None, selection: Selection | None = None
) -> Iterator[dict[str, Any]]:
    """From scores, each group's best response. From other rows, the reference or the response."""
    if selection or any(is_score(row) for _, row in layout.located(data, limit)):
        picked = (selection or Selection()).picked(_scores(data, layout, limit), data, pairs=False)
        samples = [best.sample for best, _ in picked]
    else:
        samples = _answers(data, layout, limit)
    for sample in samples:
        chat = as_template_chat((*sample.prompt, *_thinking_aloud(sample.rollout)))
        yield with_columns("sft", {"messages": chat, "id": str(sample.id)}, sample.task)


def dpo_rows(
    data: Path, layout: Layout, limit: int | None, selection: Selection
) -> Iterator[dict[str, Any]]:
    """Each group's best response against its worst."""
    pairs = selection.picked(_scores(data, layout, limit), data, pairs=True)
    columns = [[users_columns(side.columns) for side in pair] for pair in pairs]
    differing = {name: None for a, b in columns for name in b if str(a.get(name)) != str(b[name])}
    for (best, worst), (_, own) in zip(pairs, columns, strict=True):
        prompt = best.sample.prompt
        shaped = {
            "prompt": as_template_chat(prompt),
            "chosen": as_template_chat(_thinking_aloud(best.sample.rollout), prompt),
            "rejected": as_template_chat(_thinking_aloud(worst.sample.rollout), prompt),
            "id": str(best.id),
            "id_rejected": str(worst.id),
            "reward_chosen": best.reward,
            "reward_rejected": worst.reward,
        }
        shaped |= {f"{output_name(name)}_rejected": own.get(name) for name in differing}
        yield with_columns("dpo", shaped, best.sample.task)


def _scores(data: Path, layout: Layout, limit: int | None) -> Iterator[Score]:
    return (to_score(where, row) for where, row in layout.located(data, limit))


def _answers(data: Path, layout: Layout, limit: int | None) -> list[Sample]:
    """Each row's reference answer or else its response, unless that is truncated."""
    samples = []
    for number, where, row in layout.rows(data, limit):
        # The whole chat is imitated, so which turns would be graded matters only to a reference.
        turns: Turns | None = None if pick(row, REFERENCE) else "last"
        found = parse_row(with_turns(row, turns), number, where, "none")
        sample = Sample(found, Rollout(())) if isinstance(found, Task) else found
        rollout = Rollout.of(sample.reference) if sample.reference else sample.rollout
        if not (rollout.response or rollout.truncated):
            raise InputError(f"{sample.task.where}: SFT needs a `reference_answer` or a `response`")
        samples.append(Sample(sample.task.replace(columns=row), rollout))
    finished = [sample for sample in samples if not sample.rollout.truncated]
    if not finished:
        raise InputError(f"{data}: every response is truncated, so there is none to imitate")
    if truncated := len(samples) - len(finished):
        logger.warning(f"{data}: left out {truncated:,} of {len(samples):,} rows as truncated.")
    return finished


def _thinking_aloud(rollout: Rollout) -> list[Message]:
    """The turns with their reasoning in the text, as a template drops a field that it lacks."""
    turns = list(rollout.turns)
    for index in sorted({at for at, _ in rollout.reasoning}, reverse=True):
        thought = "\n\n".join(text for at, text in rollout.reasoning if at == index)
        has_words = index < len(rollout.turns) and rollout.turns[index].role == "assistant"
        words = turns.pop(index).content if has_words else ""
        turns.insert(index, Message("assistant", f"<think>\n{thought}\n</think>\n\n{words}"))
    return turns
