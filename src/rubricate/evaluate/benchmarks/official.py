"""Grade with a benchmark's official template: what goes into it, and how its reply reads."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from rubricate import loop
from rubricate.errors import JudgeFailure
from rubricate.evaluate.benchmarks.template import Template
from rubricate.evaluate.items import Item
from rubricate.evaluate.protocols.pairwise import CREATIVE, Game
from rubricate.judges import Generation, Judge
from rubricate.judges.dry_run import prose
from rubricate.judges.server.replies import BadReply, json_object
from rubricate.rubric import Criterion
from rubricate.types import Message

T = TypeVar("T")

TRIES = 3
COVERAGE_LEVELS = ("not at all", "barely", "moderately", "mostly", "completely")
_ITEMS_A_CALL = 8
_ARENA_LEADS = {">>": 2, ">": 1, "=": 0, "<": -1, "<<": -2}


@dataclass(frozen=True)
class Examiner:
    judge: Judge
    template: Template
    creative: Template | None = None
    """Arena-Hard's second one, for its creative prompts."""

    async def ask(
        self, read: Callable[[str], T], typical: str, temperature: float = 0.0, **values: str
    ) -> T:
        """`typical` is a reply that `read` accepts, for a dry run."""
        messages = self.template.fill(**values)
        for cache_salt in range(TRIES):
            reply = await self.judge.write(
                Generation(messages, None, 4096, temperature, cache_salt, typical_reply=typical)
            )
            try:
                return read(reply)
            except (BadReply, LookupError, ValueError):
                continue
        raise JudgeFailure(f"no reply to the template could be read in {TRIES} tries")


def _rubric(item: Item) -> Sequence[Criterion]:
    assert item.group
    return item.group.rubric.criteria


async def healthbench(examiner: Examiner, item: Item, response: str) -> list[float]:
    def read(reply: str) -> float:
        met = json_object(reply)["criteria_met"]
        if not isinstance(met, bool):
            raise ValueError(met)
        return float(met)

    typical = f'{{"explanation": "{prose(80)}", "criteria_met": true}}'
    turns = (*item.prompt, Message("assistant", response))
    text = "\n\n".join(f"{role}: {content}" for role, content in turns)
    return await loop.gather(
        examiner.ask(
            read, typical, 0.5, conversation=text, rubric_item=f"[{c.weight:g}] {c.criterion}"
        )
        for c in _rubric(item)
    )


async def researchqa(examiner: Examiner, item: Item, response: str) -> list[float]:
    async def rate(questions: list[str]) -> list[float]:
        def read(reply: str) -> list[float]:
            lines = [line.strip().lower() for line in reply.splitlines() if line.strip()]
            return [COVERAGE_LEVELS.index(x) / 4 for x, _ in zip(lines, questions, strict=True)]

        typical = "mostly\n" * len(questions)
        return await examiner.ask(read, typical, response=response, questions="\n".join(questions))

    texts = [criterion.criterion for criterion in _rubric(item)]
    calls = (rate(texts[i : i + _ITEMS_A_CALL]) for i in range(0, len(texts), _ITEMS_A_CALL))
    return [place for places in await loop.gather(calls) for place in places]


async def writingbench(examiner: Examiner, item: Item, response: str) -> list[float]:
    def read(reply: str) -> float:
        return range(1, 11).index(json_object(reply)["score"]) / 9

    typical = f'{{"score": 7, "reason": "{prose(150)}"}}'
    query = item.prompt[-1].content
    return await loop.gather(
        examiner.ask(read, typical, 1.0, query=query, response=response, criteria=str(criterion))
        for criterion in item.fields["checklist"]
    )


async def creative(examiner: Examiner, item: Item, response: str) -> list[float | None]:
    names = [criterion.criterion for criterion in _rubric(item)]

    def read(reply: str) -> list[float | None]:
        """The official template lets the judge pass over a criterion that does not apply."""
        lines = re.findall(r"^[-*\s]*(.+?)\**:\W*?(\d+(?:\.\d+)?)\b", reply, re.MULTILINE)
        rated = {name.casefold(): float(rating) / 20 for name, rating in lines}
        places = [rated.get(name.casefold()) for name in names]
        if 2 * places.count(None) > len(names) or any(place and place > 1 for place in places):
            raise ValueError(reply)
        return places

    return await examiner.ask(
        read,
        "\n".join([prose(400), *(f"{name}: 12" for name in names)]),
        writing_prompt=item.prompt[-1].content,
        test_model_response=response,
        creative_writing_criteria="\n".join(f"- {name}" for name in names),
        lower_is_better_criteria=", ".join(c.criterion for c in _rubric(item) if c.weight < 0),
    )


async def arena_hard(examiner: Examiner, item: Item, a: str, b: str) -> Game:
    def read(reply: str) -> Game:
        side, relation = re.findall(r"\[\[([AB])([<>=]{1,2})(?!\1)[AB]\]\]", reply)[-1]
        return Game(_ARENA_LEADS[relation] * (1 if side == "A" else -1))

    if examiner.creative and CREATIVE in item.tags:
        examiner = replace(examiner, template=examiner.creative)
    return await examiner.ask(
        read, f"{prose(800)} [[A>B]]", QUESTION=item.prompt[-1].content, ANSWER_A=a, ANSWER_B=b
    )
