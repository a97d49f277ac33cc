"""The commands that measure judges, and that fit a small one."""

from functools import partial
from itertools import islice
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rubricate.cli import options
from rubricate.cli.options import Data, DataFlags, Json, JudgeFlags, Limit, Responses, option
from rubricate.errors import InputError

if TYPE_CHECKING:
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
    reading: DataFlags,
    reference: Annotated[
        list[str] | None,
        option("The judge to measure against. Several vote. Default: the rows' labels.", "SPEC"),
    ] = None,
    modes: Annotated[
        bool, option("Try each server in all four of its modes.", flag="--modes")
    ] = False,
    panel: Annotated[
        bool, option("Also measure the judges together, as a panel.", flag="--panel")
    ] = False,
    responses: Responses = None,
    rewards: Annotated[
        list[str] | None,
        option(
            f"{options.REWARD_HELP} Repeat it to compare. Default: additive, and guarded if rated.",
            "NAME",
            flag="--reward",
        ),
    ] = None,
    margin: Annotated[
        float | None,
        option("The least gap in `rating` that counts. Default: 10% of its range.", min=0),
    ] = None,
    by: Annotated[str | None, option("Also show rated rows by this field.", "FIELD")] = None,
    out: Annotated[
        Path | None, option("List the disagreements here, worst first: .csv or .xlsx.", "FILE")
    ] = None,
    limit: Limit = None,
    json: Json = False,
) -> None:
    """Measure judges against labels and each other, or rewards against ratings.

    Rows with a `rating` or a `preferred_over` show how well each --reward orders a group. Rows
    whose criteria have `met`, or a sheet from `export --for review`, show how well each --judge
    grades them. A file of scores can stand for the judge that gave them.

    Example: rubricate agree graded.jsonl --judge local --judge http://localhost:8000/v1#NAME
    """
    from rubricate.agreement import opinion
    from rubricate.agreement.compare import compare
    from rubricate.agreement.preferences import Preferences
    from rubricate.agreement.review import write_disagreements
    from rubricate.agreement.sheet import is_sheet, read_sheet
    from rubricate.io import Dataset, refuse_to_overwrite
    from rubricate.judges import is_server
    from rubricate.judges.local import DEFAULT_MODEL
    from rubricate.report.agreement import print_agreement
    from rubricate.report.terminal import err, plain, progress
    from rubricate.types import FAILURE

    specs, references = flags.specs, reference or []
    if any(map(is_server, specs + references)):  # Then --model is the server's.
        default = {"local": f"local:{DEFAULT_MODEL}"}
        specs, references = ([default.get(s, s) for s in own] for own in (specs, references))
    dataset = Dataset(data, responses, limit, reading.layout(), flags.reasoning)
    files = [Path(spec) for spec in specs + references if _is_a_file(spec)]
    refuse_to_overwrite(out, data, responses, reading.rubric, *files)
    if is_sheet(dataset):
        samples, labels = read_sheet(dataset)
        graded = samples
    else:
        samples = list(opinion.read_labelled(dataset))
        graded = [sample for sample in samples if FAILURE not in sample.rollout.recorded]
        labels = opinion.recorded(graded)
    preferences = Preferences(samples, margin, by)
    if not preferences.are_given and (by or margin is not None or len(rewards or ()) > 1):
        raise InputError(
            f"{data} has no `rating` or `preferred_over`, which --by, --margin and a second "
            "--reward need"
        )
    needs_guarded = any(key.kind != "criteria" for key in labels.answers)
    reward = rewards[0] if rewards else "guarded" if needs_guarded else "additive"
    judges = _judges(flags, reward, specs, modes, panel)
    referees = [_named(flags, reward, [spec]) for spec in references]
    is_labelled = bool(labels.answers)
    if is_labelled and references == ["recorded"]:
        try:
            flags.scorer(reward, judge=references).score(graded)
        except InputError:  # The labels answer only some of this reward's questions.
            referees = []
    if out and not (referees or is_labelled):
        raise InputError("--out lists where a judge differs from labels, or from a --reference")
    compared = judges + referees if referees or len(judges) > 1 or is_labelled else []
    ranked = []
    if preferences.are_given:
        if files and not compared:
            raise InputError(
                f"to measure scores against ratings: agree {files[0]} --judge recorded"
            )
        compared = [] if specs == ["recorded"] else compared
        ranked = [
            (f"{spec}, {name}" if len(judges) > 1 else spec, scorer.using(spec))
            for name, scorer in judges
            if not isinstance(scorer, Path)
            for spec in rewards or ("additive", "guarded")
        ]
    elif not (compared and graded):
        raise InputError(
            f"{data} has nothing to compare with: give its rows a `rating`, or its criteria a "
            "`met`, or pass --reference SPEC, or a second --judge"
        )
    for _, scorer in compared:
        if not isinstance(scorer, Path):
            scorer.check(opinion.as_asked(scorer, graded))
    for _, scorer in ranked:
        scorer.check(samples)

    names, asked = [name for name, _ in compared], []
    for place, (name, scorer) in enumerate(compared):
        if names.count(name) > 1:
            name += f" ({names[: place + 1].count(name)})"
        watch = partial(progress, total=len(graded), doing=plain(name))
        if isinstance(scorer, Path):
            asked.append(opinion.saved(scorer, graded))
        else:
            asked.append(opinion.ask(name, scorer, graded, watch))
    tried, refereed = asked[: len(judges)], asked[len(judges) :]
    truth = opinion.majority(refereed) if refereed else labels if is_labelled else None
    result = compare(graded, tried, truth, refereed) if asked else compare(samples, [], None)
    for name, scorer in ranked:
        scores = progress(scorer.stream(samples), len(samples), plain(name))
        result.rewards.append(preferences.measure(name, list(scores)))
    flags.end_dry_run(as_json=json)
    if json:
        print(dumps(result.model_dump()))
    else:
        print_agreement(result)
    if out and truth:
        count = write_disagreements(out, graded, tried, truth)
        err.print(plain(f"Wrote {count:,} disagreements to {out}."))
    unscored = any(o.cost.unscored for o in asked) or any(r.unscored for r in result.rewards)
    raise typer.Exit(1 if unscored else 0)


def _judges(
    flags: JudgeFlags, reward: str, specs: list[str], modes: bool, panel: bool
) -> list[tuple[str, "Scorer | Path"]]:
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
) -> tuple[str, "Scorer | Path"]:
    if len(specs) == 1 and _is_a_file(specs[0]):
        return specs[0], Path(specs[0])
    scorer = flags.scorer(reward, quiet=True, judge=specs, **_MODES.get(mode, {}))
    return f"{scorer.judge.name}: {mode}" if mode else scorer.judge.name, scorer


def _is_a_file(spec: str) -> bool:
    from rubricate.judges import is_server

    return not is_server(spec) and bool(Path(spec).suffix) and Path(spec).is_file()


def distill(
    data: Annotated[
        Path, typer.Argument(help="Graded rows, a file from `score --out`, or a cache's folder.")
    ],
    out: Annotated[Path, option("The folder to write the judge to.", "DIR")],
    reading: DataFlags,
    judge: Annotated[str, option("The frozen model: local or local:MODEL.", "SPEC")] = "local",
    teacher: Annotated[str | None, option("Whose verdicts to take from a cache.", "NAME")] = None,
    limit: Limit = None,
    reasoning: Annotated[
        options.ReasoningFlag, option("What part of a file's responses was not graded.")
    ] = "tags",
    cache: options.CacheFolder = None,
    no_cache: options.NoCache = False,
) -> None:
    """Fit a small local judge to verdicts that you already have.

    Example: rubricate distill scores.jsonl --out my-judge
    """
    from rubricate.agreement import distill as fitting
    from rubricate.agreement.opinion import read_labelled
    from rubricate.io import Dataset
    from rubricate.judges import Cache
    from rubricate.report.agreement import print_agreement
    from rubricate.report.terminal import err, plain, progress

    kind, _, model = judge.partition(":")
    if kind != "local":
        raise InputError("distill reads a model's hidden state: use --judge local or local:MODEL")
    layout = reading.layout()
    if (data / "answers.sqlite").is_file():
        if layout:
            raise InputError("--rubric and --field are for rows, and this is a cache")
        rows = fitting.read_cached(data, teacher)
    elif teacher:
        raise InputError(f"--teacher chooses among a cache's judges, and {data} is not a cache")
    else:
        rows = read_labelled(Dataset(data, layout=layout, reasoning=reasoning))
    folder = options.cache_folder(cache, no_cache)
    store = Cache(folder) if folder else None
    watch = partial(progress, doing="Reading")
    result = fitting.distill(islice(rows, limit), out, model or None, store, watch)

    print(f"Fitted to {result.verdicts:,} verdicts. Held out: ", end="", flush=True)
    print_agreement(result.held_out)
    if result.skipped:
        unread = f"{len(result.skipped):,} responses were left out. The first: {result.skipped[0]}"
        err.print(plain(unread), style="red")
    print(f"Use it with --judge local:{plain(out)}")
    raise typer.Exit(1 if result.skipped else 0)
