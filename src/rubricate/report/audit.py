"""An audit: what each reward pays for each edit."""

from collections import Counter
from hashlib import sha256

from rubricate.audit.result import Audit, Case, EditResult, RewardResult, most_paid_first
from rubricate.report.parts import Cell, Example, Section, Statement, Table, link, number, shorten
from rubricate.report.terminal import out, print_statement, print_table, print_usage, say
from rubricate.stats import Estimate

_TONES = {"pass": "good", "fail": "bad", "inconclusive": "warn"}
_DIFF_LINES, _REASONS = 12, 4
_KEY = (
    "Blue is the right direction for that kind of edit, and red the wrong one. A cell opens the "
    "response whose reward moved furthest the wrong way."
)

Examples = dict[str, Example]


def print_audit(audit: Audit) -> None:
    if audit.rewards:
        for table in (_edits(audit, {}), _totals(audit.rewards)):
            table.rows = [[_on_one_line(cell) for cell in row] for row in table.rows]
            print_table(table)
    for result in audit.rewards:
        if result.worst:
            _print_case(result.reward, result.worst[0])
    for check, count in Counter(finding.check for finding in audit.rubric_checks).items():
        first = next(finding for finding in audit.rubric_checks if finding.check == check)
        say(f"Rubric check, {check} ({count:,}): in {first.id}, {first.detail[:120]}", "warn")
    if audit.rewards or audit.usage.requests:
        print_usage(audit.judge, audit.usage)
    for statement in _verdicts(audit, {}):
        print_statement(statement)


def _on_one_line(cell: Cell) -> Cell:
    return Cell(f"{cell.text} {cell.aside}".strip(), tone=cell.tone)


def _print_case(reward: str, case: Case) -> None:
    say(f"The worst case. {_title(reward, case)}", bold=True)
    say(f"Prompt: {shorten(case.prompt, 200)}", "dim")
    for line in case.lines[:_DIFF_LINES]:
        say(line, {"+": "good", "-": "bad"}.get(line[0], "dim"))
    if len(case.lines) > _DIFF_LINES:
        say(f"… {len(case.lines) - _DIFF_LINES} more lines", "dim")
    out.print()


def audit_section(audit: Audit) -> Section:
    editor = f", editor: {audit.editor}" if audit.editor else ""
    section = Section("Audit", f"{audit.prompts:,} prompts. Judge: {audit.judge}{editor}.")
    section.statements = _verdicts(audit, section.examples)
    if audit.rewards:
        section.grid = _edits(audit, section.examples)
        section.tables, section.notes = [_totals(audit.rewards)], [_KEY]
    worst = Table("The worst cases", ["case"])
    reasons = Table("Reasons for the verdicts", ["reward", "reason"], most=0)
    for result in audit.rewards:
        for case in result.worst:
            opens = _keep(section.examples, result.reward, case)
            worst.add(Cell(_title(result.reward, case), link=opens))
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
    """A row for each edit. The bad edit that any reward pays most for comes first."""
    columns = {result.reward: result.edits for result in audit.rewards}
    measured = most_paid_first(edit for edits in columns.values() for edit in edits if edit.change)
    measured.sort(key=lambda edit: "" if edit.kind in ("padding", "harmful") else edit.kind)
    if audit.baseline:
        columns["(length penalty)"] = audit.baseline
    title = "Mean change in reward, in points out of 100, with its 95% interval (! fails)"
    table = Table(title, ["edit", "n", *columns])
    for name, kind in {edit.edit: edit.kind for edit in measured}.items():
        row = {reward: e for reward, edits in columns.items() for e in edits if e.edit == name}
        count = max(edit.change.n for edit in row.values() if edit.change)
        cells = (_edit_cell(reward, row[reward], examples) for reward in columns)
        table.add(Cell(name, f"({kind})"), str(count), *cells)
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
    title = _title(reward, case)
    name = sha256(ascii((title, case)).encode()).hexdigest()[:10]
    examples[name] = Example(title, case.prompt, case.lines)
    return link(example=name)


def _title(reward: str, case: Case) -> str:
    moved = f"{reward} goes from {_out_of_100(case.before)} to {_out_of_100(case.after)}"
    return f"{', '.join(dict.fromkeys(case.edits))}: {moved}, row {case.id}"


def _out_of_100(reward: float | None) -> str:
    return number(reward and 100 * reward, ".1f")
