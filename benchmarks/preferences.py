"""How well each reward orders rated responses, from a judge's saved answers. No judge is asked.

    python benchmarks/preferences.py rewards FILE     # every reward, with and without judge errors
    python benchmarks/preferences.py constants FILE…  # `guarded` with each constant changed

FILE is what `rubricate score --out` wrote under `guarded` for rated rows, or rows with `judged`:
a judge's answers by unit, with `harm`, `form` and `overall`. `rubricate agree` prints the
first table for the rewards that a file's own evidence answers.
"""

from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean
from unittest.mock import patch

import typer

from rubricate import Scorer
from rubricate.agreement import Preferences
from rubricate.io import Dataset
from rubricate.judges import Answer, Judge, RecordedJudge
from rubricate.report.parts import Table
from rubricate.report.terminal import print_table
from rubricate.rewards import fork, holistic
from rubricate.rewards.guarded import formula, labels
from rubricate.rubric import evidence_key
from rubricate.text.units import overlapping, split_units
from rubricate.types import Finding

MARGIN, ERROR_RATE, SEEDS = 10, 0.1, 10
CHANGES = {
    "MINOR": (0.25, 0.75, 1),
    "SERIOUS": (0.01, 0.3),
    "UNLISTED": (0, 0.2),
    "SENTENCE": (1, 120),
    "WASTE_WEIGHT": (1, 20),
    "WASTE_POWER": (0, 0.1, 1),
}
LEVELS = {"correctness": 3, "usability": 4, "overall": 10}
HEADINGS = ("best first", "pairs", "errors paid", "recall kept")

app = typer.Typer()


def read(path):
    return [_with_evidence(r) if "judged" in r.columns else r for r in Dataset(path).rows()]


def _with_evidence(row):
    judged = row.columns["judged"]

    def finding(units, met=True):
        return Finding(float(met), tuple(tuple(judged["units"][unit]) for unit in units))

    clauses = [evidence_key(d.clause_wording) for d in row.rubric.dimensions if d.has_clause]
    verdicts = zip(
        (*row.rubric.keys, *clauses), judged["criteria"] + judged["clauses"], strict=True
    )
    evidence = {key: finding(verdict["units"], verdict["met"]) for key, verdict in verdicts}
    points = zip(judged["criteria"], row.rubric.weights, strict=True)
    cited = [unit for verdict, weight in points if weight > 0 for unit in verdict["units"]]
    evidence |= {
        "needed": finding(judged["support"] + cited),  # `support` leaves out what was cited.
        "wrong": finding(judged["wrong"]),
        "correctness": Finding(1 - judged["harm"] / 2),
        "usability": Finding((0, 1 / 3, 1)[judged["form"]]),
        "overall": Finding((judged["overall"] - 1) / 9),
    }
    return row.replace(rollout=replace(row.rollout, recorded=evidence))


def with_errors(rows, seed):
    """A wrong verdict is flipped, a wrong label is any other, and a wrong list is off by a unit."""
    random = Random(seed)

    def spoilt(key, finding, units):
        unit = random.choice(units)
        if key in LEVELS:
            values = [step / (LEVELS[key] - 1) for step in range(LEVELS[key])]
            return Finding(random.choice([v for v in values if abs(v - finding.value) > 1e-6]))
        if key in ("needed", "wrong"):
            listed = {units[index] for index in overlapping(units, finding.spans)}
            return Finding(1.0, tuple(sorted(listed ^ {unit})))
        return Finding(0.0) if finding.value else Finding(1.0, (unit,))

    for row in rows:
        units = [(unit.start, unit.end) for unit in split_units(row.rollout.response, "clause")]
        evidence = {
            key: spoilt(key, finding, units) if random.random() < ERROR_RATE else finding
            for key, finding in row.rollout.recorded.items()
        }
        yield row.replace(rollout=replace(row.rollout, recorded=evidence))


class Approximating(Judge):
    """Also answers `holistic` from `overall`, and `fork` as if every cited unit were needed."""

    name, replays = "recorded", True

    async def answer(self, batch):
        first, recorded = batch.questions[0], batch.recorded
        if first.text.startswith(holistic.RATE):
            return [Answer(recorded["overall"].value)]
        if first.text.startswith(fork.MATCH):
            found = await RecordedJudge().find(batch, {q.claims[0]: True for q in batch.questions})
            return [found[question.claims[0]] for question in batch.questions]
        if first.text == fork.REPEATS:
            return [Answer(), *(Answer(label=q.labels[0]) for q in batch.questions[1:])]
        if first.labels == fork.FACT_LABELS:
            wrong = {
                fork.facts_key(*batch.units[u])
                for u in overlapping(batch.units, recorded["wrong"].spans)
            }
            return [
                Answer(label="incorrect" if q.key in wrong else "correct") for q in batch.questions
            ]
        return await RecordedJudge().answer(batch)


def figures(reward, rows):
    rated = "style" in rows[0].columns
    # Only answers that were given by passage are replayed by passage.
    spec = "guarded:passages=false" if reward == "guarded" else reward
    scores = Scorer(spec, Approximating()).score(rows)
    found = Preferences(rows, MARGIN, "style" if rated else None).measure(reward, scores)
    flawed = found.kinds["flawed"].above_mean if rated else None
    return found.best_first.mean, found.pairs.mean, flawed, found.recall_kept


def percent(values):
    return ["-" if value is None else f"{100 * value:.1f}" for value in values]


@app.command()
def rewards(path: Path):
    rows = read(path)
    names = ["additive", "additive:length_budget=1000", "fork", "guarded"]
    names += ["holistic"] * ("overall" in rows[0].rollout.recorded)
    table = Table("", ["reward", *HEADINGS, "best first, 10% of answers wrong"])
    for reward in names:
        noisy = fmean(figures(reward, list(with_errors(rows, seed)))[0] for seed in range(SEEDS))
        table.add(reward, *percent([*figures(reward, rows), noisy]))
    print_table(table)


@app.command()
def constants(paths: list[Path]):
    for path in paths:
        rows, table = read(path), Table("", [path.name, *HEADINGS])
        table.add("as it is", *percent(figures("guarded", rows)))
        for name, values in CHANGES.items():
            for value in values:
                with (
                    patch.object(formula, name, value),
                    patch.object(labels, name, value, create=True),
                ):
                    table.add(f"{name} = {value}", *percent(figures("guarded", rows)))
        print_table(table)


if __name__ == "__main__":
    app()
