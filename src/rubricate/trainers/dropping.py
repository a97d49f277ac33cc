"""Leave out part of a rubric at random, so that a policy cannot count on any one point."""

from random import Random

from rubricate.errors import InputError
from rubricate.rubric import Dimension
from rubricate.trainers.options import Options
from rubricate.types import Group


def drop_criteria(group: Group, options: Options, step: int) -> Group:
    """The row with fewer criteria: the same ones for its whole group, in every process.

    A critical dimension always stays. So does a penalty, unless its whole dimension goes.
    """
    if not (options.drop_criteria or options.drop_dimensions):
        return group
    rubric, weights = group.rubric, group.rubric.weights
    if options.drop_dimensions and not rubric.dimensions:
        raise InputError(f"{group.where}: `drop_dimensions` needs `rubricate compile` first")
    random = Random(f"{options.seed} {step} {group.key}")
    dimensions = rubric.dimensions or (Dimension(name="", criteria=tuple(range(len(rubric)))),)

    def survivors(candidates: list[int], rate: float) -> list[int]:
        """At least one, so that there is always something to earn."""
        left = [candidate for candidate in candidates if random.random() >= rate]
        return left or random.sample(candidates, min(1, len(candidates)))

    earning = [n for n, d in enumerate(dimensions) if any(weights[i] > 0 for i in d.criteria)]
    staying = survivors(earning, options.drop_dimensions)
    kept = set(range(len(rubric)))
    for number in earning:
        dimension = dimensions[number]
        if dimension.critical:
            continue
        if number in staying:
            points = [i for i in dimension.criteria if weights[i] > 0]
            kept -= set(points) - set(survivors(points, options.drop_criteria))
        else:
            kept -= set(dimension.criteria)
    return group.replace(rubric=rubric.subset(kept))
