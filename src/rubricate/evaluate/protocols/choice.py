"""Grade a multiple-choice answer by its letter. No judge is asked."""

import re

from rubricate.evaluate.items import Item, ItemResult
from rubricate.evaluate.protocols.base import Grading
from rubricate.types import Score

# A letter that opens a word is none: "Answer: Because…" does not choose B.
_LETTER = re.compile(r"answer[ \t*]*:[ \t*$(]*([A-E])\b|\A\W*([A-E])\W*\Z", re.IGNORECASE)


class Choice(Grading):
    async def measure(self, item: Item, response: str) -> ItemResult:
        """The first letter given counts, and a response that gives none is wrong."""
        found = _LETTER.search(response)
        letter = (found.group(1) or found.group(2)).upper() if found else None
        right = float(letter == item.letter)
        note = f"Chose {letter or 'no option'}; the right one is {item.letter}."
        score = Score(reward=right, method="choice", notes=[note])
        return ItemResult(item, score, {"score": right, "answered": float(bool(letter))})
