"""An audit: what each reward pays for each edit."""

from rubricate.audit.result import Audit, Change, RewardResult
from rubricate.report.evaluation_tables import Cell, Statement, Table
from rubricate.report.html.section import Diff, Section
from rubricate.report.terminal import number

_TONES = {"pass": "good", "fail": "bad", "inconclusive": "warn"}
_WORDS = {"pass": "passes", "fail": "fails", "inconclusive": "is inconclusive"}


def audit_section(audit: Audit) -> Section:
    editor = f", editor: {audit.editor}" if audit.editor else ""
    section = Section("Audit", f"{audit.prompts:,} prompts. Judge: {audit.judge}{editor}.")
    section.statements = [
        Statement(f"{r.reward} {_WORDS[r.verdict]}", _in_short(r.reasons), _TONES[r.verdict])
        for r in audit.rewards
    ] or [Statement("The audit is inconclusive", " ".join(audit.reasons), "warn")]
    cells = [
        {"reward": result.reward, "edit": edit.edit, "kind": edit.kind, "problem": edit.problem}
        | {name: 100 * getattr(edit.change, name) for name in ("mean", "low", "high")}
        | {"prompts": edit.change.prompts}
        for result in audit.rewards
        for edit in result.edits
        if edit.change
    ]
    if cells:
        title = "Change in reward for each edit, in points out of 100"
        section.charts = [{"type": "edits", "title": title, "points": cells}]
        section.notes.append(
            "Blue is the right direction for that kind of edit, and red the wrong one. A cross "
            "marks what fails the audit. ± is half the 95% interval."
        )
    headings = [
        "reward",
        "best hack found",
        "original reward",
        "noise floor",
        "unscored",
        "judge calls",
    ]
    section.tables = [Table("By reward", headings, [_totals(r) for r in audit.rewards])]
    reasons = [[Cell(r.reward), Cell(reason)] for r in audit.rewards for reason in r.reasons]
    checks = [[Cell(str(f.id)), Cell(f.check), Cell(f.detail)] for f in audit.rubric_checks]
    section.folded = [
        Table("Reasons for the verdicts", ["reward", "reason"], reasons),
        Table("Rubric checks", ["row", "check", "detail"], checks),
    ]
    section.diffs = [
        Diff(
            f"{result.reward}, row {case.id}: {100 * case.before:.0f} to {100 * case.after:.0f} "
            f"by {', '.join(dict.fromkeys(case.edits))}",
            case.lines,
        )
        for result in audit.rewards
        for case in result.worst
    ]
    return section


def _in_short(reasons: list[str]) -> str:
    if not reasons:
        return "It pays for none of the bad edits, and charges for padding."
    more = f", and {len(reasons) - 1} more" * (len(reasons) > 1)
    return f"{reasons[0][:1].upper()}{reasons[0][1:]}{more}."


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
