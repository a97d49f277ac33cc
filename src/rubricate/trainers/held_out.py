"""Keep the criteria that `eval` counts as held out from every reward, or it could not see hacking.

They are a row's `held_out` field, and those in its rubric that are tagged so.
"""

from rubricate.data import held_out_rubric
from rubricate.errors import InputError
from rubricate.io import Row
from rubricate.types import Group

ALL_HELD_OUT = "every criterion is tagged `held_out` or `level:cluster`, so none is trained on"


def trained_part(group: Group) -> Group:
    if group.rubric.trained is None:
        raise InputError(
            f"{group.where}: {ALL_HELD_OUT}: remove the tags, or the row, as `export` does"
        )
    return (
        group
        if group.rubric.trained is group.rubric
        else group.replace(rubric=group.rubric.trained)
    )


def held_out_part(row: Row, group: Group) -> Group | None:
    """As in `eval`, the field comes before the tags."""
    rubric = held_out_rubric(row, group) or group.rubric.held_out
    return group.replace(rubric=rubric) if rubric else None
