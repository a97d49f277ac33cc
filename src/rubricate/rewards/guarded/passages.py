"""What `guarded` asks and charges where a long response is read by passage.

The share of a passage that is waste is rounded up, to a half or the whole, so that a response does
not gain by growing long enough to be read this way.
"""

from rubricate.errors import JudgeFailure
from rubricate.judges import Answer, Question
from rubricate.rewards.guarded.formula import SENTENCE
from rubricate.rewards.guarded.labels import USEFUL, waste_in
from rubricate.types import UnitLabel

IN_PART = Question(
    "subset",
    "Which of the units that the asker would miss also hold a sentence, a line or a call that they "
    "would not miss?",
    key="needed in part",
)
MOSTLY_NOT = Question(
    "subset", "Of which units would the asker miss less than half?", key="mostly not needed"
)


def relabel(
    labels: list[UnitLabel],
    needed: Answer | None,
    in_part: Answer | None,
    mostly_not: Answer | None,
) -> None:
    """Supplying a criterion does not make the rest of a passage free."""
    if not (needed and in_part and mostly_not):
        raise JudgeFailure("the judge cannot say which of the passages are needed")
    kept, mixed = set(needed.units).difference(mostly_not.units), set(in_part.units)
    for index, label in enumerate(labels):
        if label in USEFUL:
            labels[index] = "filler" if index not in kept else "mixed" if index in mixed else label


def waste_in_passage(text: str, letters: int, label: UnitLabel) -> float:
    """Short sentences count in full, as they do alone. Counting stops spares splitting them."""
    if not waste_in(letters, label):
        return 0
    lines = text.count("\n") - text.count("\n\n")
    sentences = sum(map(text.count, (". ", "? ", "! ", "。")))
    return waste_in(max(letters, SENTENCE * (1 + max(lines, sentences))), label)
