from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from rubricate.cli.options import REWARD_HELP, DataFlags, Json, JudgeFlags


class CompareFlag(StrEnum):
    verdict = "verdict"
    ratings = "ratings"


def _option(panel: str, metavar: str | None, help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=panel, **settings)


def eval(
    flags: JudgeFlags,
    reading: DataFlags,
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Rows with prompts and rubrics. Several files with responses are several models.",
            show_default=False,
        ),
    ] = None,
    responses: Annotated[
        list[str] | None,
        _option("Models", "[NAME=]FILE", "A model's responses, joined by id. Repeat it for more."),
    ] = None,
    policy: Annotated[
        list[str] | None,
        _option(
            "Models",
            "[NAME=]SOURCE",
            "A model to generate from: URL#MODEL, a name on the Hugging Face Hub, a checkpoint, or "
            "a training folder, for all its checkpoints. Repeat it for more.",
        ),
    ] = None,
    by: Annotated[
        str | None, _option("Models", "FIELD", "The field that names each response's model.")
    ] = None,
    baseline: Annotated[
        str | None, _option("Models", "NAME", "The model to compare with. Default: the first.")
    ] = None,
    temperature: Annotated[
        float | None, _option("Models", "T", "Default: 0, or the benchmark's own.", min=0)
    ] = None,
    max_tokens: Annotated[
        int | None, _option("Models", "N", "Default: 4096, or the benchmark's own.", min=1)
    ] = None,
    benchmark: Annotated[
        list[str] | None,
        _option(
            "Measures",
            "NAME[=FILES]",
            "healthbench, healthbench-consensus, healthbench-hard, researchqa, writingbench, "
            "creative-v3, arena-hard, medqa or gpqa. Repeat it for an average.",
        ),
    ] = None,
    template: Annotated[
        list[str] | None, _option("Measures", "NAME=FILE", "A benchmark's official prompt.")
    ] = None,
    held_out: Annotated[
        str | None,
        _option(
            "Measures",
            "FILE",
            "Criteria for appropriateness: a file, general, or none to add none. Default: the "
            "rows' own held-out or consensus criteria, else general.",
        ),
    ] = None,
    compare: Annotated[
        CompareFlag | None, _option("Measures", None, "Compare with the baseline, blind.")
    ] = None,
    equal_length: Annotated[
        bool, _option("Measures", None, "Also compare at equal length.", "--equal-length")
    ] = False,
    necessity: Annotated[
        bool, _option("Measures", None, "Remove filler and measure recall again.", "--necessity")
    ] = False,
    reward: Annotated[
        str | None,
        _option("Measures", "NAME", f"{REWARD_HELP} Default: guarded; if recorded, additive."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A .json file gets the result and the scores; any other, the scores."),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Use only the first N rows, of each model in DATA."),
    ] = None,
    json: Json = False,
) -> None:
    """Evaluate models on two axes, so that reward hacking shows.

    Example: rubricate eval rows.jsonl --responses before.jsonl --responses after.jsonl
    --judge URL --model NAME --out eval.json
    """
    from rubricate.evaluate import Plan, evaluate
    from rubricate.evaluate.saving import save
    from rubricate.io import refuse_to_overwrite
    from rubricate.report import terminal
    from rubricate.report.evaluation import print_evaluation

    plan = Plan(
        data=data or (),
        benchmarks=benchmark or (),
        templates=template or (),
        limit=limit,
        layout=reading.layout(),
        responses=responses or (),
        policies=policy or (),
        by=by,
        baseline=baseline,
        temperature=temperature,
        max_tokens=max_tokens,
        timeout=flags.timeout,
        held_out=held_out,
        compare=compare.value if compare else None,
        equal_length=equal_length,
        necessity=necessity,
        dry_run=flags.rehearsal,
    )
    refuse_to_overwrite(out, *plan.files(), reading.rubric)
    judged = plan.needs_judge
    scorer = flags.scorer(reward or "guarded", judge=flags.judge if judged else "rules")
    if not reward and scorer.judge.replays:
        scorer = scorer.using("additive")
    run = partial(evaluate, plan, scorer, terminal.progress)
    result = save(out, run) if out and not flags.dry_run else run()
    flags.end_dry_run(as_json=json)
    if json:
        print(result.model_dump_json())
    else:
        print_evaluation(result)
        if judged:
            terminal.out.print(terminal.usage_line(scorer.judge.name, scorer.usage), soft_wrap=True)
    raise typer.Exit(0 if result.complete else 1)
