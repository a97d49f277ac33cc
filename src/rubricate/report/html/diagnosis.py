"""A diagnosis, in which each criterion leads to the responses that were judged on it."""

from collections.abc import Iterator
from pathlib import Path

from rubricate.diagnose import diagnose
from rubricate.diagnose.result import FLAGS, Figures
from rubricate.diagnose.run import NoVerdicts
from rubricate.report import diagnosis as shared
from rubricate.report.evaluation_tables import Statement, Table
from rubricate.report.html.browser import Browser
from rubricate.report.html.section import Section, link
from rubricate.report.terminal import cut

_NAMED, _OPEN_ROWS, _MOST_ROWS = 6, 10, 300


def diagnosis_sections(path: Path, browser: Browser) -> Iterator[Section]:
    """None if there are no verdicts. The input's responses must be in the browser."""
    try:
        diagnosis = diagnose(path)
    except NoVerdicts:
        return
    section = Section("Criteria", f"{path.resolve().name}: {shared.summary(diagnosis)}")
    section.notes = diagnosis.notes
    section.statements = [
        Statement(
            f"Looks {figures.flag}: {cut(shared.name_of(figures), 120)}",
            figures.reason or "",
            shared.TONES[figures.flag],
            shared.example_of(figures),
            _link(figures, browser),
        )
        for figures in [found for flag in FLAGS for found in diagnosis.flagged(flag)][:_NAMED]
    ]
    section.statements += [
        Statement(
            f"Rose from {cut(shared.rise_of(figures), 120)}",
            shared.UNDECIDED,
            "warn",
            "",
            _link(figures, browser),
        )
        for figures in diagnosis.undecided()[: shared.UNDECIDED_NAMED]
    ]
    if not section.statements:
        section.statements = [Statement("Nothing is flagged", shared.nothing_flagged(diagnosis))]
    for name, found in (("criteria", diagnosis.criteria), ("kinds of criteria", diagnosis.kinds)):
        shown = shared.flagged_first(found)[:_MOST_ROWS]
        title, headings, rows = shared.figures_table(name.capitalize(), shown)
        rows = [
            [first._replace(link=_link(figures, browser)), *others]
            for figures, (first, *others) in zip(shown, rows, strict=True)
        ]
        section.tables.append(Table(title, headings, rows[:_OPEN_ROWS]))
        section.folded.append(Table(f"More {name}", headings, rows[_OPEN_ROWS:]))
        if len(shown) < len(found):
            section.notes.append(f"{len(shown)} of the {len(found):,} {name} are listed.")
    yield section


def _link(figures: Figures, browser: Browser) -> str:
    number = browser.filter_for(figures, shared.name_of(figures))
    if number is None:
        return ""
    verdict = "met" if figures.flag in ("gamed", "reversed") else ""
    cleared = dict.fromkeys(("search", "from", "response", "compare"), "")
    return link(at="responses", criterion=number, verdict=verdict, **cleared)
