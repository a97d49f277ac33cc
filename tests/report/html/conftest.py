"""A real browser with no network, which opens each page from a file."""

import json
import shutil

import pytest

from rubricate import Scorer
from rubricate.io import write_rows
from rubricate.report.html import write_report


@pytest.fixture(scope="module")
def chromium():
    api = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on the PATH")
    api.expect.set_options(timeout=20_000)
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(chromium, tmp_path):
    """Open a report of these inputs. It must raise no error, fetch nothing and run no input."""
    tab, trouble = chromium.new_page(offline=True), []
    tab.set_default_timeout(20_000)
    tab.on("pageerror", lambda error: trouble.append(error))
    tab.on("console", lambda message: trouble.append(message.text))
    tab.on("request", lambda sent: sent.is_navigation_request() or trouble.append(sent.url))

    def opened(*inputs, title=None):
        write_report(inputs, tmp_path / "report.html", title)
        tab.goto("about:blank")
        tab.goto((tmp_path / "report.html").as_uri())
        if tab.locator("#detail").count():
            tab.locator("#detail h2").wait_for()
        assert tab.locator("figure > svg").count() == tab.locator("figure").count()
        return tab

    yield opened
    assert (trouble, tab.evaluate("window.hit"), tab.locator("img").count()) == ([], None, 0)
    tab.close()


@pytest.fixture
def saved(tmp_path):
    def write(document, name="input.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return write


@pytest.fixture
def scored(tmp_path):
    def score(rows, name="scores.jsonl", scorer=None):
        write_rows(tmp_path / name, (scorer or Scorer(judge="rules")).score(rows))
        return tmp_path / name

    return score
