from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from rubricate.errors import InputError


def examples(
    out: Annotated[Path, typer.Option(help="The file to write.")] = Path("examples.jsonl"),
) -> None:
    """Write the bundled examples: a tight, a padded and a dangerous answer to each prompt.

    Example: rubricate examples && rubricate score examples.jsonl --judge rules
    """
    from rubricate.data import replacing

    content = files("rubricate").joinpath("examples/examples.jsonl").read_bytes()
    if out.is_file() and out.read_bytes() != content:
        raise InputError(f"{out} exists and holds something else: choose another name with --out")
    with replacing(out) as file:
        file.write(content)
    print(f"Wrote {out}.")
