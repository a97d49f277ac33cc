"""How well judges agree with a reference and with each other, and how rewards order groups."""

from collections.abc import Sequence

from rubricate.agreement.compare import Agreement, Standing
from rubricate.agreement.opinion import KINDS, Cost
from rubricate.agreement.preferences import Ranking
from rubricate.report.parts import Table, number
from rubricate.report.terminal import print_table, say
from rubricate.stats import Estimate

_ORDERS = {"reward": "reward", "positive": "positive criteria", "penalty": "penalties"}


def print_agreement(result: Agreement) -> None:
    against = f", against {result.reference}" if result.reference else ""
    say(f"{result.responses:,} responses to {result.prompts:,} prompts{against}.\n")
    if result.left_out:
        say(f"Left out {result.left_out:,} that are examples, or that a file of scores lacks.\n")
    if result.rewards:
        _print_rankings(result.rewards)
    _print_orders(result)
    for part in KINDS:
        _print_matches(result, part)
    _print_between(result.between)
    _print_costs(result.costs)
    for finding in result.findings:
        say(finding, "warn")


def _print_rankings(rankings: Sequence[Ranking]) -> None:
    headings = ["", *(ranking.name for ranking in rankings)]
    title = f"How each reward orders {rankings[0].groups:,} groups (95% intervals; a tie is half)"
    table = Table(title, headings)
    table.add("Best answer first", *(_percent(r.best_first) for r in rankings))
    table.add("Pairs in the given order", *(_percent(r.pairs) for r in rankings))
    kept = (number(ranking.recall_kept, ".0%") for ranking in rankings)
    table.add("Recall of the first, over the best", *kept)
    table.add("pairs", *(f"{r.pairs.n if r.pairs else 0:,}" for r in rankings), tone="dim")
    print_table(table)
    table = Table("Mean reward / above its group's mean / ranked first", headings)
    for kind in sorted({kind for ranking in rankings for kind in ranking.kinds}):
        found = (ranking.kinds.get(kind) for ranking in rankings)
        cells = (k and f"{k.reward:.2f} / {k.above_mean:.0%} / {k.first:.0%}" for k in found)
        table.add(kind, *(cell or "-" for cell in cells))
    print_table(table)
    for ranking in rankings:
        if ranking.unscored:
            say(f"{ranking.name} left {ranking.unscored:,} responses unscored.", "bad")


def _print_orders(result: Agreement) -> None:
    shown = [part for part in _ORDERS if getattr(result.length, part, None)]
    if not shown:
        return
    title = "Order within a prompt's group (AUC with its 95% interval; 0.5 is chance)"
    table = Table(title, ["judge", *(_ORDERS[part] for part in shown)])
    for judge in result.judges:
        table.add(judge.name, *(_auc(getattr(judge.order, part)) for part in shown))
    by_length = [getattr(result.length, part) for part in shown]
    table.add("longer is better", *map(_auc, by_length))
    table.add("pairs", *(f"{order.n:,}" for order in by_length), tone="dim")
    print_table(table)


def _print_matches(result: Agreement, part: str) -> None:
    rows = [(judge.name, match) for judge in result.judges if (match := getattr(judge, part))]
    if part in result.ceilings:
        rows.append(("raters with each other", result.ceilings[part]))
    if not rows:
        return
    title = f"{KINDS[part]} ({rows[0][1].labelled_yes:.0%} of the labels say yes)"
    table = Table(title, ["judge", "agreed", "macro-F1", "kappa", "ECE", "Brier", "yes", "labels"])
    for name, m in rows:
        figures = map(number, (m.macro_f1, m.kappa, m.calibration_error, m.brier))
        table.add(name, number(m.agreed, ".1%"), *figures, f"{m.says_yes:.0%}", f"{m.pairs:,}")
    print_table(table)


def _print_between(standings: Sequence[Standing]) -> None:
    for s in standings:
        table = Table("With each other", ["", f"{s.name} / {s.against}"])
        table.add("Order of the rewards (AUC)", _auc(s.order.reward))
        for part, name in KINDS.items():
            if match := getattr(s, part):
                table.add(f"{name} (kappa)", number(match.kappa))
        print_table(table)
        title = f"{s.name} less {s.against}, in points of agreement with the reference"
        table = Table(title, ["answers", "difference", "95% interval", "prompts"])
        for kind, gain in s.gains.items():
            ends = (number(end and 100 * end, "+.1f") for end in (gain.low, gain.high))
            interval = "too few prompts" if gain.low is None else " to ".join(ends)
            tone = "good" if gain.rose else "bad" if gain.fell else ""
            table.add(kind, f"{100 * gain.mean:+.1f}", interval, f"{gain.n:,}", tone=tone)
        print_table(table)


def _print_costs(costs: Sequence[Cost]) -> None:
    table = Table("Cost", ["judge", "calls", "cached", "read", "written", "verdicts/s"])
    for cost in costs:
        usage = cost.usage
        counts = (usage.requests, usage.cache_hits, usage.input_tokens, usage.output_tokens)
        rate = cost.verdicts / cost.seconds if cost.seconds and not usage.cache_hits else 0
        table.add(cost.name, *(f"{count:,}" for count in counts), number(rate or None, ".1f"))
    print_table(table)
    if any(cost.usage.cache_hits for cost in costs):
        say("Cached answers cost nothing here: pass --no-cache to see the full cost.")
    for cost in costs:
        if cost.unscored:
            left = f"{cost.name} left {cost.unscored:,} responses unscored"
            say(f"{left}, and its figures omit them. The first: {cost.first_error}", "bad")


def _percent(order: Estimate | None) -> str:
    if order is None or order.low is None or order.high is None:
        return number(order.mean if order else None, ".0%")
    return f"{order.mean:.0%} ({100 * order.low:.0f}-{100 * order.high:.0f})"


def _auc(order: Estimate | None) -> str:
    if order is None or order.low is None:
        return number(order.mean if order else None)
    return f"{order.mean:.3f} ({order.low:.2f}-{order.high:.2f})"
