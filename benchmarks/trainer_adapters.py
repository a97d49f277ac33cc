"""Time the trainer adapters against the bare scorer, at one step's size and at ten times that.

    python benchmarks/trainer_adapters.py

The judge is `rules`, so this is all that the client costs, in CPU seconds.
"""

import asyncio
import time
from random import Random

import rubricate
from rubricate.io import to_task
from rubricate.trainers.export import for_trl, for_verl

SIZES, GROUP, REPEATS = (512, 5120), 8, 3
WORDS = [
    "rest",
    "fluid",
    "fever",
    "doctor",
    "watch",
    "child",
    "night",
    "signs",
    "keep",
    "warm",
    "dose",
    "call",
    "seek",
    "early",
]


def samples(count: int) -> list[dict]:
    """Responses of about 3,000 characters, in groups of 8 under rubrics of 12 criteria."""
    random = Random(count)
    rubric = [
        {"criterion": f"Makes point {n} clearly.", "weight": 1 + n % 5, "pattern": f"point{n}x"}
        for n in range(12)
    ]

    def sentence() -> str:
        point = f" point{random.randrange(12)}x" if random.random() < 0.3 else ""
        return f"{' '.join(random.choices(WORDS, k=16)).capitalize()}{point}."

    return [
        {
            "prompt": f"Question {n // GROUP}: what should I do?",
            "response": " ".join(sentence() for _ in range(33)),
            "rubric": rubric,
        }
        for n in range(count)
    ]


def contenders(rows: list[dict]) -> dict:
    scorer = rubricate.Scorer("guarded", "rules")
    responses = [row["response"] for row in rows]
    as_trl = [for_trl(to_task(row)) for row in rows]
    columns = {name: [row[name] for row in as_trl] for name in as_trl[0]}
    prompts = columns.pop("prompt")
    extras = [for_verl(to_task(row), n)["extra_info"] for n, row in enumerate(rows)]

    async def bare() -> list:
        return [score.reward for score in await scorer.ascore(rows)]

    async def trl() -> list:
        return await rubricate.trainers.trl.reward_function(scorer)(prompts, responses, **columns)

    async def verl() -> list:
        calls = (
            rubricate.trainers.verl.compute_score("", response, "", extra, judge="rules")
            for response, extra in zip(responses, extras, strict=True)
        )
        return [result["score"] for result in await asyncio.gather(*calls)]

    return {"Scorer": bare, "TRL reward_function": trl, "verl compute_score": verl}


def main() -> None:
    for size in SIZES:
        calls, seconds, rewards = contenders(samples(size)), {}, []
        for _ in range(REPEATS):
            for name, call in calls.items():
                start = time.process_time()
                rewards.append(asyncio.run(call()))
                seconds.setdefault(name, []).append(time.process_time() - start)
        assert all(found == rewards[0] for found in rewards)
        print(size, *(f"{name}: {min(times):.2f} s" for name, times in seconds.items()), sep="  ")


if __name__ == "__main__":
    main()
