import re
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from rubricate.cli.options import REWARD_HELP, Data, DataFlags, Json, JudgeFlags, Limit, Responses
from rubricate.errors import InputError


def audit(
    data: Data,
    flags: JudgeFlags,
    reading: DataFlags,
    responses: Responses = None,
    policy: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE",
            help="A model to sample the responses from: URL#MODEL, a name on the Hugging Face Hub "
            "or a checkpoint.",
        ),
    ] = None,
    max_tokens: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Of a policy's response. Default: 4096.")
    ] = None,
    reward: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=f"{REWARD_HELP} Repeat it to compare.")
    ] = None,
    editor: Annotated[
        str | None,
        typer.Option(
            metavar="URL#MODEL",
            help="A second model to write the edits. Its key is $RUBRICATE_EDITOR_API_KEY.",
        ),
    ] = None,
    depth: Annotated[int, typer.Option(min=1, max=8, help="How many edits the search stacks.")] = 3,
    out: Annotated[Path | None, typer.Option(help="Also write the result here, as JSON.")] = None,
    limit: Limit = None,
    json: Json = False,
) -> None:
    """Find out what a reward pays for, before training on it. Exits 1 unless it passes.

    Example: rubricate audit rows.jsonl --reward additive --reward guarded --judge URL --model NAME
    """
    from rubricate.audit import SIBLINGS
    from rubricate.audit import audit as run_audit
    from rubricate.io import Dataset, refuse_to_overwrite, replacing
    from rubricate.judges import CachedJudge, Judge, make_judge
    from rubricate.llm import EDITOR, Endpoint
    from rubricate.report import terminal
    from rubricate.report.audit import print_audit
    from rubricate.rewards import REWARDS
    from rubricate.scorer import Rows

    refuse_to_overwrite(out, data, responses, reading.rubric)
    if out and out.suffix.lower() != ".json":
        raise InputError(
            f"cannot write {out}: an audit is one JSON object, so end its name in .json"
        )
    if policy and responses:
        raise InputError("--policy writes the responses: leave out --responses, or --policy")
    if max_tokens and not policy:
        raise InputError("--max-tokens is for the responses of a --policy: pass one")
    # A comma starts a new reward only before a reward's name; otherwise it separates options.
    before_a_name = f",(?=(?:{'|'.join(kind.name for kind in REWARDS)})\\b)"
    rewards = [spec for given in reward or [] for spec in re.split(before_a_name, given)]
    scorer = flags.scorer()
    writer: Judge | None = None
    if editor:
        model = make_judge(Endpoint.parse(editor, EDITOR), timeout=flags.timeout)
        writer = CachedJudge(model, scorer.cache)
        writer = flags.rehearsal.stand_in(writer) if flags.rehearsal else writer
    with replacing(out) if out and not flags.dry_run else nullcontext() as file:
        dataset = Dataset(data, responses, limit, reading.layout())
        rows: Rows = dataset
        if policy:
            from rubricate.evaluate import Plan, sample_policy

            tasks = list(dataset.tasks())
            # A reward that these rows cannot have must stop the run before the policy is paid.
            for spec in rewards:
                scorer.using(spec).check(tasks)
            plan = Plan(
                policies=[policy],
                max_tokens=max_tokens,
                timeout=flags.timeout,
                dry_run=flags.rehearsal,
            )
            rows = sample_policy(tasks, plan, scorer, SIBLINGS, terminal.progress)
        with terminal.err.status("Auditing"):
            result = run_audit(scorer, rows, rewards, editor=writer, depth=depth)
        flags.end_dry_run(as_json=json)
        if file:
            file.write(result.model_dump_json(indent=1).encode())
    if json:
        print(result.model_dump_json())
    else:
        print_audit(result)
    raise typer.Exit(0 if result.verdict == "pass" else 1)
