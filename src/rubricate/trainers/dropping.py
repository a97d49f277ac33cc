"""Leave out part of a rubric at random, so that a policy cannot count on any one point."""

from random import Random

from rubricate.data import Dimension, Example
from rubricate.errors import InputError
from rubricate.trainers.options import Options


def drop_criteria(example: Example, options: Options, step: int) -> Example:
    """The row with fewer criteria: the same ones for its whole group, in every process.

    A critical dimension always stays. So does a penalty, unless its whole dimension goes.
    """
    if not (options.drop_criteria or options.drop_dimensions):
        return example
    if options.drop_dimensions and not example.dimensions:
        raise InputError(f"{example.where}: `drop_dimensions` needs `rubricate compile` first")
    random = Random(f"{options.seed} {step} {example.group}")
    weights = example.weights
    stages = example.dimensions or (Dimension(name="", criteria=tuple(range(len(weights)))),)

    def survivors(candidates: list[int], rate: float) -> list[int]:
        """At least one, so that there is always something to earn."""
        left = [candidate for candidate in candidates if random.random() >= rate]
        return left or random.sample(candidates, min(1, len(candidates)))

    earning = [n for n, s in enumerate(stages) if any(weights[i] > 0 for i in s.criteria)]
    staying = survivors(earning, options.drop_dimensions)
    dropped: set[int] = set()
    for number in earning:
        stage = stages[number]
        if stage.critical:
            continue
        if number in staying:
            points = [i for i in stage.criteria if weights[i] > 0]
            dropped |= set(points) - set(survivors(points, options.drop_criteria))
        else:
            dropped |= set(stage.criteria)
    return without(example, dropped)


def without(example: Example, dropped: set[int]) -> Example:
    kept = (index for index in range(len(example.rubric)) if index not in dropped)
    place = {old: new for new, old in enumerate(kept)}
    dimensions = []
    for dimension in example.dimensions:
        if members := tuple(place[i] for i in dimension.criteria if i in place):
            # The paragraph would still ask for what was dropped, so the rest is judged verbatim.
            description = dimension.description if len(members) == len(dimension.criteria) else ""
            changes = {"criteria": members, "description": description}
            dimensions.append(dimension.model_copy(update=changes))
    rubric = tuple(example.rubric[index] for index in place)
    return example.replace(rubric=rubric, dimensions=tuple(dimensions))
