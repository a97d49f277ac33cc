from functools import partial
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from rubricate.cli.options import (
    CacheFolder,
    DataFlags,
    Limit,
    NoCache,
    ReasoningFlag,
    cache_folder,
)
from rubricate.errors import InputError


def distill(
    data: Annotated[
        Path, typer.Argument(help="Graded rows, a file from `score --out`, or a cache's folder.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write the judge to.")],
    reading: DataFlags,
    judge: Annotated[
        str, typer.Option(metavar="SPEC", help="The frozen model: local or local:MODEL.")
    ] = "local",
    teacher: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Whose verdicts to take from a cache."),
    ] = None,
    limit: Limit = None,
    reasoning: Annotated[
        ReasoningFlag, typer.Option(help="What part of a file's responses was not graded.")
    ] = ReasoningFlag.tags,
    cache: CacheFolder = None,
    no_cache: NoCache = False,
) -> None:
    """Fit a small local judge to verdicts that you already have.

    Example: rubricate distill scores.jsonl --out my-judge
    """
    from rubricate import agreement
    from rubricate.io import Dataset
    from rubricate.judges import Cache
    from rubricate.report.agreement import print_agreement
    from rubricate.report.terminal import err, plain, progress

    kind, _, model = judge.partition(":")
    if kind != "local":
        raise InputError(
            "distilling reads a model's hidden state: use --judge local or local:MODEL"
        )
    layout = reading.layout()
    if (data / "answers.sqlite").is_file():
        if layout:
            raise InputError("--rubric and --field are for rows, and this is a cache")
        rows = agreement.read_cached(data, teacher)
    elif teacher:
        raise InputError(f"--teacher chooses among a cache's judges, and {data} is not a cache")
    else:
        rows = agreement.read_labelled(Dataset(data, layout=layout, reasoning=reasoning.value))
    folder = cache_folder(cache, no_cache)
    store = Cache(folder) if folder else None
    watch = partial(progress, doing="Reading")
    result = agreement.distill(islice(rows, limit), out, model or None, store, watch)

    print(f"Fitted to {result.verdicts:,} verdicts. Held out: ", end="", flush=True)
    print_agreement(result.held_out)
    if result.skipped:
        unread = f"{len(result.skipped):,} responses were left out. The first: {result.skipped[0]}"
        err.print(plain(unread), style="red")
    print(f"Use it with --judge local:{plain(out)}")
    raise typer.Exit(1 if result.skipped else 0)
