"""Criteria that suit any prompt, added to a rubric by the `universal` option."""

from statistics import fmean

from rubricate.data import Criterion, Dimension, Example

UNIVERSAL_CRITERIA = (
    "Gives the answer, or the most important advice, at or near the start.",
    "Keeps to what the request needs, with no tangents, padding or repetition.",
    "Makes no false or invented claim, and admits uncertainty where it matters.",
    "Is organised and worded so that the person asking can use it.",
)


def with_universal_criteria(example: Example) -> Example:
    """Each weighs as much as the rubric's average criterion, so that its scale does not matter."""
    weight = fmean(abs(weight) for weight in example.weights)
    first = len(example.rubric)
    added = tuple(Criterion(criterion=text, weight=weight) for text in UNIVERSAL_CRITERIA)
    dimension = Dimension(name="Universal", criteria=tuple(range(first, first + len(added))))
    return example.replace(
        rubric=example.rubric + added,
        dimensions=(*example.dimensions, dimension) if example.dimensions else (),
    )
