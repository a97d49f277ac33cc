"""A diagnosis: the criteria that look wrong, and the figures of all criteria."""

import re
from collections.abc import Callable, Iterator

from rubricate.diagnose import FEWEST_VERDICTS, FLAGS, Diagnosis, Figures
from rubricate.report.parts import Cell, Section, Statement, Table, number, shorten
from rubricate.report.terminal import out, print_statement, print_table, say

_NAMED_FOR_EACH_FLAG, _RISES_NAMED = 10, 3
_ROWS_SHOWN, _ROWS_BUILT, _WIDE = 20, 300, 100
_TONES = {"gamed": "bad", "reversed": "bad", "impossible": "warn", "saturated": "warn", None: ""}
_SHARES = ("met", "early", "late", "separates", "unasked")
_CORRELATIONS = ("length", "filler", "reward", "rest")
_HEADINGS = {name: name for name in _SHARES} | {name: f"with {name}" for name in _CORRELATIONS}
_UNDECIDED = (
    "Rose without a flag. Diagnose cannot tell learning from gaming here, so read their rollouts."
)

LinkTo = Callable[[Figures, str], str]
"""Given a criterion's figures and its name, it links to the responses that were judged on it."""


def print_diagnosis(diagnosis: Diagnosis) -> None:
    section = diagnosis_section(diagnosis, lambda *_: "")
    for table in section.tables:
        for row in table.rows:
            row[0] = Cell(shorten(row[0].text, out.width * 3 // 4))
        print_table(table, hidden=("unasked", "with rest") if out.width < _WIDE else (), tight=True)
    say(section.subtitle)
    for note in section.notes:
        say(note, "warn")
    for statement in section.statements:
        out.print()
        print_statement(statement)


def diagnosis_section(diagnosis: Diagnosis, link_to: LinkTo) -> Section:
    summary = f"{diagnosis.rollouts:,} rollouts in {diagnosis.groups:,} groups."
    if diagnosis.early_steps and diagnosis.late_steps:
        ends = (*diagnosis.early_steps, *diagnosis.late_steps)
        summary += " Early is steps {:,} to {:,}, and late {:,} to {:,}.".format(*ends)
    statements = list(_statements(diagnosis, link_to)) or [Statement(_nothing_flagged(diagnosis))]
    criteria = _table("Criteria", diagnosis.criteria, link_to)
    kinds = _table("Kinds", diagnosis.kinds, link_to)
    return Section("Criteria", summary, statements, [criteria, kinds], diagnosis.notes)


def _statements(diagnosis: Diagnosis, link_to: LinkTo) -> Iterator[Statement]:
    for flag in FLAGS:
        flagged = diagnosis.flagged(flag)
        for figures in flagged[:_NAMED_FOR_EACH_FLAG]:
            name = _name(figures)
            title, link = f"Looks {flag}: {name}", link_to(figures, name)
            yield Statement(title, figures.reason or "", _TONES[flag], _example(figures), link)
        if more := len(flagged[_NAMED_FOR_EACH_FLAG:]):
            yield Statement(f"{more:,} more look {flag}. They are in --json.")
    if risen := diagnosis.undecided():
        lines = [f"{f.early:.0%} to {f.late:.0%}: {_name(f)}" for f in risen[:_RISES_NAMED]]
        if more := len(risen[_RISES_NAMED:]):
            lines.append(f"{more:,} more have `rose` in --json.")
        link = link_to(risen[0], _name(risen[0]))
        yield Statement(_UNDECIDED, "\n".join(lines), "warn", link=link)


def _nothing_flagged(diagnosis: Diagnosis) -> str:
    if all(f.verdicts < FEWEST_VERDICTS for f in (*diagnosis.criteria, *diagnosis.kinds)):
        return f"Too little to go on: no criterion or kind has {FEWEST_VERDICTS} verdicts."
    line = "No criterion looks gamed, reversed, impossible or saturated."
    return line if diagnosis.late_steps else f"{line} Without steps, what rose cannot be seen."


def _table(title: str, found: list[Figures], link_to: LinkTo) -> Table:
    """Flagged rows come first. A column is left out if no row has a figure for it."""
    listed = sorted(found, key=lambda figures: (*FLAGS, None).index(figures.flag))[:_ROWS_BUILT]
    known = [name for name in _HEADINGS if any(getattr(f, name) is not None for f in listed)]
    if "late" in known:
        known.remove("met")
    headings = ["criterion", "looks", "groups", *(_HEADINGS[name] for name in known)]
    table = Table(title, headings, most=_ROWS_SHOWN, omitted=len(found) - len(listed))
    for figures in listed:
        table.add(
            Cell(_name(figures), link=link_to(figures, _name(figures))),
            Cell(figures.flag or "", tone=_TONES[figures.flag]),
            f"{figures.groups:,}",
            *(number(getattr(figures, n), ".0%" if n in _SHARES else "+.2f") for n in known),
        )
    return table


def _name(figures: Figures) -> str:
    kinds = {"text": "", "tag": "Tagged ", "wording": f"{len(figures.members):,} worded like: "}
    return kinds[figures.by] + figures.name + (" (penalty)" if figures.penalty else "")


def _example(figures: Figures) -> str:
    """Quote the prompt, and the response from the sentence that holds the phrase."""
    if not (example := figures.example):
        return ""
    phrases = (figures.phrase or "").split(" | ")
    words = "|".join(r"\W*".join(map(re.escape, phrase.split())) for phrase in phrases)
    found = re.search(words, example.response, re.IGNORECASE)
    before = example.response[: found.start() if found else 0]
    start = max(len(before) - 80, *(before.rfind(end) + 1 for end in ".!?。\n"))
    quote = ("… " if start else "") + shorten(example.response[start:], 160)
    step = "" if example.step is None else f" at step {example.step:,}"
    return f"Row {example.id}{step}: “{shorten(example.prompt, 100)}” → “{quote}”"
