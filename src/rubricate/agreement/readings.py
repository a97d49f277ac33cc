"""Have a frozen model read graded responses. It is the slow part of distilling, so it is cached."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import Any

import numpy as np
import orjson

from rubricate import loop
from rubricate.errors import JudgeFailure
from rubricate.judges import Batch, Cache
from rubricate.judges.local import LocalJudge
from rubricate.judges.local.head import Reading
from rubricate.rewards.asking import criterion_questions
from rubricate.types import Group

Readings = list[Reading] | JudgeFailure


def read_all(
    judge: LocalJudge[Any], rows: Iterable[Group], cache: Cache | None
) -> Iterator[Readings]:
    """For each group, one reading a criterion, or why there is none."""

    async def read(group: Group) -> Readings:
        batch = Batch(group.prompt, group.rollout.response, tuple(criterion_questions(group)))
        asked = [(question.text, question.claims[0].fault) for question in batch.questions]
        request = (judge.identity, "readings", batch.prompt, batch.response, asked)
        key = sha256(orjson.dumps(request, default=list)).digest()
        if cache and (stored := cache.get(key)) is not None:
            return [Reading(p, np.frombuffer(b64decode(state), "<f4")) for p, state in stored]
        try:
            readings = await judge.read(batch)
        except JudgeFailure as failure:
            return failure
        if cache:
            packed = [(p, b64encode(s.astype("<f4").tobytes()).decode()) for p, s in readings]
            cache.put(key, judge.name, "readings", packed, b"")
        return readings

    return loop.stream(read, rows)
