from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated

import typer

from rubricate.cli.options import Data, JudgeFlags, Limit, Out, Responses, RewardName
from rubricate.errors import InputError

if TYPE_CHECKING:
    from rubricate.data import Example


def score(
    data: Data,
    flags: JudgeFlags,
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
) -> None:
    """Score responses against their rubrics.

    Example: rubricate score rows.jsonl --judge http://localhost:8000/v1 --model NAME --out s.jsonl
    """
    from rubricate.data import read_examples, refuse_to_overwrite, write_rows
    from rubricate.report import scores as show
    from rubricate.report import terminal

    def examples() -> Iterator["Example"]:
        rows = read_examples(data, responses)
        return islice((row for row in rows if only is None or str(row.id) == only), limit)

    refuse_to_overwrite(out, data, responses)
    scorer = flags.scorer(reward)
    # The file is read twice, so that a bad last row stops the run before the judge is paid.
    total = scorer.check(examples())
    if not total:
        raise InputError(f"no row of {data} has the id {only!r}")
    summary = show.Summary()
    scores = summary.watch(terminal.progress(scorer.stream(examples()), total, "Scoring"))
    if out:
        write_rows(out, scores)
    else:
        deque(scores, maxlen=0)
    if explain:
        show.explain(summary.first[0])
    summary.print()
    terminal.out.print(terminal.usage_line(scorer.judge.name, scorer.usage), soft_wrap=True)
    raise typer.Exit(1 if summary.unscored else 0)
