from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rubricate.cli.options import Data, DataFlags, JudgeFlags, Limit, Out, Responses, RewardName
from rubricate.errors import InputError

if TYPE_CHECKING:
    from rubricate.grouping import Spool
    from rubricate.judges import Usage
    from rubricate.types import Score


def score(
    data: Data,
    flags: JudgeFlags,
    reading: DataFlags,
    responses: Responses = None,
    reward: RewardName = "guarded",
    out: Out = None,
    limit: Limit = None,
    only: Annotated[
        str | None, typer.Option("--id", metavar="ID", help="Score only the rows with this id.")
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Show what decided the first response's reward.")
    ] = False,
    ray: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Score on this Ray cluster."),
    ] = None,
) -> None:
    """Score responses against their rubrics.

    Example: rubricate score rows.jsonl --judge http://localhost:8000/v1 --model NAME --out s.jsonl
    """
    from rubricate.io import Dataset, refuse_to_overwrite
    from rubricate.scorer import Scorer, shared_between

    def spooled(scorer: Scorer) -> "Spool":
        rows = Dataset(data, responses, limit, reading.layout(), scorer.reasoning).rows()
        spool = scorer.spool(row for row in rows if only is None or str(row.id) == only)
        if only and not spool:
            raise InputError(f"no row of {data} has the id {only!r}")
        return spool

    inputs = data, responses
    refuse_to_overwrite(out, *inputs, reading.rubric)
    if ray and not flags.dry_run:
        from rubricate.cluster import Cluster, connected

        with connected(ray) as workers:
            scorer = flags.scorer(reward, **shared_between(workers, vars(flags)))
            spool = spooled(scorer)
            cluster = Cluster(scorer, workers, needs_model=flags.is_local)
            scores, judge = spool.scores(cluster.score), scorer.judge.name
            _finish(scores, len(spool), inputs, out, explain, judge, lambda: cluster.usage)
    else:
        scorer = flags.scorer(reward)
        spool = spooled(scorer)
        scores, judge = scorer.stream(spool), scorer.judge.name
        flags.end_dry_run(scores)
        _finish(scores, len(spool), inputs, out, explain, judge, lambda: scorer.usage)


def _finish(
    scores: Iterator["Score"],
    total: int,
    inputs: tuple[Path, Path | None],
    out: Path | None,
    explain: bool,
    judge: str,
    usage: Callable[[], "Usage"],
) -> None:
    from rubricate.io import write_rows
    from rubricate.report import scores as show
    from rubricate.report import terminal

    if not total:
        raise InputError("there are no rows to score")
    summary = show.Summary()
    scores = summary.watch(terminal.progress(scores, total, "Scoring"))
    if out:
        write_rows(out, scores, *inputs)
    else:
        deque(scores, maxlen=0)
    if explain:
        show.explain(summary.first[0])
    summary.print()
    terminal.out.print(terminal.usage_line(judge, usage()), soft_wrap=True)
    raise typer.Exit(1 if summary.unscored else 0)
