"""The commands that train a policy, or that serve another trainer."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from rubricate.cli.options import (
    REWARD_HELP,
    Data,
    DataFlags,
    JudgeFlags,
    Limit,
    RewardName,
    RoutesFile,
    option,
)
from rubricate.errors import InputError

if TYPE_CHECKING:
    from rubricate.scorer import Scorer

Trainer = Literal["verl", "verl-validation", "trl", "openrlhf", "slime", "sft", "dpo", "review"]


def train(
    context: typer.Context,
    recipe: Annotated[Path, typer.Argument(help="A YAML file. `rubricate examples` writes one.")],
    flags: JudgeFlags,
    reading: DataFlags,
    reward: Annotated[str | None, option(REWARD_HELP, "NAME")] = None,
    routes: RoutesFile = None,
    changes: Annotated[
        list[str] | None, option("Change a setting: grpo.max_steps=10.", "NAME=VALUE", flag="--set")
    ] = None,
    resume: Annotated[
        bool, option("Go on from the last checkpoint, if there is one.", flag="--resume")
    ] = False,
) -> None:
    """Train a policy against rubrics with TRL's GRPO. Flags override the recipe.

    Example: rubricate examples && rubricate train small.yaml --judge URL --model NAME
    """
    from rubricate.report.terminal import say
    from rubricate.trainers.trl import training
    from rubricate.trainers.trl.recipe import read_recipe

    plan = read_recipe(recipe, changes or ())
    settings = {"reward": reward or "guarded", "routes": routes}
    settings |= _not_overridden(plan.scorer, context)
    scorer = _scorer(settings, flags) if plan.sft is None else None
    if scorer and flags.rehearsal:
        training.rehearse(plan, scorer, flags.rehearsal, resume=resume, layout=reading.layout())
    flags.end_dry_run()
    training.train(plan, scorer, resume=resume, layout=reading.layout())
    if os.environ.get("RANK", "0") == "0":
        say(f"The trained policy and its trainer_state.json are in {plan.output}.")
        if scorer:
            say(f"To read the run: rubricate report {quote(str(plan.output))} --out report.html")


def _not_overridden(settings: dict[str, Any], context: typer.Context) -> dict[str, Any]:
    """The settings but for those whose flag is on the command line, whatever its value."""
    sources = {name: context.get_parameter_source(name) for name in settings}
    typed = {name for name, source in sources.items() if source and source.name == "COMMANDLINE"}
    return {name: value for name, value in settings.items() if name not in typed}


def _scorer(settings: dict[str, Any], flags: JudgeFlags) -> "Scorer":
    from rubricate.rewards import make_reward
    from rubricate.trainers.grader import NO_JUDGE

    is_chosen = flags.judge or settings.get("judge") or os.environ.get("RUBRICATE_JUDGE")
    if not (is_chosen or settings["routes"]) and make_reward(settings["reward"]).needs_judge:
        raise InputError(NO_JUDGE)  # Otherwise the local one would be looked for.
    # Rollouts hardly ever repeat, so a cache that nobody asked for would only fill the disk.
    if flags.no_cache or not (flags.cache or settings.get("cache")):
        settings["cache"] = None
    settings["processes"] = int(os.environ.get("WORLD_SIZE", 1))
    return flags.scorer(**settings)


def export(
    data: Data,
    out: Annotated[
        Path, option("The file to write: .parquet or .jsonl. For review: .csv or .xlsx.")
    ],
    reading: DataFlags,
    trainer: Annotated[Trainer, option("Who will read it.", flag="--for")] = "verl",
    floor: Annotated[
        float | None, option("For sft and dpo: the least reward of a group's best.", min=0, max=1)
    ] = None,
    margin: Annotated[
        float | None,
        option("For sft and dpo: its least lead over the group's worst.", min=0, max=1),
    ] = None,
    lines: Annotated[int, option("For review: the most lines in the sheet.", "N", min=1)] = 500,
    against: Annotated[
        Path | None, option("For review: another judge's scores. Disputes come first.", "FILE")
    ] = None,
    limit: Limit = None,
) -> None:
    """Write rows as a trainer loads them, or pick from scores for SFT, DPO or an expert's review.

    Example: rubricate export compiled.jsonl --out train.parquet
    """
    from rubricate.io import refuse_to_overwrite, to_score, write_rows
    from rubricate.report import terminal
    from rubricate.trainers import export as shapes
    from rubricate.trainers.selection import Selection, dpo_rows, sft_rows

    refuse_to_overwrite(out, data, reading.rubric, against)
    layout = reading.layout()
    selection = None if floor is margin is None else Selection(floor or 0, margin or 0)
    if trainer == "sft":
        rows = list(sft_rows(data, layout, limit, selection))
    elif trainer == "dpo":
        rows = list(dpo_rows(data, layout, limit, selection or Selection()))
    elif selection:
        raise InputError("--floor and --margin pick responses: pass --for sft or --for dpo")
    elif trainer == "review":
        from rubricate.agreement.review import write_review

        scores = [to_score(where, row) for where, row in layout.located(data, limit)]
        count = write_review(out, scores, against, lines)
        wrote = f"{lines:,} (--lines) of {count:,}" if count > lines else f"{count:,}"
        return terminal.say(f"Wrote {wrote} questions to {out}. Answer yes or no under `met`.")
    else:
        rows = shapes.rows_for(trainer, data, layout, limit)
    rows = shapes.loadable(trainer, rows, out)
    write_rows(out, rows, data, strict=True)
    terminal.say(f"Wrote {len(rows):,} rows for {trainer} to {out}.")


@dataclass
class ServeFlags(JudgeFlags):
    dry_run: bool = field(default=False, init=False)  # Only its clients know what will be asked.


def serve(
    flags: ServeFlags,
    reward: RewardName = "guarded",
    routes: RoutesFile = None,
    host: Annotated[
        str, option("Any address but loopback needs $RUBRICATE_SERVE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, option("0 picks a free one.", min=0, max=65535)] = 8321,
    end_token: Annotated[
        list[str] | None,
        option(
            "An unusual end token. An OpenRLHF or slime response without one counts as cut.", "TEXT"
        ),
    ] = None,
    max_failures: Annotated[
        float, option("Answer 503 past this share of unscored rollouts.", min=0, max=1)
    ] = 0.2,
) -> None:
    """Score over HTTP, for OpenRLHF, slime or any other trainer.

    Example: rubricate serve --judge http://localhost:8000/v1 --model NAME --reasoning none
    """
    from rubricate.report.terminal import out
    from rubricate.trainers.service import Service
    from rubricate.trainers.service.app import listen

    scorer = flags.scorer(reward, routes=routes)
    service = Service(scorer, max_failures=max_failures, end_tokens=end_token or ())
    token = os.environ.get("RUBRICATE_SERVE_TOKEN", "").strip() or None
    listen(service, host, port, token, lambda url: out.print(f"Serving on {url}"))
