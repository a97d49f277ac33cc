"""Take a picture of the top of a report. It needs playwright, and chromium on the PATH.

python benchmarks/report_screenshot.py benchmarks/reversal/results.json docs/images/reversal.png

rubricate examples
rubricate score patterns.jsonl --judge rules --out scores.jsonl
python benchmarks/report_screenshot.py scores.jsonl docs/images/responses.png \\
    --part "#responses" --height 1650 --hover ".response .needed"
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from playwright.sync_api import Page, sync_playwright

from rubricate.report.html import write_report


@contextmanager
def browser_tab(scale: float = 1, height: int = 900) -> Iterator[Page]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        size = {"width": 1280, "height": height}
        yield browser.new_page(viewport=size, device_scale_factor=scale, offline=True)


def main(
    results: Path,
    picture: Path,
    part: Annotated[str, typer.Option(help="A CSS selector, such as #responses.")] = ".overview",
    hover: Annotated[str | None, typer.Option(help="A CSS selector to point at.")] = None,
    height: Annotated[int, typer.Option(help="Of the window.")] = 900,
) -> None:
    with tempfile.TemporaryDirectory() as folder, browser_tab(1.5, height) as tab:
        page = Path(folder, "report.html")
        write_report([results], page)
        tab.goto(page.as_uri(), wait_until="networkidle")
        tab.add_style_tag(content="header { position: static }")
        shown = tab.locator(part).first
        shown.scroll_into_view_if_needed()
        if hover:
            tab.locator(hover).first.hover()
        shown.screenshot(path=picture)


if __name__ == "__main__":
    typer.run(main)
