"""Give rows a policy's responses, for a command that needs some."""

import logging
from collections.abc import Iterable

from rubricate.errors import JudgeUnavailable
from rubricate.evaluate.items import Item, Progress
from rubricate.evaluate.models.policy import Sampling
from rubricate.evaluate.models.sources import find_policies
from rubricate.evaluate.plan import Plan
from rubricate.scorer import Scorer
from rubricate.types import Group


def sampled(
    rows: Iterable[Group], plan: Plan, scorer: Scorer, count: int, progress: Progress
) -> list[Group]:
    """Each prompt with `count` samples from the plan's last policy, without their reasoning."""
    groups = {row.key: row for row in rows}
    scorer.check(group.with_rollout("") for group in groups.values())
    items = [Item(g.id, g.prompt, key, group=g) for key, g in groups.items()]
    *_, (name, policy) = find_policies(plan, scorer.cache, scorer.reasoning)
    samplings = (Sampling(1.0, plan.max_tokens or 4096, sample=n) for n in range(count))
    answers = (attempt for sampling in samplings for attempt in policy.answer(items, sampling))
    attempts = list(progress(answers, count * len(items), f"{name} is answering"))
    policy.release()
    if errors := [f"{a.item.where}: {a.error}" for a in attempts if a.error]:
        problem = f"{name} gave no response {len(errors):,} of {len(attempts):,} times. {errors[0]}"
        if len(errors) == len(attempts):
            raise JudgeUnavailable(problem)
        logging.getLogger("rubricate").warning(problem)
    place = {key: number for number, key in enumerate(groups)}
    attempts.sort(key=lambda attempt: place[attempt.item.key])
    return [groups[a.item.key].with_rollout(a.response) for a in attempts if not a.error]
