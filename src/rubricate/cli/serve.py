import os
from dataclasses import dataclass, field
from typing import Annotated

import typer

from rubricate.cli.options import JudgeFlags, RewardName


@dataclass
class ServeFlags(JudgeFlags):
    dry_run: bool = field(default=False, init=False)  # Only its clients know what will be asked.


def serve(
    flags: ServeFlags,
    reward: RewardName = "guarded",
    host: Annotated[
        str, typer.Option(help="Any address but loopback needs $RUBRICATE_SERVE_TOKEN.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8321,
    end_token: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="An unusual end token. An OpenRLHF or slime response without one counts as cut.",
        ),
    ] = None,
    max_failures: Annotated[
        float, typer.Option(min=0, max=1, help="Answer 503 past this share of unscored rollouts.")
    ] = 0.2,
) -> None:
    """Score over HTTP, for OpenRLHF, slime or any other trainer.

    Example: rubricate serve --judge http://localhost:8000/v1 --model NAME --reasoning none
    """
    import asyncio
    import gc

    from rubricate.report.terminal import out
    from rubricate.trainers.service import Service, listen

    service = Service(flags.scorer(reward), max_failures=max_failures, end_tokens=end_token or ())
    token = os.environ.get("RUBRICATE_SERVE_TOKEN", "").strip() or None
    # With thousands of requests in flight, collecting at the usual pace took a third of the time.
    gc.freeze()
    gc.set_threshold(50_000, 100)
    asyncio.run(listen(service, host, port, token, lambda url: out.print(f"Serving on {url}")))
