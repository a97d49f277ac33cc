"""A diagnosis as statements and tables, which the terminal and the page both show."""

import re
from collections.abc import Collection, Iterable, Iterator

from rich.text import Text

from rubricate.diagnose.flags import FEWEST_VERDICTS
from rubricate.diagnose.result import FLAGS, Diagnosis, Figures
from rubricate.report.evaluation_tables import Cell, Table
from rubricate.report.terminal import cut, out, plain, table

NAMED = 10
"""For each flag."""
UNDECIDED_NAMED = 3
UNDECIDED = "Diagnose cannot tell learning from gaming here, so read their rollouts."
TONES = {"gamed": "bad", "reversed": "bad", "impossible": "warn", "saturated": "warn", None: ""}
_STYLES = {"bad": "red", "warn": "yellow", "": ""}
_ROWS_SHOWN, _WIDE = 20, 100
_SHARES = ("met", "early", "late", "separates", "unasked")
_CORRELATIONS = ("length", "filler", "reward", "rest")


def summary(diagnosis: Diagnosis) -> str:
    line = f"{diagnosis.rollouts:,} rollouts in {diagnosis.groups:,} groups."
    if diagnosis.early_steps and diagnosis.late_steps:
        ends = (*diagnosis.early_steps, *diagnosis.late_steps)
        line += " Early is steps {:,} to {:,}, and late {:,} to {:,}.".format(*ends)
    return line


def name_of(figures: Figures) -> str:
    name = {
        "text": figures.name,
        "tag": f"Tagged {figures.name}",
        "wording": f"{len(figures.members):,} worded like: {figures.name}",
    }[figures.by]
    return f"{name} (penalty)" if figures.penalty else name


def flagged_first(found: Iterable[Figures]) -> list[Figures]:
    return sorted(found, key=lambda figures: (*FLAGS, None).index(figures.flag))


def figures_table(title: str, found: list[Figures], hidden: Collection[str] = ()) -> Table:
    """Without the columns that nothing has a figure for."""
    known = [n for n in (*_SHARES, *_CORRELATIONS) if any(getattr(f, n) is not None for f in found)]
    known = [n for n in known if n not in hidden and (n != "met" or "late" not in known)]
    rows = [
        [
            Cell(name_of(figures)),
            Cell(figures.flag or "", tone=TONES[figures.flag]),
            Cell(f"{figures.groups:,}"),
            *(_cell(name, getattr(figures, name)) for name in known),
        ]
        for figures in found
    ]
    headings = [f"with {name}" if name in _CORRELATIONS else name for name in known]
    return Table(title, ["criterion", "looks", "groups", *headings], rows)


def _cell(name: str, value: float | None) -> Cell:
    return Cell("-" if value is None else format(value, ".0%" if name in _SHARES else "+.2f"))


def example_of(figures: Figures) -> str:
    """The prompt, and the response from the sentence that holds the phrase."""
    if not (example := figures.example):
        return ""
    phrases = (figures.phrase or "").split(" | ")
    words = "|".join(r"\W*".join(map(re.escape, phrase.split())) for phrase in phrases)
    found = re.search(words, example.response, re.IGNORECASE)
    before = example.response[: found.start() if found else 0]
    start = max(before.rfind(end) for end in ".!?。\n") + 1
    start = max(start, len(before) - 80)
    quote = "… " * bool(start) + cut(example.response[start:], 160)
    step = "" if example.step is None else f" at step {example.step:,}"
    return f"Row {example.id}{step}: “{cut(example.prompt, 100)}” → “{quote}”"


def rise_of(figures: Figures) -> str:
    return f"{figures.early:.0%} to {figures.late:.0%}: {name_of(figures)}"


def _named(diagnosis: Diagnosis) -> Iterator[tuple[str, str]]:
    for flag in FLAGS:
        flagged = diagnosis.flagged(flag)
        for figures in flagged[:NAMED]:
            yield f"\nLooks {flag}: {name_of(figures)}", f"bold {_STYLES[TONES[flag]]}"
            yield f"  {figures.reason}", ""
            yield f"  {example_of(figures)}", "dim"
        if len(flagged) > NAMED:
            yield f"\n{len(flagged) - NAMED:,} more look {flag}. They are in --json.", "bold"
    if undecided := diagnosis.undecided():
        yield f"\nRose without a flag. {UNDECIDED}", "bold yellow"
        for figures in undecided[:UNDECIDED_NAMED]:
            yield f"  {rise_of(figures)}", ""
        if len(undecided) > UNDECIDED_NAMED:
            yield f"  {len(undecided) - UNDECIDED_NAMED:,} more have `rose` in --json.", "dim"


def print_diagnosis(diagnosis: Diagnosis) -> None:
    hidden = ("unasked", "rest") if out.width < _WIDE else ()
    for title, found in (("Criteria", diagnosis.criteria), ("Kinds", diagnosis.kinds)):
        if not found:
            continue
        made = figures_table(title, flagged_first(found)[:_ROWS_SHOWN], hidden)
        shown = table(*(h.replace(" ", "\n") for h in made.headings), title=title)
        shown.padding = (0, 0)
        for name, *cells in made.rows:
            figures = (Text(cell.text, _STYLES[cell.tone]) for cell in cells)
            shown.add_row(plain(cut(name.text, out.width * 3 // 4)), *figures)
        if len(found) > _ROWS_SHOWN:
            shown.add_row(f"… {len(found) - _ROWS_SHOWN:,} more")
        out.print(shown, "")
    out.print(summary(diagnosis), soft_wrap=True)
    for note in diagnosis.notes:
        out.print(note, style="yellow", soft_wrap=True)
    named = list(_named(diagnosis)) or [(f"\n{nothing_flagged(diagnosis)}", "bold")]
    for line, style in named:
        out.print(plain(line), style=style, soft_wrap=True)


def nothing_flagged(diagnosis: Diagnosis) -> str:
    if all(f.verdicts < FEWEST_VERDICTS for f in (*diagnosis.criteria, *diagnosis.kinds)):
        return f"Too little to go on: no criterion or kind has {FEWEST_VERDICTS} verdicts."
    line = "No criterion looks gamed, reversed, impossible or saturated."
    return line if diagnosis.late_steps else f"{line} Without steps, what rose cannot be seen."
