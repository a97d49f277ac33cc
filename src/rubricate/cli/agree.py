from functools import partial
from typing import TYPE_CHECKING, Annotated, cast

import typer

from rubricate.cli.options import (
    REWARD_HELP,
    Data,
    DataFlags,
    Json,
    JudgeFlags,
    Limit,
    Responses,
)
from rubricate.errors import InputError

if TYPE_CHECKING:
    from rubricate.scorer import Scorer
    from rubricate.text.reasoning import Reasoning

_MODES = {
    "one request": {"per_criterion": False, "reasons": False},
    "per criterion": {"per_criterion": True, "reasons": False},
    "one request, reasons": {"per_criterion": False, "reasons": True},
    "per criterion, reasons": {"per_criterion": True, "reasons": True},
}


def agree(
    data: Data,
    flags: JudgeFlags,
    reading: DataFlags,
    reference: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SPEC",
            help="The judge to measure against. Several vote. Default: the rows' labels.",
        ),
    ] = None,
    modes: Annotated[
        bool, typer.Option("--modes", help="Try each server in all four of its modes.")
    ] = False,
    panel: Annotated[
        bool, typer.Option("--panel", help="Also measure the judges together, as a panel.")
    ] = False,
    responses: Responses = None,
    rewards: Annotated[
        list[str] | None,
        typer.Option(
            "--reward",
            metavar="NAME",
            help=f"{REWARD_HELP} Repeat it to compare. Default: additive, and guarded if rated.",
        ),
    ] = None,
    margin: Annotated[
        float | None,
        typer.Option(
            min=0, help="The least gap in `rating` that counts. Default: 10% of its range."
        ),
    ] = None,
    by: Annotated[
        str | None, typer.Option(metavar="FIELD", help="Also show rated rows by this field.")
    ] = None,
    limit: Limit = None,
    json: Json = False,
) -> None:
    """Measure judges against labels and each other, or rewards against ratings.

    Rows with a `rating` or a `preferred_over` show how well each --reward orders a group. Rows
    whose criteria have `met` show how well each --judge grades them.

    Example: rubricate agree graded.jsonl --judge local --judge http://localhost:8000/v1#NAME
    """
    from rubricate.agreement import Preferences, compare, opinion, read_labelled
    from rubricate.io import Dataset
    from rubricate.judges import is_server
    from rubricate.judges.local import DEFAULT_MODEL
    from rubricate.report.agreement import print_agreement
    from rubricate.report.terminal import plain, progress
    from rubricate.types import FAILURE

    reasoning = cast("Reasoning | None", flags.reasoning and flags.reasoning.value)
    specs, references = flags.specs, reference or []
    if any(map(is_server, specs + references)):  # Then --model is the server's.
        default = {"local": f"local:{DEFAULT_MODEL}"}
        specs, references = ([default.get(s, s) for s in own] for own in (specs, references))
    samples = list(read_labelled(Dataset(data, responses, limit, reading.layout(), reasoning)))
    preferences = Preferences(samples, margin, by)
    if not preferences.are_given and (by or margin is not None or len(rewards or ()) > 1):
        raise InputError(
            f"{data} has no `rating` or `preferred_over`, which --by, --margin and a second "
            "--reward need"
        )
    reward = rewards[0] if rewards else "additive"
    judges = _judges(flags, reward, specs, modes, panel)
    referees = [_named(flags, reward, [spec]) for spec in references]
    graded = [sample for sample in samples if FAILURE not in sample.rollout.recorded]
    labels = opinion.recorded(graded)
    compared = judges + referees if referees or len(judges) > 1 or labels.criteria else []
    ranked = []
    if preferences.are_given:
        compared = [] if specs == ["recorded"] else compared
        ranked = [
            (f"{spec}, {name}" if len(judges) > 1 else spec, scorer.using(spec))
            for name, scorer in judges
            for spec in rewards or ("additive", "guarded")
        ]
    elif not (compared and graded):
        raise InputError(
            f"{data} has nothing to compare with: give its rows a `rating`, or its criteria a "
            "`met`, or pass --reference SPEC, or a second --judge"
        )
    for _, scorer in compared:
        scorer.check(opinion.as_asked(scorer, graded))
    for _, scorer in ranked:
        scorer.check(samples)

    names, asked = [name for name, _ in compared], []
    for place, (name, scorer) in enumerate(compared):
        if names.count(name) > 1:
            name += f" ({names[: place + 1].count(name)})"
        watch = partial(progress, total=len(graded), doing=plain(name))
        asked.append(opinion.ask(name, scorer, graded, watch))
    tried, refereed = asked[: len(judges)], asked[len(judges) :]
    truth = opinion.majority(refereed) if refereed else labels if labels.criteria else None
    result = compare(graded, tried, truth, refereed) if asked else compare(samples, [], None)
    for name, scorer in ranked:
        scores = progress(scorer.stream(samples), len(samples), plain(name))
        result.rewards.append(preferences.measure(name, list(scores)))
    flags.end_dry_run(as_json=json)
    if json:
        print(result.model_dump_json())
    else:
        print_agreement(result)
    unscored = any(o.errors for o in asked) or any(r.unscored for r in result.rewards)
    raise typer.Exit(1 if unscored else 0)


def _judges(
    flags: JudgeFlags, reward: str, specs: list[str], modes: bool, panel: bool
) -> list[tuple[str, "Scorer"]]:
    from rubricate.judges import is_server

    if modes and not any(map(is_server, specs)):
        raise InputError("only a server has --modes: pass --judge URL --model NAME")
    if (panel or flags.vote) and (not panel or len(specs) < 2):
        raise InputError("a panel needs --panel, and --judge at least twice")
    judges = [
        _named(flags, reward, [spec], mode)
        for spec in specs
        for mode in (_MODES if modes and is_server(spec) else [""])
    ]
    return [*judges, _named(flags, reward, specs)] if panel else judges


def _named(
    flags: JudgeFlags, reward: str, specs: list[str], mode: str = ""
) -> tuple[str, "Scorer"]:
    scorer = flags.scorer(reward, quiet=True, judge=specs, **_MODES.get(mode, {}))
    return f"{scorer.judge.name}: {mode}" if mode else scorer.judge.name, scorer
