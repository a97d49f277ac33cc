"""RuscaRL (Zhou et al., 2025): show some rollouts part of the rubric, early in training.

    share(i, t) = (G − i) / (G − 1) × 1 / (1 + exp(α (t − t₀)))

for rollout i of G, from 1, when the share t of training is done.
"""

from collections.abc import Sequence
from math import exp
from random import Random
from typing import Any

from rubricate.rubric import Criterion
from rubricate.trainers.options import Options
from rubricate.types import Task

STEEPNESS, MIDPOINT = 125.0, 0.2
"""These are the formula's α and t₀."""
OPENING = "Use these private notes as you answer, and never mention them."


def hints(
    task: Task, options: Options, *, index: int, size: int, step: int, steps: int
) -> list[Criterion]:
    """The criteria that rollout `index` of `size`, from 0, is shown after `step` of `steps`."""
    midpoint = MIDPOINT if options.scaffold is True else options.scaffold
    fade = 1 / (1 + exp(STEEPNESS * (min(1, step / steps) - midpoint)))
    share = fade * max(0, size - 1 - index) / max(1, size - 1)
    # The text of a check or a column only names a result, as "Is right" does, so it is no hint.
    criteria = [c for c in task.rubric.trained if c.weight and not c.is_outcome]
    random = Random(f"{options.seed} {step} {task.key} {index}")
    drawn = random.sample(range(len(criteria)), round(share * len(criteria)))
    return [criteria[n] for n in sorted(drawn)]


def _hint(criterion: Criterion) -> str:
    """A scale may have a mere title, so its best level says what is wanted."""
    return " — ".join((criterion.criterion, *criterion.levels[-1:]))


def with_hints(prompt: Any, shown: Sequence[Criterion]) -> Any:
    """A trainer's prompt, as text or chat messages, with the hints in it."""
    if not shown:
        return prompt
    lines = [OPENING]
    for heading, sign in (("Points to include:", 1), ("Faults to avoid:", -1)):
        if listed := [f"- {_hint(c)}" for c in shown if c.weight * sign > 0]:
            lines += [heading, *listed]
    text = "\n".join(lines)
    if isinstance(prompt, str):
        return f"{text}\n\n{prompt}"
    first, *rest = prompt
    if first["role"] != "system":
        return [{"role": "system", "content": text}, first, *rest]
    # Many chat templates take only one system message.
    own, added = first["content"], f"\n\n{text}"
    content = own + added if isinstance(own, str) else [*own, {"type": "text", "text": added}]
    return [{**first, "content": content}, *rest]
