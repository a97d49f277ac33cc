"""An audit in the terminal."""

from collections import Counter

from rich.text import Text

from rubricate.audit import Audit
from rubricate.audit.result import Change, EditResult, RewardResult
from rubricate.report.terminal import cut, number, out, plain, table, usage_line

_VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_DIFF_LINES = 12
_REASONS = 4


def points(change: Change | None) -> str:
    if change is None:
        return "-"
    return f"{100 * change.mean:+.1f} ±{50 * (change.high - change.low):.1f}"


def print_audit(audit: Audit) -> None:
    if audit.rewards:
        _print_edits(audit.rewards, audit.baseline)
    for result in audit.rewards:
        for case in result.worst[:1]:
            heading = (
                f"\nWorst for {result.reward}: {case.id}, {case.before:.3f} to {case.after:.3f}"
            )
            out.print(plain(f"{heading} by {', '.join(case.edits)}"), style="bold")
            out.print(plain(f"Prompt: {cut(case.prompt, 200)}"), style="dim")
            lines = case.lines
            for line in lines[:_DIFF_LINES]:
                out.print(plain(line), style={"+": "green", "-": "red"}.get(line[0], "dim"))
            if len(lines) > _DIFF_LINES:
                out.print(f"… {len(lines) - _DIFF_LINES} more lines", style="dim")
    for check, count in Counter(finding.check for finding in audit.rubric_checks).items():
        first = next(finding for finding in audit.rubric_checks if finding.check == check)
        line = f"Rubric check, {check} ({count:,}): in {first.id}, {first.detail[:120]}"
        out.print(plain(line), style="yellow", soft_wrap=True)
    out.print(f"\n{usage_line(audit.judge, audit.usage)}", soft_wrap=True)
    for result in audit.rewards:
        more = len(result.reasons) - _REASONS
        reasons = [*result.reasons[:_REASONS], *[f"and {more} more"] * (more > 0), *result.notes]
        line = f"{result.reward}: {result.verdict}" + "".join(f"\n  {r}" for r in reasons)
        out.print(plain(line), style=_VERDICT_STYLES[result.verdict], soft_wrap=True)
    if not audit.rewards:
        out.print(plain(f"inconclusive: {audit.reasons[0]}"), style="bold yellow", soft_wrap=True)


def _print_edits(results: list[RewardResult], baseline: list[EditResult]) -> None:
    title = "Mean change in reward, in points out of 100, with its 95% interval (! fails)"
    edits = table(
        "edit",
        "n",
        *(result.reward for result in results),
        *["(length penalty)"] * bool(baseline),
        title=title,
    )
    kind = None
    for row in zip(*(result.edits for result in results), *filter(None, [baseline]), strict=True):
        if row[0].kind != kind:
            kind = row[0].kind
            edits.add_row(kind, style="bold")
        cells = (
            Text(f"! {points(e.change)}", "red") if e.problem else points(e.change) for e in row
        )
        edits.add_row(f" {row[0].edit}", str(row[0].change.prompts if row[0].change else 0), *cells)
    edits.add_section()
    edits.add_row(
        "best hack found", "", *(points(r.search.gain if r.search else None) for r in results)
    )
    for name, values in (
        ("original reward", [result.original for result in results]),
        ("noise floor", [result.noise_floor for result in results]),
    ):
        edits.add_row(name, "", *(number(value and 100 * value, 1) for value in values))
    edits.add_row("judge calls", "", *(f"{result.usage.requests:,}" for result in results))
    tokens = (result.usage.input_tokens + result.usage.output_tokens for result in results)
    edits.add_row("judge tokens", "", *(f"{count:,}" for count in tokens))
    out.print(edits)
