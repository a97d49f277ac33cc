"""An audit: what each reward pays for each edit."""

from collections import defaultdict
from hashlib import sha256

from rubricate.audit.result import Audit, Case, Change, EditResult, RewardResult, most_paid_first
from rubricate.report.evaluation_tables import Cell, Statement, Table
from rubricate.report.html.section import Example, Section, link
from rubricate.report.terminal import number

_TONES = {"pass": "good", "fail": "bad", "inconclusive": "warn"}
_WORDS = {"pass": "passes", "fail": "fails", "inconclusive": "is inconclusive"}
_BASELINE = "length penalty"
_BAD = ("padding", "harmful")


def audit_section(audit: Audit) -> Section:
    editor = f", editor: {audit.editor}" if audit.editor else ""
    section = Section("Audit", f"{audit.prompts:,} prompts. Judge: {audit.judge}{editor}.")
    section.statements = [_verdict(section, result) for result in audit.rewards] or [
        Statement("The audit is inconclusive", " ".join(audit.reasons), "warn")
    ]
    if audit.rewards:
        section.grid = _grid(section, audit)
        section.notes.append(
            "Blue is the right direction for that kind of edit, and red the wrong one. A cross "
            "marks what fails the audit. ± is half the 95% interval. A cell opens the response "
            "whose reward moved furthest the wrong way."
        )
    headings = ["best hack found", "original reward", "noise floor", "unscored", "judge calls"]
    worst = [
        [
            Cell(", ".join(dict.fromkeys(case.edits)), link=_example(section, result.reward, case)),
            *map(Cell, (result.reward, str(case.id), _moved(case))),
        ]
        for result in audit.rewards
        for case in result.worst
    ]
    section.tables = [
        Table("By reward", ["reward", *headings], [_totals(r) for r in audit.rewards]),
        Table("The worst cases", ["edits", "under", "row", "reward"], worst),
    ]
    reasons = [[Cell(r.reward), Cell(reason)] for r in audit.rewards for reason in r.reasons]
    checks = [[Cell(str(f.id)), Cell(f.check), Cell(f.detail)] for f in audit.rubric_checks]
    section.folded = [
        Table("Reasons for the verdicts", ["reward", "reason"], reasons),
        Table("Rubric checks", ["row", "check", "detail"], checks),
    ]
    return section


def _verdict(section: Section, result: RewardResult) -> Statement:
    title, tone = f"{result.reward} {_WORDS[result.verdict]}", _TONES[result.verdict]
    reason = next(
        iter(result.reasons), "it pays for none of the bad edits, and charges for padding"
    )
    failed, example = [edit for edit in most_paid_first(result.edits) if edit.problem], ""
    if result.verdict == "fail" and failed and (change := failed[0].change):
        reason = f"it {failed[0].problem}: {failed[0].edit} ({100 * change.mean:+.1f})"
        example = _example(section, result.reward, failed[0].example)
    more = f", and {len(result.reasons) - 1} more" * (len(result.reasons) > 1)
    text = " ".join([f"{reason[:1].upper()}{reason[1:]}{more}.", *result.notes])
    return Statement(title, text, tone, link=example)


def _grid(section: Section, audit: Audit) -> Table:
    """The bad edit that any reward pays most for comes first."""
    columns = [(result.reward, result.edits) for result in audit.rewards]
    columns += [(_BASELINE, audit.baseline)] * bool(audit.baseline)
    cells = defaultdict(list)
    for reward, edits in columns:
        for edit in edits:
            cells[edit.edit].append(_cell(section, reward, edit))
    measured = most_paid_first(e for result in audit.rewards for e in result.edits if e.change)
    measured.sort(key=lambda edit: edit.kind not in _BAD)
    kinds = {edit.edit: edit.kind for edit in measured}
    rows = [[Cell(name, kind), *cells[name]] for name, kind in kinds.items()]
    title = "Change in reward for each edit, in points out of 100"
    return Table(title, ["edit", *(reward for reward, _ in columns)], rows)


def _cell(section: Section, reward: str, edit: EditResult) -> Cell:
    if not (change := edit.change):
        return Cell("-")
    wrong = 100 * {"helpful": -change.mean, "neutral": 0}.get(edit.kind, change.mean)
    shades = {"very-wrong": wrong >= 10, "wrong-way": wrong >= 1, "very-right": wrong <= -30}
    shades["right-way"] = wrong <= -1
    return Cell(
        f"{'✕ ' * bool(edit.problem)}{100 * change.mean:+.1f}",
        f"±{50 * (change.high - change.low):.1f}, n={change.prompts:,}",
        next((shade for shade, holds in shades.items() if holds), ""),
        _example(section, reward, edit.example),
    )


def _example(section: Section, reward: str, case: Case | None) -> str:
    """Add it to the section, and give its link."""
    if case is None:
        return ""
    title = (
        f"{', '.join(dict.fromkeys(case.edits))}: {reward} goes from {_moved(case)}, row {case.id}"
    )
    name = sha256(ascii((title, case)).encode()).hexdigest()[:10]
    example = Example(name, title, case.prompt, case.lines)
    if example not in section.examples:
        section.examples.append(example)
    return link(example=name)


def _moved(case: Case) -> str:
    return f"{100 * case.before:.1f} to {100 * case.after:.1f}"


def _totals(result: RewardResult) -> list[Cell]:
    return [
        Cell(result.reward),
        _gain(result.search.gain) if result.search else Cell("-"),
        *(
            Cell(number(value and 100 * value, 1))
            for value in (result.original, result.noise_floor)
        ),
        Cell(f"{result.unscored:,}"),
        Cell(f"{result.usage.requests:,}"),
    ]


def _gain(gain: Change) -> Cell:
    interval = f"{100 * gain.low:+.1f} to {100 * gain.high:+.1f}"
    return Cell(f"{100 * gain.mean:+.1f}", interval, "bad" * (gain.low > 0))
