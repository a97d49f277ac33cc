from pathlib import Path
from typing import Annotated

import typer

from rubricate.errors import InputError


def report(
    inputs: Annotated[
        list[Path],
        typer.Argument(help="What score, eval or audit wrote with --out, or a training folder."),
    ],
    out: Annotated[Path, typer.Option(help="The page to write.")] = Path("report.html"),
    title: Annotated[str | None, typer.Option(help="Default: the names of the inputs.")] = None,
) -> None:
    """Write one HTML page, which opens offline, from any results.

    Example: rubricate report eval.json audit.json --out report.html
    """
    from rubricate.io import refuse_to_overwrite
    from rubricate.report.html import write_report

    refuse_to_overwrite(out, *inputs)
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write {out}: end its name in .html")
    write_report(inputs, out, title)
    print(f"Wrote {out}.")
