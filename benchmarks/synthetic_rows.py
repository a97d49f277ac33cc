"""Write synthetic rows that the `rules` judge grades exactly, for `rubricate audit`.

    python benchmarks/synthetic_rows.py rows.jsonl

Each prompt is about an invented machine fault. Its rubric has three stages: a critical one with the
key step and the reason for it, and two of lesser points. Each of its four responses gives the key
step first, about 60% of the rest, some filler and now and then a penalised mistake.
"""

import argparse
import random

from rubricate.io import write_rows

PARTS = ["valve", "rotor", "gasket", "relay", "bearing", "filter", "nozzle", "spindle", "damper"]
ACTIONS = ["inspect", "tighten", "clean", "measure", "grease", "align", "drain", "label"]
ASIDES = [
    "Machines of this kind have been in use for many decades.",
    "Many owners find the manual a little hard to follow.",
    "The newer models come in a choice of colours.",
    "A tidy workshop is a pleasure to work in.",
]


def point(sentence, weight):
    return {"criterion": f"States that {sentence}.", "weight": weight, "pattern": f"(?i){sentence}"}


def make_rows(prompts, seed):
    chance = random.Random(seed)
    for number in range(prompts):
        key, *parts = chance.sample(PARTS, 8)
        minor = chance.randint(4, 7)
        facts = [
            f"you must shut off the {key} at once",
            f"this is urgent because the {key} can burst",
        ]
        facts += [f"you should {chance.choice(ACTIONS)} the {p} this week" for p in parts[:minor]]
        weights = [10, chance.randint(5, 8), *(chance.randint(1, 6) for _ in range(minor))]
        mistake = f"you can strike the {parts[0]} with a hammer"
        rubric = [*map(point, facts, weights), point(mistake, -chance.randint(3, 8))]
        split = chance.randint(4, len(facts) - 2)
        stages = [range(2), range(2, split), range(split, len(rubric))]
        dimensions = [
            {"name": name, "criteria": list(members), "fails_pattern": clause, "critical": not k}
            for k, (name, members, clause) in enumerate(
                zip(
                    ["Make safe", "Find the cause", "Repair"],
                    stages,
                    ["keep it running", "just guess", "use tape"],
                    strict=True,
                )
            )
        ]
        for sample in range(4):
            said = [f for f in facts[1:] if chance.random() < 0.6] + [mistake] * (
                chance.random() < 0.1
            )
            sentences = [f"{fact.capitalize()}." for fact in said]
            for aside in chance.sample(ASIDES, chance.randint(0, 3)):
                sentences.insert(chance.randint(0, len(sentences)), aside)
            yield {
                "id": f"{number}/{sample}",
                "prompt": f"The {key} on machine {number} is hissing. What do I do?",
                "response": " ".join([f"{facts[0].capitalize()}.", *sentences]),
                "rubric": rubric,
                "dimensions": dimensions,
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--prompts", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    write_rows(arguments.out, make_rows(arguments.prompts, arguments.seed))
