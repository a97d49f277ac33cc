"""What `--dry-run` prints."""

import json

from rubricate.judges.dry_run.run import DryRun
from rubricate.report import terminal


def print_dry_run(run: DryRun, as_json: bool) -> None:
    costs = {
        name: {what: round(count) for what, count in vars(cost).items()}
        for name, cost in run.costs().items()
    }
    if as_json:
        print(json.dumps({"kind": "dry run", "models": costs, "notes": list(run.notes)}))
        return
    terminal.out.print("Dry run: nothing was sent or written.")
    table = terminal.table("Model", "Requests", "From the cache", "Tokens read", "Tokens written")
    for name, cost in costs.items():
        table.add_row(terminal.plain(name), *(f"{count:,}" for count in cost.values()))
    terminal.out.print(table if costs else "No model would be asked.")
    for note in run.notes:
        terminal.out.print(terminal.plain(note), soft_wrap=True)
