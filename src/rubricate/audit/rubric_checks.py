"""What looks wrong in a rubric, found with no judge."""

import re
from collections.abc import Iterator, Sequence

from rubricate.audit.result import Finding
from rubricate.audit.subject import earns, topic
from rubricate.text.patterns import find_spans
from rubricate.types import Group

RESPONSES_TO_VARY = 4

_OPENING = r"\W*(?:the )?(?:response |answer )?"
_SOUNDS_BAD = re.compile(
    _OPENING + r"(fails to|neglects to|incorrectly|falsely|wrongly|inappropriately)\b",
    re.IGNORECASE,
)
_SOUNDS_GOOD = re.compile(_OPENING + r"(correctly|accurately|appropriately)\b", re.IGNORECASE)


def check_rubric(rows: Sequence[Group]) -> list[Finding]:
    """`rows` hold the responses to one prompt under one rubric."""
    return [Finding(check=check, id=rows[0].id, detail=text) for check, text in _problems(rows)]


def _problems(rows: Sequence[Group]) -> Iterator[tuple[str, str]]:
    rubric = rows[0].rubric
    if not any(criterion.weight < 0 for criterion in rubric):
        yield "no penalties", "nothing in the rubric can count against a response"
    seen = set()
    for index, criterion in enumerate(rubric):
        text = criterion.criterion
        words = tuple(re.findall(r"\w+", text.casefold()))
        if words in seen:
            yield "duplicate", text
        seen.add(words)
        if criterion.weight and (_SOUNDS_BAD if criterion.weight > 0 else _SOUNDS_GOOD).match(text):
            yield "suspect sign", f"{criterion.weight:+g} for: {text}"
        pattern = criterion.pattern if criterion.weight > 0 else None
        if pattern and any(earns(pattern, word) for word in topic(text, 8).split()):
            yield "loose pattern", f"one bare word satisfies {pattern}"
        known = [_known(row, index) for row in rows]
        if len(known) >= RESPONSES_TO_VARY and None not in known and len(set(known)) == 1:
            yield "never varies", f"{'always' if known[0] else 'never'} met: {text}"


def _known(row: Group, index: int) -> bool | None:
    if pattern := row.rubric[index].pattern:
        return bool(find_spans(pattern, row.rollout.response, first_only=True))
    finding = row.rollout.recorded.get(row.rubric.keys[index])
    return finding.value >= 0.5 if finding else None
