"""How well `guarded` orders groups of each size, under a simulated judge with known faults.

    python benchmarks/group_sizes.py

Each response has a true quality from 20 to 90. The faulty judge adds 10 points to the response in
the first place, and gives a tenth of its ratings at random. The small judge takes three responses
at most, and rates each request on a scale of its own.
"""

from itertools import permutations
from random import Random
from statistics import fmean

from rubricate import Scorer
from rubricate.errors import JudgeFailure
from rubricate.judges import RATINGS, Answer, Judge

SIZES, RESPONSES, MARGIN = (2, 4, 8, 16), 4096, 5


class Simulated(Judge):
    name = "simulated"
    compares = True

    def __init__(self, first_place=0, errors=0.0, most=16, drift=0):
        super().__init__()
        self.first_place, self.errors, self.most, self.drift = first_place, errors, most, drift

    async def answer(self, batch):
        return [Answer() for _ in batch.questions]

    async def compare(self, comparison):
        if len(comparison.batches) > self.most:
            raise JudgeFailure("too long", blame="response")
        chance = Random(str([batch.response for batch in comparison.batches]))
        strictness, sheets = chance.randint(-self.drift, self.drift), []
        for place, batch in enumerate(comparison.batches):
            rating = int(batch.response.split()[0]) + strictness + self.first_place * (place == 0)
            rating = chance.randint(0, 100) if chance.random() < self.errors else min(100, rating)
            merit = Answer(rating / 100, label=RATINGS[rating])
            sheets.append([merit if q.labels == RATINGS else Answer() for q in batch.questions])
        return sheets


def accuracy(judge, size):
    """The share of pairs in the right order, among those whose qualities differ by the margin."""
    chance = Random(size)
    qualities = [chance.randint(20, 90) for _ in range(RESPONSES)]
    rows = [
        {"prompt": f"Task {n // size}", "response": f"{quality} is the quality of response {n}."}
        for n, quality in enumerate(qualities)
    ]
    rewards = [score.reward for score in Scorer("guarded", judge).score(rows)]
    return fmean(
        (rewards[a] > rewards[b]) + (rewards[a] == rewards[b]) / 2
        for start in range(0, RESPONSES, size)
        for a, b in permutations(range(start, start + size), 2)
        if qualities[a] >= qualities[b] + MARGIN
    )


if __name__ == "__main__":
    faults = {"first_place": 10, "errors": 0.1}
    judges = {
        "faulty": Simulated(**faults),
        "small": Simulated(most=3, drift=10),
        "small and faulty": Simulated(most=3, drift=10, **faults),
    }
    print(f"{'group size':18}", *(f"{size:5}" for size in SIZES))
    for name, judge in judges.items():
        print(f"{name:18}", *(f"{100 * accuracy(judge, size):5.0f}" for size in SIZES))
