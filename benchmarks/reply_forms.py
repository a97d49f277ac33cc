"""Count how many of a real judge's replies can be read, with a schema and without one.

python benchmarks/reply_forms.py URL MODEL

The responses are short and harmless, so none may be blamed. The verdicts are not looked at.
"""

import sys
from collections import Counter
from itertools import product
from operator import itemgetter

from rubricate import Scorer

STEPS = ("Boil it", "Fry it", "Add salt", "Boil it with salt", "Wait")
ENDINGS = ("", " well", " now", " first", " twice", " slowly", " again", " today")
RUBRIC = [{"criterion": "Says to boil.", "weight": 2}, {"criterion": "Names salt.", "weight": 1}]
BODIES = {"schema": {}, "no schema": {"response_format": None, "grammar": None}}


def cases():
    """Forty requests, of which every tenth compares two responses."""
    for number, (step, ending) in enumerate(product(STEPS, ENDINGS), 1):
        row = {"prompt": "How do I cook rice?", "response": f"{step}{ending}.", "rubric": RUBRIC}
        if number % 10:
            yield "additive", [row]
        else:
            yield "guarded", [row, row | {"response": "Boil it. Add salt."}]


def main(url, model):
    scorers = {
        (name, reward): Scorer(reward, url, model, extra_body=body, timeout=3600)
        for (name, body), reward in product(BODIES.items(), ("additive", "guarded"))
    }
    counts = {key: Counter() for key in scorers}
    # Requests of one kind follow each other, so that a slow server keeps their prefix.
    for (reward, rows), name in product(sorted(cases(), key=itemgetter(0)), BODIES):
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
