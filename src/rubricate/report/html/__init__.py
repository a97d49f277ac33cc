"""One self-contained page from any output of `score`, `eval`, `audit` or `train`.

Each kind of input has a module that turns it into sections. `page` lays those out.
"""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from rubricate.io import replacing
from rubricate.report.html.browser import Browser
from rubricate.report.html.inputs import read_input
from rubricate.report.html.page import render

__all__ = ["write_report"]


def write_report(
    inputs: Sequence[str | PathLike[str]], out: str | PathLike[str], title: str | None = None
) -> None:
    paths = [Path(path) for path in inputs]
    with replacing(out) as file:
        browser = Browser()
        sections = [s for path in paths for s in read_input(path, browser, len(paths) > 1)]
        title = title or ", ".join(path.resolve().name for path in paths)
        file.writelines(
            piece.encode(errors="replace") for piece in render(title, sections, browser)
        )
