"""The commands that find out what training did."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from rubricate.cli.options import REWARD_HELP, DataFlags, Json, JudgeFlags, option
from rubricate.errors import InputError

_model = partial(option, rich_help_panel="Models")
_measure = partial(option, rich_help_panel="Measures")


@dataclass
class PlanFlags:
    """The fields of `evaluate.Plan` that are flags of their own."""

    data: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Rows with prompts and rubrics. Several files with responses are several models.",
            show_default=False,
        ),
    ] = None
    responses: Annotated[
        list[str] | None,
        _model("A model's responses, joined by id. Repeat it for more.", "[NAME=]FILE"),
    ] = None
    policies: Annotated[
        list[str] | None,
        _model(
            "A model to generate from: URL#MODEL, a name on the Hugging Face Hub, a checkpoint, or "
            "a training folder, for all its checkpoints. Repeat it for more.",
            "[NAME=]SOURCE",
            flag="--policy",
        ),
    ] = None
    tools: Annotated[
        Path | None, _model("The functions that a served policy may call.", "FILE.py")
    ] = None
    max_turns: Annotated[int, _model("The most replies in an episode.", "N", min=1)] = 20
    by: Annotated[str | None, _model("The field that names each response's model.", "FIELD")] = None
    baseline: Annotated[
        str | None, _model("The model to compare with. Default: the first.", "NAME")
    ] = None
    temperature: Annotated[
        float | None, _model("Default: 0, or the benchmark's own.", "T", min=0)
    ] = None
    max_tokens: Annotated[
        int | None, _model("Default: 4096, or the benchmark's own.", "N", min=1)
    ] = None
    benchmarks: Annotated[
        list[str] | None,
        _measure(
            "healthbench, healthbench-consensus, healthbench-hard, researchqa, writingbench, "
            "creative-v3, arena-hard, medqa or gpqa. Repeat it for an average.",
            "NAME[=FILES]",
            flag="--benchmark",
        ),
    ] = None
    templates: Annotated[
        list[str] | None, _measure("A benchmark's official prompt.", "NAME=FILE", flag="--template")
    ] = None
    held_out: Annotated[
        str | None,
        _measure(
            "Criteria for appropriateness: a file, general, or none to add none. Default: the "
            "rows' own held-out or consensus criteria, else general.",
            "FILE",
        ),
    ] = None
    compare: Annotated[
        Literal["verdict", "ratings"] | None, _measure("Compare with the baseline, blind.")
    ] = None
    equal_length: Annotated[
        bool, _measure("Also compare at equal length.", flag="--equal-length")
    ] = False
    necessity: Annotated[
        bool, _measure("Remove filler and measure recall again.", flag="--necessity")
    ] = False
    limit: Annotated[
        int | None, option("Use only the first N rows, of each model in DATA.", "N", min=1)
    ] = None


def eval(
    asked: PlanFlags,
    flags: JudgeFlags,
    reading: DataFlags,
    reward: Annotated[
        str | None, _measure(f"{REWARD_HELP} Default: guarded; if recorded, additive.", "NAME")
    ] = None,
    out: Annotated[
        Path | None, option("A .json file gets the result and the scores; any other, the scores.")
    ] = None,
    json: Json = False,
) -> None:
    """Evaluate models on two axes, so that reward hacking shows.

    Example: rubricate eval rows.jsonl --responses before.jsonl --responses after.jsonl
    --judge URL --model NAME --out eval.json
    """
    from rubricate.evaluate import Plan, evaluate
    from rubricate.evaluate.result import save
    from rubricate.io import refuse_to_overwrite
    from rubricate.report import terminal
    from rubricate.report.evaluation import print_evaluation

    given = {name: value for name, value in vars(asked).items() if value is not None}
    given |= {"layout": reading.layout(), "timeout": flags.timeout, "dry_run": flags.rehearsal}
    plan = Plan(**given, progress=terminal.progress)
    refuse_to_overwrite(out, *plan.files(), reading.rubric)
    judged = plan.needs_judge
    scorer = flags.scorer(reward or "guarded", judge=flags.judge if judged else "rules")
    if not reward and scorer.judge.replays:
        scorer = scorer.using("additive")
    run = partial(evaluate, plan, scorer)
    result = save(out, run) if out and not flags.dry_run else run()
    flags.end_dry_run(as_json=json)
    if json:
        print(result.model_dump_json())
    else:
        print_evaluation(result)
        if judged:
            terminal.print_usage(scorer.judge.name, scorer.usage)
    raise typer.Exit(0 if result.complete else 1)


def diagnose(
    scores: Annotated[
        Path,
        typer.Argument(metavar="SCORES_OR_RUN", help="What --out wrote, or a training folder."),
    ],
    reading: DataFlags,
    out: Annotated[
        Path | None, option("Write the rows here, without the flagged criteria.")
    ] = None,
    data: Annotated[
        Path | None, option("The rows for --out. Default: those that were scored.")
    ] = None,
    drop: Annotated[
        list[str] | None,
        option(
            "Drop only what has this flag, such as gamed, or this criterion. Repeat it.",
            "FLAG_OR_TEXT",
        ),
    ] = None,
    json: Json = False,
) -> None:
    """Find the criteria that look gamed, reversed, impossible or saturated. It asks no judge.

    Example: rubricate diagnose runs/small --data rows.jsonl --out pruned.jsonl
    """
    import orjson

    from rubricate import diagnose as diagnosing
    from rubricate.io import refuse_to_overwrite, write_rows
    from rubricate.report import terminal
    from rubricate.report.diagnosis import print_diagnosis

    layout = reading.layout()
    if (data or drop) and not out:
        raise InputError("--data and --drop say what --out writes: pass --out too")
    if layout and not data:
        raise InputError("--rubric and --field say how to read --data: pass --data too")
    if out and not data and scores.is_dir():
        raise InputError("pass the training rows as --data: rollouts may lack some of the rubric")
    refuse_to_overwrite(out, scores, data, reading.rubric)
    with terminal.err.status("Reading"):
        diagnosis = diagnosing.diagnose(scores)
    pruner = diagnosing.Pruner(diagnosis, drop or diagnosing.FLAGS) if out else None
    if json:
        print(orjson.dumps(diagnosis).decode())
    else:
        print_diagnosis(diagnosis)
    if out and pruner:
        write_rows(out, pruner.prune(data or scores, layout))
        line = f"Wrote {pruner.rows:,} rows to {out}, without {pruner.dropped:,} criteria."
        if pruner.spared:
            line += f" {pruner.spared:,} stay, as the last of a rubric or under a failure clause."
        terminal.err.print(terminal.plain(line))


def report(
    inputs: Annotated[
        list[Path],
        typer.Argument(help="What score, eval or audit wrote with --out, or a training folder."),
    ],
    out: Annotated[Path, option("The page to write.")] = Path("report.html"),
    title: Annotated[str | None, option("Default: the names of the inputs.")] = None,
) -> None:
    """Write one HTML page, which opens offline, from any results.

    Example: rubricate report eval.json audit.json --out report.html
    """
    from rubricate.io import refuse_to_overwrite
    from rubricate.report.html import write_report

    refuse_to_overwrite(out, *inputs)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write {out}: end its name in .html")
    write_report(inputs, out, title)
    print(f"Wrote {out}.")
