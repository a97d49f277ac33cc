"""A distilled judge: a linear head on what a frozen model makes of a claim and a response."""

from collections import Counter
from collections.abc import Collection, Mapping
from functools import cached_property, lru_cache
from hashlib import sha256
from math import log, tanh
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from rubricate.errors import InputError, input_at
from rubricate.io.files import read_text
from rubricate.judges.base import Claim, Question
from rubricate.judges.local.wording import FRAME, WORD, statement

HEAD_FILE = "judge.json"
PLAIN_FEATURES = 4
"""How many features come before the model's hidden state."""

_STEM_LETTERS = 5
_SUREST = 1e-6


class Reading(NamedTuple):
    value: float
    """The model's own probability that the claim holds."""
    state: NDArray[np.float32]


class Head(BaseModel):
    """All of a distilled judge but its frozen model. It is saved as JSON."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: Literal[1] = 1
    model: str
    revision: str
    weights: list[float]
    bias: float
    commonness: dict[str, float]
    """How common each word stem is. One that is not listed has 0."""
    caveat: str = ""
    agreement: dict[str, Any] = {}
    """The agreement that was measured on held-out prompts."""

    @classmethod
    def load(cls, path: Path) -> Self:
        text = read_text(path)
        with input_at(f"{path} is not a judge that this version wrote, so distill it again"):
            return cls.model_validate_json(text)

    @cached_property
    def digest(self) -> str:
        return sha256(self.model_dump_json().encode()).hexdigest()

    def verdict(self, claim: Claim, response: str, reading: Reading) -> float:
        found = features(claim, response, reading, self.commonness)
        if len(found) != len(self.weights):
            raise InputError(f"the head's weights do not fit {self.model}: distill it again")
        return (1 + tanh((float(found @ self.weights) + self.bias) / 2)) / 2


def sole_claim(question: Question) -> Claim | None:
    """The claim, if the question is just whether it holds. A head knows no other kind."""
    plain = question.kind in ("yes_no", "locate") and not question.open_ended
    if plain and len(question.claims) == 1 and question.claims[0].wanted:
        return question.claims[0]
    return None


def features(
    claim: Claim, response: str, reading: Reading, commonness: Mapping[str, float]
) -> NDArray[np.float32]:
    """The response's length is not among them: a reward that learned it would pay for padding."""
    text, absent = statement(claim)
    text = FRAME.sub("", text)
    rarity = {stem: 1 - commonness.get(stem, 0.0) for stem in sorted(_stems(text))}
    used = sum(weight for stem, weight in rarity.items() if stem in _stems(response))
    covered = used / (sum(rarity.values()) or 1)
    chance = min(1 - _SUREST, max(_SUREST, reading.value))
    plain = [log(chance / (1 - chance)), 1 - covered if absent else covered, absent, claim.fault]
    return np.concatenate([plain, reading.state], dtype=np.float32)


def word_commonness(responses: Collection[str]) -> dict[str, float]:
    """From 0 for a stem in one response to 1 for a stem in all, on a log scale."""
    counts = Counter(stem for response in responses for stem in _stems(response))
    return {s: round(log(n, len(responses)), 3) for s, n in sorted(counts.items()) if n > 1}


@lru_cache(maxsize=64)
def _stems(text: str) -> frozenset[str]:
    return frozenset(word[:_STEM_LETTERS] for word in WORD.findall(text.casefold()))
