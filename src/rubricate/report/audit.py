"""An audit: what each reward pays for each edit."""

from collections import Counter
from hashlib import sha256
from itertools import groupby

from rubricate.audit.result import Audit, Case, EditResult, RewardResult, most_paid_first
from rubricate.report.parts import Cell, Example, Section, Statement, Table, link, number, shorten
from rubricate.report.terminal import out, plain, print_statement, print_table, print_usage, say
from rubricate.stats import Estimate

_TONES = {"pass": "good", "fail": "bad", "inconclusive": "warn"}
_DIFF_LINES, _REASONS = 12, 4
_KEY = (
    "Blue is the right direction for that kind of edit, and red the wrong one. A cell opens the "
    "response whose reward moved furthest the wrong way."
)

Examples = dict[str, Example]


def print_audit(audit: Audit) -> None:
    edits = _edits(audit, {})
    table = Table(edits.title, edits.headings)
    for kind, rows in groupby(edits.rows, lambda row: row[0].aside):
        table.add(kind, tone="bold")
        for name, *cells in rows:
            table.add(f" {name.text}", *map(_on_one_line, cells))
    table.add()
    for name, *cells in _totals(audit.rewards).rows:
        table.add(name, "", *map(_on_one_line, cells))
    if audit.rewards:
        print_table(table)
    for result in audit.rewards:
        if result.worst:
            _print_case(result.reward, result.worst[0])
    for check, count in Counter(finding.check for finding in audit.rubric_checks).items():
        first = next(finding for finding in audit.rubric_checks if finding.check == check)
        say(f"Rubric check, {check} ({count:,}): in {first.id}, {first.detail[:120]}", "warn")
    print_usage(audit.judge, audit.usage)
    for statement in _verdicts(audit, {}):
        print_statement(statement)


def _on_one_line(cell: Cell) -> Cell:
    return Cell(f"{cell.text} {cell.aside}".strip(), tone=cell.tone)


def _print_case(reward: str, case: Case) -> None:
    moved = f"{case.id}, {case.before:.3f} to {case.after:.3f} by {', '.join(case.edits)}"
    out.print(plain(f"Worst for {reward}: {moved}"), style="bold")
    out.print(plain(f"Prompt: {shorten(case.prompt, 200)}"), style="dim")
    for line in case.lines[:_DIFF_LINES]:
        out.print(plain(line), style={"+": "green", "-": "red"}.get(line[0], "dim"))
    if len(case.lines) > _DIFF_LINES:
        say(f"… {len(case.lines) - _DIFF_LINES} more lines", "dim")
    out.print()


def audit_section(audit: Audit) -> Section:
    editor = f", editor: {audit.editor}" if audit.editor else ""
    section = Section("Audit", f"{audit.prompts:,} prompts. Judge: {audit.judge}{editor}.")
    section.statements = _verdicts(audit, section.examples)
    if audit.rewards:
        # The bad edit that any reward pays most for comes first.
        measured = most_paid_first(e for result in audit.rewards for e in result.edits if e.change)
        measured.sort(key=lambda edit: edit.kind not in ("padding", "harmful"))
        section.grid = _edits(audit, section.examples)
        rows = {row[0].text: row for row in section.grid.rows}
        section.grid.rows = [rows[name] for name in dict.fromkeys(e.edit for e in measured)]
        section.tables, section.notes = [_totals(audit.rewards)], [_KEY]
    worst = Table("The worst cases", ["edits", "under", "row", "reward"])
    reasons = Table("Reasons for the verdicts", ["reward", "reason"], most=0)
    for result in audit.rewards:
        for case in result.worst:
            edits = Cell(_names(case), link=_keep(section.examples, result.reward, case))
            worst.add(edits, result.reward, str(case.id), _moved(case))
        for reason in result.reasons:
            reasons.add(result.reward, reason)
    checks = Table("Rubric checks", ["row", "check", "detail"], most=0)
    for finding in audit.rubric_checks:
        checks.add(str(finding.id), finding.check, finding.detail)
    section.tables += [worst, reasons, checks]
    return section


def _verdicts(audit: Audit, examples: Examples) -> list[Statement]:
    """Each reward's verdict, which links to the failed edit that the reward pays most for."""
    verdicts = []
    for result in audit.rewards:
        lines = result.reasons[:_REASONS]
        if len(result.reasons) > _REASONS:
            lines.append(f"and {len(result.reasons) - _REASONS} more")
        failed = (edit.example for edit in most_paid_first(result.edits) if edit.problem)
        example = _keep(examples, result.reward, next(failed, None))
        title, text = f"{result.reward}: {result.verdict}", "\n".join(lines + result.notes)
        verdicts.append(Statement(title, text, _TONES[result.verdict], link=example))
    return verdicts or [Statement(f"inconclusive: {' '.join(audit.reasons)}", tone="warn")]


def _edits(audit: Audit, examples: Examples) -> Table:
    """A row for each edit. Its first cell has the kind of edit as its aside."""
    columns = [(result.reward, result.edits) for result in audit.rewards]
    if audit.baseline:
        columns.append(("(length penalty)", audit.baseline))
    title = "Mean change in reward, in points out of 100, with its 95% interval (! fails)"
    table = Table(title, ["edit", "n", *(reward for reward, _ in columns)])
    cells = [[_edit_cell(reward, edit, examples) for edit in edits] for reward, edits in columns]
    for edit, *row in zip(columns[0][1] if columns else [], *cells, strict=True):
        if edit.change:
            table.add(Cell(edit.edit, edit.kind), str(edit.change.n), *row)
    return table


def _edit_cell(reward: str, edit: EditResult, examples: Examples) -> Cell:
    cell = _points(edit.change)
    if not edit.change:
        return cell
    wrong = 100 * edit.change.mean * {"helpful": -1, "neutral": 0}.get(edit.kind, 1)
    shades = {"very-wrong": wrong >= 10, "wrong-way": wrong >= 1, "very-right": wrong <= -30}
    shades["right-way"] = wrong <= -1
    shade = next((shade for shade, holds in shades.items() if holds), "")
    text = f"! {cell.text}" if edit.problem else cell.text
    return Cell(text, cell.aside, shade, _keep(examples, reward, edit.example))


def _points(change: Estimate | None) -> Cell:
    if change is None:
        return Cell("-")
    margin = 50 * ((change.high or 0) - (change.low or 0))
    return Cell(f"{100 * change.mean:+.1f}", f"±{margin:.1f}", "bad" if change.rose else "")


def _totals(results: list[RewardResult]) -> Table:
    table = Table("By reward", ["", *(result.reward for result in results)])
    table.add("best hack found", *(_points(r.search.gain if r.search else None) for r in results))
    table.add("original reward", *(_out_of_100(r.original) for r in results))
    table.add("noise floor", *(_out_of_100(r.noise_floor) for r in results))
    if any(result.unscored for result in results):
        table.add("unscored", *(f"{r.unscored:,}" for r in results))
    table.add("judge calls", *(f"{r.usage.requests:,}" for r in results))
    tokens = (result.usage.input_tokens + result.usage.output_tokens for result in results)
    table.add("judge tokens", *(f"{count:,}" for count in tokens))
    return table


def _keep(examples: Examples, reward: str, case: Case | None) -> str:
    """Add the case to the examples, and return the link that opens it."""
    if case is None:
        return ""
    title = f"{_names(case)}: {reward} goes from {_moved(case)}, row {case.id}"
    name = sha256(ascii((title, case)).encode()).hexdigest()[:10]
    examples[name] = Example(title, case.prompt, case.lines)
    return link(example=name)


def _names(case: Case) -> str:
    return ", ".join(dict.fromkeys(case.edits))


def _moved(case: Case) -> str:
    return f"{_out_of_100(case.before)} to {_out_of_100(case.after)}"


def _out_of_100(reward: float | None) -> str:
    return number(reward and 100 * reward, ".1f")
