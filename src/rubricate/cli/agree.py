from dataclasses import asdict
from functools import partial
from json import dumps
from typing import TYPE_CHECKING, Annotated, cast

import typer

from rubricate.cli.options import (
    Data,
    Json,
    JudgeFlags,
    Limit,
    Responses,
    RewardName,
)
from rubricate.errors import InputError

if TYPE_CHECKING:
    from rubricate.data import Reasoning
    from rubricate.scorer import Scorer

_MODES = {
    "one request": {"per_criterion": False, "reasons": False},
    "per criterion": {"per_criterion": True, "reasons": False},
    "one request, reasons": {"per_criterion": False, "reasons": True},
    "per criterion, reasons": {"per_criterion": True, "reasons": True},
}


def agree(
    data: Data,
    flags: JudgeFlags,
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
    reward: RewardName = "additive",
    limit: Limit = None,
    json: Json = False,
) -> None:
    """Measure each --judge against reference labels, and against the other judges.

    With --reward guarded or fork, their verdicts on units are compared too.

    Example: rubricate agree graded.jsonl --judge local --judge http://localhost:8000/v1#NAME
    """
    from rubricate import agreement
    from rubricate.judges import is_server
    from rubricate.judges.local import DEFAULT_MODEL
    from rubricate.report.agreement import print_agreement
    from rubricate.report.terminal import plain, progress

    reasoning = cast("Reasoning | None", flags.reasoning and flags.reasoning.value)
    rows = list(agreement.read_labelled(data, responses, reasoning, limit))
    groups, labels = [row.group for row in rows], agreement.recorded(rows)
    specs, references = flags.specs, reference or []
    if any(map(is_server, specs + references)):  # Then --model is the server's.
        default = {"local": f"local:{DEFAULT_MODEL}"}
        specs, references = ([default.get(s, s) for s in own] for own in (specs, references))
    judges = _judges(flags, reward, specs, modes, panel)
    referees = [_named(flags, reward, [spec]) for spec in references]
    if not rows or not (referees or labels.criteria or len(judges) > 1):
        raise InputError(
            f"{data} has no verdicts to compare with: give its criteria a `met`, or pass "
            "--reference SPEC, or a second --judge"
        )
    for _, scorer in judges + referees:
        scorer.check(agreement.as_asked(scorer, groups))

    names = [name for name, _ in judges + referees]
    asked = []
    for place, (name, scorer) in enumerate(judges + referees):
        name += f" ({names[: place + 1].count(name)})" * (names.count(name) > 1)
        watch = partial(progress, total=len(groups), doing=plain(name))
        asked.append(agreement.ask(name, scorer, groups, watch))
    tried, refereed = asked[: len(judges)], asked[len(judges) :]
    truth = agreement.majority(refereed) if refereed else labels if labels.criteria else None
    result = agreement.compare(groups, tried, truth, refereed)
    if json:
        print(dumps(asdict(result)))
    else:
        print_agreement(result)
    raise typer.Exit(1 if any(opinion.errors for opinion in asked) else 0)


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
    # Reasoning was taken out as the rows were read.
    scorer = flags.scorer(reward, quiet=True, judge=specs, reasoning="none", **_MODES.get(mode, {}))
    return f"{scorer.judge.name}: {mode}" if mode else scorer.judge.name, scorer
