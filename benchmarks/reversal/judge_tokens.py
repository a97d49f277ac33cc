"""Plot quality against the tokens that a server judge would have read and written in training.

    python benchmarks/reversal/judge_tokens.py RESULTS_OF_TASK RESULTS_OF_HELPDESK

The runs were judged by patterns, which cost nothing. So each reward's requests are counted as
`--dry-run` counts them, on the teacher's answers, and a line through those counts prices each step
by the length of its rollouts. The files are run.py's, and give `additive` and `fork`.
"""

import json
from pathlib import Path
from random import Random
from typing import Any

import numpy
import typer
from matplotlib.figure import Figure
from task import Task

import rubricate
from rubricate.judges.dry_run import DryRun

HERE = Path(__file__).parent
ROLLOUTS_A_STEP, COUNTED = 64, 100
COLOURS = {
    "additive": "#D55E00",
    "fork": "#999999",
    "guarded": "#56B4E9",
    "guarded + token credit": "#003F6B",
}


def price(task: Task, reward: str) -> numpy.poly1d:
    """From a rollout's characters to the judge's tokens."""
    random, lengths, tokens = Random(0), [], []
    for case in random.choices(task.split()[0], k=COUNTED):
        row = task.row(case, random)
        for part in row["rubric"] + row["dimensions"]:  # A pattern would spare the judge.
            part.pop("pattern", None)
            part.pop("fails_pattern", None)
        answer = " ".join(task.demonstration(case, random) for _ in range(random.randint(1, 2)))
        scorer, dry_run = rubricate.Scorer(reward, "http://judge.invalid/v1", "judge"), DryRun()
        scorer.judge = dry_run.stand_in(scorer.judge)
        scorer.score([row | {"response": answer}])
        lengths.append(len(answer))
        tokens.append(sum(c.input_tokens + c.output_tokens for c in dry_run.costs().values()))
    return numpy.poly1d(numpy.polyfit(lengths, tokens, 1))


def main(
    of_task: Path,
    of_helpdesk: Path,
    credit: Path = HERE / "token-credit.json",
    out: Path = HERE.parents[1] / "docs" / "images" / "judge-tokens.png",
) -> None:
    figure = Figure(figsize=(9, 6), layout="constrained")
    columns = figure.subplots(2, 2, sharex=True, sharey="row").T
    for axes, (stem, file) in zip(
        columns, {"task": of_task, "helpdesk": of_helpdesk}.items(), strict=True
    ):
        task = Task.read(HERE / f"{stem}.yaml")
        runs = [run for run in _runs(file) if run["name"] in ("additive", "fork")]
        tried = [run for run in _runs(credit) if run["task"] == stem]
        chosen = {(run["name"], run["learning_rate"]) for run in tried if run["seed"]}
        runs += [run for run in tried if (run["name"], run["learning_rate"]) in chosen]
        for name, colour in COLOURS.items():
            histories = [run["history"] for run in runs if run["name"] == name]
            steps, lengths = (_values(histories, f).mean(axis=0) for f in ("step", "length"))
            each = price(task, name.split()[0])((lengths[1:] + lengths[:-1]) / 2)
            spent = numpy.cumsum([0, *numpy.diff(steps) * ROLLOUTS_A_STEP * each]) / 1e6
            print(f"{stem}, {name}: {each.mean():.0f} a rollout, {spent[-1]:.1f} million in all")
            for axis, measure in zip(axes, ("coverage", "appropriateness"), strict=True):
                seeds = _values(histories, measure)
                axis.plot(spent, seeds.mean(axis=0), color=colour, label=name, linewidth=2)
                axis.fill_between(spent, seeds.min(0), seeds.max(0), color=colour, alpha=0.15, lw=0)
                axis.set_ylabel(measure.capitalize())
                axis.label_outer()
                axis.spines[["top", "right"]].set_visible(False)
        axes[0].set_title(f"{stem}.yaml")
    figure.supxlabel("Millions of tokens that a server judge would have read and written", size=10)
    figure.suptitle("Synthetic tasks, exact judge: the mean and range of three seeds", size=10)
    columns[0][0].legend(frameon=False)
    figure.savefig(out, dpi=130)


def _runs(file: Path) -> Any:
    return json.loads(file.read_bytes())["runs"]


def _values(histories: list[Any], name: str) -> Any:
    return numpy.array([[point[name] for point in history] for history in histories])


if __name__ == "__main__":
    typer.run(main)
