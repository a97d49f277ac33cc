"""A policy under `--dry-run`."""

from collections.abc import Iterator, Sequence

from rubricate.evaluate.items import Attempt, Item
from rubricate.evaluate.models.policy import Policy, Sampling
from rubricate.judges.dry_run.run import DryRun


class StandInPolicy(Policy):
    def __init__(self, name: str, policy: Policy, run: DryRun) -> None:
        self.name, self.policy, self.run = name, policy, run

    def answer(self, items: Sequence[Item], sampling: Sampling) -> Iterator[Attempt]:
        for item, response in zip(items, self.policy.stored(items, sampling), strict=True):
            if response is None:
                response = "Answer: A"
                if not sampling.by_likelihood:
                    seed = f"{self.name} {item.key} {sampling.sample}"
                    rubric = item.group.rubric if item.group else ()
                    response = self.run.response(rubric, sampling.max_tokens, seed)
                self.run.count(f"{self.name} (policy)", (m.content for m in item.prompt), response)
            yield Attempt(item, response)
