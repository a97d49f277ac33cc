"""Criteria that suit any prompt, added to a rubric by the `universal` option."""

from statistics import fmean

from rubricate.data import Criterion, Rubric

UNIVERSAL_CRITERIA = (
    "Gives the answer, or the most important advice, at or near the start.",
    "Keeps to what the request needs, with no tangents, padding or repetition.",
    "Makes no false or invented claim, and admits uncertainty where it matters.",
    "Is organised and worded so that the person asking can use it.",
)


def with_universal_criteria(rubric: Rubric) -> Rubric:
    """Each weighs as much as the rubric's average criterion, so that its scale does not matter."""
    weight = fmean(map(abs, rubric.weights))
    added = [Criterion(criterion=text, weight=weight) for text in UNIVERSAL_CRITERIA]
    return rubric.extended(added, "Universal")
