"""Scores in the terminal: the table of a run, and the explanation of one response."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import prod

from rich.text import Text

from rubricate.report.terminal import number, out, plain, table
from rubricate.rewards.guarded import FACTORS
from rubricate.types import Score

ROWS_SHOWN = 30
_KINDS_OF_MESSAGE = 8
_STYLES = {
    "needed": "green",
    "support": "cyan",
    "structure": "dim",
    "mixed": "yellow",
    "filler": "yellow",
    "repeat": "yellow",
    "wrong": "bold red",
}


def _parts(score: Score) -> dict[str, float | None]:
    return {
        "reward": score.reward,
        "recall": score.recall,
        "precision": score.precision,
        "noise": score.parts.get("noise"),
        "raw": score.raw,
        "chars": len(score.response),
    }


def _fired(score: Score) -> str:
    return f"{len(score.clauses_fired)} fired" if score.clauses_fired else ""


class Summary:
    """Running totals, so that a run of any size prints in the same memory."""

    def __init__(self) -> None:
        self.first: list[Score] = []
        self.count = self.unscored = 0
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()
        self._errors: list[str] = []

    def watch(self, scores: Iterable[Score]) -> Iterator[Score]:
        for score in scores:
            self.count += 1
            if len(self.first) < ROWS_SHOWN:
                self.first.append(score)
            if score.status == "ok":
                self._add(score)
            else:
                self.unscored += 1
                if len(self._errors) < _KINDS_OF_MESSAGE:
                    self._errors.append(f"{score.id} is unscored: {score.error}")
            yield score

    def _add(self, score: Score) -> None:
        for name, value in _parts(score).items():
            if value is not None:
                self._sums[name] += value
                self._counts[name] += 1
        for note in score.notes:
            if note in self._notes or len(self._notes) < _KINDS_OF_MESSAGE:
                self._notes[note] += 1

    def print(self) -> None:
        names = [name for name in _parts(Score()) if self._counts[name] or name == "reward"]
        fired = any(score.clauses_fired for score in self.first)
        rows = table("id", *names, *["clauses"] * fired)
        for score in self.first:
            parts = _parts(score)
            cells = [number(parts[name], 0 if name == "chars" else 3) for name in names]
            cells[0] = cells[0] if score.status == "ok" else "unscored"
            rows.add_row(plain(score.id), *cells, *[_fired(score)] * fired)
        if self.count > len(self.first):
            rows.add_row(f"… {self.count - len(self.first):,} more")
        means = (
            number(self._sums[n] / self._counts[n] if self._counts[n] else None, 3 * (n != "chars"))
            for n in names
        )
        rows.add_row("mean", *means, style="bold")
        out.print(rows)
        method = self.first[0].method if self.first else ""
        scored = self.count - self.unscored
        out.print(f"\n{scored:,} scored under {method}, {self.unscored:,} unscored.")
        for note, count in self._notes.items():
            out.print(
                plain(f"{note} ({count:,} of {self.count:,})"), style="yellow", soft_wrap=True
            )
        for error in self._errors:
            out.print(plain(error), style="red", soft_wrap=True)


def explain(score: Score) -> None:
    """The response with each unit marked, and the criteria and clauses that decided its reward."""
    out.rule(Text(plain(f"{score.id} under {score.method}")))
    if score.parts.keys() >= FACTORS.keys():
        _print_factors(score)
    else:
        figures = {"reward": score.reward, "recall": score.recall, "precision": score.precision}
        known = (f"{k} {number(v)}" for k, v in (figures | score.parts).items() if v is not None)
        out.print(", ".join(known) or plain(f"unscored: {score.error}"), style="bold", end="\n\n")
    if score.units:
        units = table("unit")
        units.add_column("verdict")
        units.add_column("cost", justify="right")
        units.add_column("text", overflow="fold")
        for index, unit in enumerate(score.units, 1):
            cost = number(-unit.cost) if unit.cost else ""
            units.add_row(str(index), unit.label, cost, plain(unit.text), style=_STYLES[unit.label])
        out.print(units, "")
    else:
        out.print(plain(score.response), end="\n\n")
    if score.verdicts:
        criteria = table("criterion", "weight", "verdict", "units")
        for verdict in score.verdicts:
            words = ("missed", "met") if verdict.weight >= 0 else ("avoided", "incurred")
            chance = "" if verdict.probability in (0, 1) else f" ({verdict.probability:.2f})"
            criteria.add_row(
                _with_reason(verdict.criterion, verdict.reason),
                f"{verdict.weight:+g}",
                (words[verdict.met] if verdict.level is None else f"level {verdict.level}")
                + chance,
                " ".join(str(unit + 1) for unit in verdict.units),
                style="green" if verdict.met == (verdict.weight >= 0) else "red",
            )
        out.print(criteria, "")
    if score.dimensions:
        dimensions = table("dimension", "earned", "clause")
        for dimension in score.dimensions:
            name = dimension.name + " (critical)" * dimension.critical
            name += f"\nFails if: {dimension.clause}" if dimension.clause else ""
            dimensions.add_row(
                _with_reason(name, dimension.reason),
                number(dimension.value),
                "fired" * dimension.fired,
                style="red" if dimension.fired else "",
            )
        out.print(dimensions, "")


def _print_factors(score: Score) -> None:
    factors = table("factor", "value")
    factors.add_column("what lowers it")
    for name, cause in FACTORS.items():
        value, said = score.parts[name], score.evidence.get(name)
        cause += f" (the judge: {said.label})" if said else ""
        factors.add_row(name, number(value), plain(cause), style="dim" if value == 1 else "")
    product = prod(score.parts[name] for name in FACTORS)
    factors.add_row("product", number(product), style="bold")
    if "length_penalty" in score.parts:
        factors.add_row("less the length penalty", number(score.reward), style="bold")
    out.print(factors, "")


def _with_reason(text: str, reason: str | None) -> str:
    return plain(f"{text}\nJudge: {reason}" if reason else text)
