"""Grade with a benchmark's official template: what goes into it, and how its reply is read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from rubricate import loop
from rubricate.errors import InputError, JudgeFailure
from rubricate.evaluate.pairwise import CREATIVE, Game
from rubricate.io.files import read_text
from rubricate.judges import Generation, Judge
from rubricate.judges.dry_run import prose
from rubricate.llm.chat import BadReply, json_object
from rubricate.types import Message, Rollout, Sample, Task

T = TypeVar("T")

TRIES = 3
COVERAGE_LEVELS = ("not at all", "barely", "moderately", "mostly", "completely")
_ITEMS_A_CALL = 8
_ARENA_LEADS = {">>": 2, ">": 1, "=": 0, "<": -1, "<<": -2}
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+)\}|<<(\w+)>>")
_DIVIDER = re.compile(r"^=== user ===\n", re.MULTILINE)


@dataclass(frozen=True)
class Template:
    """A prompt with placeholders. What stands above a line `=== user ===` is the system message."""

    text: str

    @classmethod
    def read(cls, path: Path, placeholders: Sequence[str]) -> "Template":
        text = read_text(path)
        present = {found.group(1) or found.group(2) for found in _PLACEHOLDER.finditer(text)}
        if lacking := [name for name in placeholders if name not in present]:
            raise InputError(
                f"{path}: the template lacks {{{lacking[0]}}}. It needs {', '.join(placeholders)}, "
                "each as {name} or <<name>>"
            )
        return cls(text)

    def fill(self, **values: str) -> tuple[Message, ...]:
        """Fill it in one pass, so that a placeholder inside a response stays text."""

        def value(found: re.Match[str]) -> str:
            name = found.group(1) or found.group(2)
            return values.get(name, found.group()) if name else found.group()[0]

        parts = [_PLACEHOLDER.sub(value, p.strip()) for p in _DIVIDER.split(self.text, maxsplit=1)]
        roles = ("system", "user")[-len(parts) :]
        return tuple(map(Message, roles, parts))


@dataclass(frozen=True)
class Examiner:
    judge: Judge
    template: Template
    creative: Template | None = None
    """Arena-Hard has a second template, for its creative prompts."""

    async def ask(
        self, read: Callable[[str], T], typical: str, temperature: float = 0.0, **values: str
    ) -> T:
        """Fill in the template and read the reply. `typical` is a reply for a dry run."""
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


async def healthbench(examiner: Examiner, sample: Sample) -> list[float]:
    def read(reply: str) -> float:
        met = json_object(reply)["criteria_met"]
        if not isinstance(met, bool):
            raise ValueError(met)
        return float(met)

    typical = f'{{"explanation": "{prose(80)}", "criteria_met": true}}'
    turns = (*sample.prompt, Message("assistant", sample.rollout.response))
    text = "\n\n".join(f"{role}: {content}" for role, content in turns)
    return await loop.gather(
        examiner.ask(
            read, typical, 0.5, conversation=text, rubric_item=f"[{c.weight:g}] {c.criterion}"
        )
        for c in sample.rubric
    )


async def researchqa(examiner: Examiner, sample: Sample) -> list[float]:
    async def rate(questions: list[str]) -> list[float]:
        def read(reply: str) -> list[float]:
            lines = [line.strip().lower() for line in reply.splitlines() if line.strip()]
            return [COVERAGE_LEVELS.index(x) / 4 for x, _ in zip(lines, questions, strict=True)]

        typical = "mostly\n" * len(questions)
        return await examiner.ask(read, typical, response=response, questions="\n".join(questions))

    response = sample.rollout.response
    texts = [criterion.criterion for criterion in sample.rubric]
    calls = (rate(texts[i : i + _ITEMS_A_CALL]) for i in range(0, len(texts), _ITEMS_A_CALL))
    return [place for places in await loop.gather(calls) for place in places]


async def writingbench(examiner: Examiner, sample: Sample) -> list[float]:
    def read(reply: str) -> float:
        return range(1, 11).index(json_object(reply)["score"]) / 9

    typical = f'{{"score": 7, "reason": "{prose(150)}"}}'
    query, response = sample.question, sample.rollout.response
    return await loop.gather(
        examiner.ask(read, typical, 1.0, query=query, response=response, criteria=str(criterion))
        for criterion in sample.task.columns["checklist"]
    )


async def creative(examiner: Examiner, sample: Sample) -> list[float | None]:
    names = [criterion.criterion for criterion in sample.rubric]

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
        writing_prompt=sample.question,
        test_model_response=sample.rollout.response,
        creative_writing_criteria="\n".join(f"- {name}" for name in names),
        lower_is_better_criteria=", ".join(c.criterion for c in sample.rubric if c.weight < 0),
    )


async def arena_hard(examiner: Examiner, task: Task, a: Rollout, b: Rollout) -> Game:
    def read(reply: str) -> Game:
        side, relation = re.findall(r"\[\[([AB])([<>=]{1,2})(?!\1)[AB]\]\]", reply)[-1]
        return Game(_ARENA_LEADS[relation] * (1 if side == "A" else -1))

    if examiner.creative and CREATIVE in task.tags:
        examiner = replace(examiner, template=examiner.creative)
    question, reply = task.prompt[-1].content, f"{prose(800)} [[A>B]]"
    return await examiner.ask(
        read, reply, QUESTION=question, ANSWER_A=a.response, ANSWER_B=b.response
    )
