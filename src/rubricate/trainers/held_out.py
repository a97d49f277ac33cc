"""Keep the criteria that `eval` counts as held out from every reward, or it could not see hacking.

They are a row's `held_out` field, and those in its rubric that are tagged so.
"""

from rubricate.data import Example, Row, held_out_example
from rubricate.data.example import is_held_out
from rubricate.errors import InputError
from rubricate.trainers.dropping import without

ALL_HELD_OUT = "every criterion is tagged `held_out` or `level:cluster`, so none is trained on"


def can_train_on(example: Example) -> bool:
    return any(criterion.weight and not is_held_out(criterion) for criterion in example.rubric)


def trained_part(example: Example) -> Example:
    tagged = {index for index, criterion in enumerate(example.rubric) if is_held_out(criterion)}
    if not tagged:
        return example
    if not can_train_on(example):
        raise InputError(
            f"{example.where}: {ALL_HELD_OUT}: remove the tags, or the row, as `rubricate export` "
            "does"
        )
    return without(example, tagged)


def held_out_part(row: Row, example: Example) -> Example | None:
    """As in `eval`, the field comes before the tags."""
    if own := held_out_example(row, example):
        return own
    tagged = tuple(c for c in example.rubric if c.weight and is_held_out(c))
    return example.replace(rubric=tagged, dimensions=()) if tagged else None
