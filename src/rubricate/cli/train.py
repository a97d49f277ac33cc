import os
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rubricate.cli.options import REWARD_HELP, DataFlags, JudgeFlags
from rubricate.errors import InputError

if TYPE_CHECKING:
    from rubricate.scorer import Scorer


def train(
    context: typer.Context,
    recipe: Annotated[Path, typer.Argument(help="A YAML file. `rubricate examples` writes one.")],
    flags: JudgeFlags,
    reading: DataFlags,
    reward: Annotated[str | None, typer.Option(metavar="NAME", help=REWARD_HELP)] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change a setting: grpo.max_steps=10."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint, if there is one.")
    ] = False,
) -> None:
    """Train a policy against rubrics with TRL's GRPO. Flags override the recipe.

    Example: rubricate examples && rubricate train small.yaml --judge URL --model NAME
    """
    from rubricate.report.terminal import out
    from rubricate.trainers.trl import training
    from rubricate.trainers.trl.recipe import read_recipe

    plan = read_recipe(recipe, changes or ())
    settings = _not_overridden(plan.scorer, context)
    scorer = _scorer(settings, flags, reward) if plan.sft is None else None
    if scorer and flags.rehearsal:
        training.rehearse(plan, scorer, flags.rehearsal, resume=resume, layout=reading.layout())
    flags.end_dry_run()
    training.train(plan, scorer, resume=resume, layout=reading.layout())
    if os.environ.get("RANK", "0") == "0":
        out.print(f"The trained policy and its trainer_state.json are in {plan.output}.")
        if scorer:
            command = f"rubricate report {quote(str(plan.output))} --out report.html"
            out.print(f"To read the run: {command}", soft_wrap=True)


def _not_overridden(settings: dict[str, Any], context: typer.Context) -> dict[str, Any]:
    """The settings but for those whose flag is on the command line, whatever its value."""
    sources = {name: context.get_parameter_source(name) for name in settings}
    typed = {name for name, source in sources.items() if source and source.name == "COMMANDLINE"}
    return {name: value for name, value in settings.items() if name not in typed}


def _scorer(recipe: dict[str, Any], flags: JudgeFlags, reward: str | None) -> "Scorer":
    from rubricate.scorer import shared_between
    from rubricate.trainers.grader import NO_JUDGE

    if not (flags.judge or recipe.get("judge") or os.environ.get("RUBRICATE_JUDGE")):
        raise InputError(NO_JUDGE)  # Otherwise the local one would be looked for.
    settings: dict[str, Any] = {"reward": reward or "guarded"} | recipe
    # Rollouts hardly ever repeat, so a cache that nobody asked for would only fill the disk.
    if flags.no_cache or not (flags.cache or recipe.get("cache")):
        settings["cache"] = None
    limits = shared_between(int(os.environ.get("WORLD_SIZE", 1)), vars(flags) | settings)
    return flags.scorer(**(settings | limits))
