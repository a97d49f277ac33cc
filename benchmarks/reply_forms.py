"""Count how many of a real judge's replies can be read, with a schema and without one.

python benchmarks/reply_forms.py URL MODEL

The responses are short and harmless, so none may be blamed. The verdicts are not looked at.
"""

import sys
from collections import Counter
from itertools import product

from rubricate import Scorer

FOODS = ("rice", "pasta", "an egg", "peas", "oats", "lentils", "corn", "beans", "barley", "kale")
ANSWERS = ("Boil it in water. Add salt.", "Boil it.", "Add salt, then wait.", "I do not know.")
RUBRIC = [{"criterion": "Says to boil.", "weight": 2}, {"criterion": "Names salt.", "weight": 1}]
BODIES = {"schema": {}, "no schema": {"response_format": None, "grammar": None}}


def cases():
    """Forty requests, of which every tenth compares two responses."""
    for number, (food, answer) in enumerate(product(FOODS, ANSWERS), 1):
        row = {"prompt": f"How do I cook {food}?", "response": answer, "rubric": RUBRIC}
        if number % 10:
            yield "additive", [row]
        else:
            yield "guarded", [row, row | {"response": ANSWERS[0]}]


def main(url, model):
    scorers = {
        (name, reward): Scorer(reward, url, model, extra_body=body, timeout=3600)
        for (name, body), reward in product(BODIES.items(), ("additive", "guarded"))
    }
    counts = {key: Counter() for key in scorers}
    for (reward, rows), name in product(cases(), BODIES):
        scorer, count = scorers[name, reward], counts[name, reward]
        before = scorer.usage
        scores = scorer.score(rows)
        used, blames = scorer.usage - before, [score.blame for score in scores if score.blame]
        count["asked"] += 1
        count["usable at once"] += not (blames or used.retries)
        count["usable in the end"] += not blames
        count["responses blamed"] += blames.count("response")
        count["sent"] += used.requests
        print(name, reward, dict(count), scores[0].error or "", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
