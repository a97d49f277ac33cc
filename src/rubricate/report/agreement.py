"""Judges' agreement and cost in the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rubricate.report.terminal import number, out, plain, table

if TYPE_CHECKING:
    from rubricate.agreement import Agreement
    from rubricate.agreement.compare import Cost, Orders, Standing
    from rubricate.agreement.metrics import Match, Order
    from rubricate.agreement.preferences import Ranking

_ORDERS = {"reward": "reward", "positive": "positive criteria", "penalty": "penalties"}
_MATCHES = {"criteria": "Criteria", "needed": "Units: needed", "correct": "Units: correct"}


def print_agreement(result: "Agreement") -> None:
    against = f", against {plain(result.reference)}" if result.reference else ""
    out.print(f"{result.responses:,} responses to {result.prompts:,} prompts{against}.\n")
    _print_rankings(result.rewards)
    if result.length:
        rows = [(s.name, s.order) for s in result.judges] + [("longer is better", result.length)]
        _print_orders(rows)
    for part, title in _MATCHES.items():
        matches = [(s.name, getattr(s, part)) for s in result.judges]
        if part == "criteria":
            matches.append(("raters with each other", result.raters))
        _print_matches(title, [(name, found) for name, found in matches if found])
    _print_between(result.between)
    _print_costs(result.costs)
    for finding in result.findings:
        out.print(plain(finding), style="yellow", soft_wrap=True)


def _print_rankings(rankings: Sequence["Ranking"]) -> None:
    if not rankings:
        return
    names = [plain(ranking.name) for ranking in rankings]
    title = f"How each reward orders {rankings[0].groups:,} groups (95% intervals; a tie is half)"
    rows = table("", *names, title=title)
    rows.add_row("Best answer first", *(_percent(r.best_first) for r in rankings))
    rows.add_row("Pairs in the given order", *(_percent(r.pairs) for r in rankings))
    rows.add_row("Recall of the first, over the best", *(_share(r.recall_kept) for r in rankings))
    rows.add_row("pairs", *(f"{r.pairs.pairs if r.pairs else 0:,}" for r in rankings), style="dim")
    out.print(rows, "")
    if kinds := sorted({kind for ranking in rankings for kind in ranking.kinds}):
        rows = table("", *names, title="Mean reward / above its group's mean / ranked first")
        for kind in kinds:
            found = (ranking.kinds.get(kind) for ranking in rankings)
            cells = (
                f"{k.reward:.2f} / {k.above_mean:.0%} / {k.first:.0%}" if k else "-" for k in found
            )
            rows.add_row(plain(kind), *cells)
        out.print(rows, "")
    for name, ranking in zip(names, rankings, strict=True):
        if ranking.unscored:
            out.print(f"{name} left {ranking.unscored:,} responses unscored.", style="red")


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.0%}"


def _percent(order: "Order | None") -> str:
    if order is None or order.interval is None:
        return _share(order.auc if order else None)
    return f"{order.auc:.0%} ({100 * order.interval[0]:.0f}-{100 * order.interval[1]:.0f})"


def _print_orders(rows: Sequence[tuple[str, "Orders"]]) -> None:
    baseline = rows[-1][1]
    shown = [part for part in _ORDERS if getattr(baseline, part)]
    if not shown:
        return
    title = "Order within a prompt's group (AUC with its 95% interval; 0.5 is chance)"
    orders = table("judge", *(_ORDERS[part] for part in shown), title=title)
    for name, found in rows:
        orders.add_row(plain(name), *(_auc(getattr(found, part)) for part in shown))
    orders.add_row("pairs", *(f"{getattr(baseline, p).pairs:,}" for p in shown), style="dim")
    out.print(orders, "")


def _auc(order: "Order | None") -> str:
    if order is None or order.interval is None:
        return number(order.auc if order else None)
    return f"{order.auc:.3f} ({order.interval[0]:.2f}-{order.interval[1]:.2f})"


def _print_matches(title: str, rows: Sequence[tuple[str, "Match"]]) -> None:
    if not rows:
        return
    title += f" ({rows[0][1].labelled_yes:.0%} of the labels say yes)"
    matches = table("judge", "macro-F1", "kappa", "ECE", "Brier", "yes", "labels", title=title)
    for name, m in rows:
        figures = map(number, (m.macro_f1, m.kappa, m.calibration_error, m.brier))
        matches.add_row(plain(name), *figures, f"{m.says_yes:.0%}", f"{m.pairs:,}")
    out.print(matches, "")


def _print_between(standings: Sequence["Standing"]) -> None:
    if not standings:
        return
    shown = [part for part in _MATCHES if any(getattr(s, part) for s in standings)]
    title = "With each other (AUC of the reward's order; kappa for the rest)"
    between = table("judges", "order", *shown, title=title)
    for s in standings:
        kappas = (number(getattr(getattr(s, part), "kappa", None)) for part in shown)
        between.add_row(plain(f"{s.name} / {s.against}"), _auc(s.order.reward), *kappas)
    out.print(between, "")


def _print_costs(costs: Sequence["Cost"]) -> None:
    if not costs:
        return
    spent = table("judge", "calls", "cached", "read", "written", "verdicts/s", title="Cost")
    for cost in costs:
        usage = cost.usage
        counts = (usage.requests, usage.cache_hits, usage.input_tokens, usage.output_tokens)
        rate = None if usage.cache_hits or not cost.verdicts else cost.verdicts / cost.seconds
        spent.add_row(plain(cost.name), *(f"{count:,}" for count in counts), number(rate, 1))
    out.print(spent, "")
    if any(cost.usage.cache_hits for cost in costs):
        out.print("Cached answers cost nothing here: pass --no-cache to see the full cost.")
    for cost in costs:
        if cost.unscored:
            left_out = (
                f"{cost.name} left {cost.unscored:,} responses unscored, and its figures omit"
            )
            out.print(plain(f"{left_out} them. The first: {cost.first_error}"), style="red")
