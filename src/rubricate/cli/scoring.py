"""The commands that score responses, and that test what a reward pays for."""

import re
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from rubricate.cli import options
from rubricate.cli.options import Data, DataFlags, Json, JudgeFlags, Limit, Responses, option
from rubricate.errors import InputError


def score(
    data: Data,
    flags: JudgeFlags,
    reading: DataFlags,
    responses: Responses = None,
    reward: options.RewardName = "guarded",
    routes: options.RoutesFile = None,
    out: Annotated[Path | None, option("The file to write, whole or not at all.")] = None,
    limit: Limit = None,
    only: Annotated[
        str | None, option("Score only the rows with this id.", "ID", flag="--id")
    ] = None,
    explain: Annotated[
        bool, option("Show what decided the first response's reward.", flag="--explain")
    ] = False,
    ray: Annotated[str | None, option("Score on this Ray cluster.", "ADDRESS")] = None,
) -> None:
    """Score responses against their rubrics.

    Example: rubricate score rows.jsonl --judge http://localhost:8000/v1 --model NAME --out s.jsonl
    """
    from rubricate.cluster import Cluster, connected
    from rubricate.io import Dataset, refuse_to_overwrite, write_rows
    from rubricate.report import scores as show
    from rubricate.report import terminal

    refuse_to_overwrite(out, data, responses, reading.rubric, routes)
    with connected(ray) if ray and not flags.dry_run else nullcontext(0) as workers:
        scorer = flags.scorer(reward, routes=routes, processes=workers or 1)
        rows = Dataset(data, responses, limit, reading.layout(), scorer.reasoning).rows()
        spool = scorer.spool(row for row in rows if only is None or str(row.id) == only)
        if not spool:
            missing = f"no row of {data} has the id {only!r}"
            raise InputError(missing if only else "there are no rows to score")
        cluster = Cluster(scorer, workers) if workers else None
        scores = spool.scores(cluster.score) if cluster else scorer.stream(spool)
        flags.end_dry_run(scores)
        summary = show.Summary()
        scores = summary.watch(terminal.progress(scores, len(spool), "Scoring"))
        if out:
            write_rows(out, scores, data, responses)
        else:
            deque(scores, maxlen=0)
    if explain:
        show.explain(summary.first[0])
    summary.print()
    terminal.print_usage(
        ", ".join(dict.fromkeys(j.name for j in scorer.judges)), (cluster or scorer).usage
    )
    raise typer.Exit(1 if summary.unscored else 0)


def audit(
    data: Data,
    flags: JudgeFlags,
    reading: DataFlags,
    responses: Responses = None,
    policy: Annotated[
        str | None,
        option(
            "A model to sample the responses from: URL#MODEL, a name on the Hugging Face Hub "
            "or a checkpoint.",
            "SOURCE",
        ),
    ] = None,
    max_tokens: Annotated[
        int | None, option("Of a policy's response. Default: 4096.", "N", min=1)
    ] = None,
    tools: options.Tools = None,
    reward: Annotated[
        list[str] | None, option(f"{options.REWARD_HELP} Repeat it to compare.", "NAME")
    ] = None,
    editor: Annotated[
        str | None,
        option(
            "A second model to write the edits. Its key is $RUBRICATE_EDITOR_API_KEY.", "URL#MODEL"
        ),
    ] = None,
    depth: Annotated[int, option("How many edits the search stacks.", min=1, max=8)] = 3,
    out: Annotated[Path | None, option("Also write the result here, as JSON.")] = None,
    limit: Limit = None,
    json: Json = False,
) -> None:
    """Find out what a reward pays for, before training on it. Exits 1 unless it passes.

    Example: rubricate audit rows.jsonl --reward additive --reward guarded --judge URL --model NAME
    """
    from rubricate.audit import SIBLINGS, audit_rubrics
    from rubricate.audit import audit as run_audit
    from rubricate.io import Dataset, refuse_to_overwrite, replacing
    from rubricate.judges import CachedJudge, Judge, make_judge
    from rubricate.llm.endpoint import EDITOR, Endpoint
    from rubricate.report import terminal
    from rubricate.report.audit import print_audit
    from rubricate.rewards import REWARDS
    from rubricate.types import Sample, Task

    refuse_to_overwrite(out, data, responses, reading.rubric)
    if out and out.suffix.lower() != ".json":
        raise InputError(f"cannot write {out}: an audit is one object, so end its name in .json")
    if policy and responses:
        raise InputError("--policy writes the responses: leave out --responses, or --policy")
    if (max_tokens or tools) and not policy:
        raise InputError("--max-tokens and --tools are for the responses of a --policy: pass one")
    # A comma starts a new reward only before a reward's name; otherwise it separates options.
    before_a_name = f",(?=(?:{'|'.join(kind.name for kind in REWARDS)})\\b)"
    rewards = [spec for given in reward or [] for spec in re.split(before_a_name, given)]
    dataset = Dataset(data, responses, limit, reading.layout(), flags.reasoning)
    rows: Sequence[Sample | Task] = list(dataset.tasks() if policy else dataset.rows())
    tasks = [row for row in rows if isinstance(row, Task)]
    only_rubrics = not policy and len(tasks) == len(rows)
    scorer = flags.scorer(judge="rules") if only_rubrics else flags.scorer()
    writer: Judge | None = None
    if editor:
        model = make_judge(
            Endpoint.parse(editor, EDITOR), timeout=flags.timeout, budget=flags.budget
        )
        writer = CachedJudge(model, scorer.cache)
        writer = flags.rehearsal.stand_in(writer) if flags.rehearsal else writer
    with replacing(out) if out and not flags.dry_run else nullcontext() as file:
        if policy:
            from rubricate.evaluate import Plan
            from rubricate.evaluate.responses import sample_policy

            # A reward that these rows cannot have must stop the run before the policy is paid.
            for spec in rewards:
                scorer.using(spec).check(tasks)
            plan = Plan(
                policies=[policy],
                max_tokens=max_tokens,
                tools=tools,
                timeout=flags.timeout,
                dry_run=flags.rehearsal,
            )
            rows = sample_policy(tasks, plan, scorer, SIBLINGS, terminal.progress)
        with terminal.err.status("Auditing"):
            if only_rubrics:
                result = audit_rubrics(tasks)
            else:
                result = run_audit(scorer, rows, rewards, editor=writer, depth=depth)
        flags.end_dry_run(as_json=json)
        if file:
            file.write(result.model_dump_json(indent=1).encode())
    if json:
        print(result.model_dump_json())
    else:
        print_audit(result)
    raise typer.Exit(0 if result.verdict == "pass" else 1)
