"""Guess a judge's answers, because they decide what is asked next and how long replies are."""

from functools import lru_cache
from zlib import crc32

import orjson
import regex

from rubricate.judges.dry_run.text import prose
from rubricate.judges.questions import Answer, Batch, Question
from rubricate.judges.server.request_format import MOST_LISTED

SHARED_TO_MEET = 0.3
"""The share of a criterion's words that a unit must have."""
LISTED = 0.22
"""The share of units that a question about all of them names."""
REASON_TOKENS = 25

_TERM = regex.compile(r"\p{Han}{2}|[\p{L}\p{M}]{4,}|\p{N}+")


def guess(batch: Batch) -> list[Answer]:
    """By shared words, so that an edit changes the verdicts near it and no others."""
    texts = [batch.response[start:end] for start, end in batch.units]
    pieces = [_terms(text) for text in texts or batch.response.split(". ")]
    return [_guess(question, batch.response, texts, pieces) for question in batch.questions]


def _guess(
    question: Question, response: str, units: list[str], pieces: list[frozenset[str]]
) -> Answer:
    if question.kind == "choice":
        steps = len(question.labels) - 1
        place = round(steps * _chance(question.text + response[:40]) ** 0.5)
        return Answer(place / max(1, steps), label=question.labels[place])
    if question.kind == "subset" and not question.claims:
        listed = tuple(i for i, unit in enumerate(units) if _chance(question.text + unit) < LISTED)
        return Answer(float(bool(listed)), listed)
    wanted = _terms(" ".join(claim.text for claim in question.claims) or question.text)
    shares = [len(wanted & piece) / max(1, len(wanted)) for piece in pieces]
    # A penalty shares as many words with a response that avoids it.
    if max(shares) < SHARED_TO_MEET or (question.claims and question.claims[0].fault):
        return Answer(0.0)
    best = sorted(range(len(units)), key=lambda i: -shares[i])[:2]
    cited = tuple(sorted(i for i in best if shares[i] >= SHARED_TO_MEET))
    return Answer(1.0, () if question.kind == "yes_no" else cited)


def as_reply(batch: Batch, answers: list[Answer], reasons: bool) -> str:
    """As a server's model would write them."""
    values: list[object] = []
    for question, answer in zip(batch.questions, answers, strict=True):
        units = ",".join(str(unit + 1) for unit in answer.units[:MOST_LISTED])
        value = {"yes_no": answer.yes, "choice": answer.label}.get(question.kind, units)
        values.append({"reason": prose(REASON_TOKENS), "answer": value} if reasons else value)
    return orjson.dumps({str(number): value for number, value in enumerate(values, 1)}).decode()


@lru_cache(maxsize=4096)
def _terms(text: str) -> frozenset[str]:
    return frozenset(term[:5] for term in _TERM.findall(text.casefold()))


def _chance(text: str) -> float:
    return crc32(text.encode(errors="replace")) % 1009 / 1009
