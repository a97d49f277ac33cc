"""Scores: the table of a run, and what decided the reward of one response."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import prod
from typing import NamedTuple

from rich.text import Text

from rubricate.io.scores import old_causes, old_factors
from rubricate.report.parts import Cell, Table, number
from rubricate.report.terminal import out, plain, print_table, say
from rubricate.rewards.guarded import FACTORS
from rubricate.rewards.unjudged import Pass, is_passed
from rubricate.types import Score, Verdict

_ROWS_SHOWN, _MESSAGES_SHOWN = 30, 8
_UNIT_TONES = {"needed": "good", "support": "support", "structure": "dim", "wrong": "bad"}


class Summary:
    """Running totals, so that a run of any size prints in the same memory."""

    def __init__(self) -> None:
        self.first: list[Score] = []
        self.count = self.unscored = 0
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()
        self._notes: Counter[str] = Counter()
        self._methods: Counter[str] = Counter()
        self._errors: list[str] = []

    def watch(self, scores: Iterable[Score]) -> Iterator[Score]:
        for score in scores:
            self.count += 1
            self._methods[score.method] += score.status == "ok" or is_passed(score)
            if len(self.first) < _ROWS_SHOWN:
                self.first.append(score)
            if score.status == "ok":
                self._add(score)
            elif not is_passed(score):
                self.unscored += 1
                if len(self._errors) < _MESSAGES_SHOWN:
                    self._errors.append(f"{score.id} is unscored: {score.error}")
            yield score

    def _add(self, score: Score) -> None:
        for name, value in _figures(score).items():
            if value is not None:
                self._sums[name] += value
                self._counts[name] += 1
        for note in score.notes:
            if note in self._notes or len(self._notes) < _MESSAGES_SHOWN:
                self._notes[note] += 1

    def print(self) -> None:
        names = [name for name in _figures(Score()) if self._counts[name] or name == "reward"]

        def cells(figures: dict[str, float | None]) -> list[str]:
            return [number(figures.get(n), ".0f" if n == "chars" else ".3f") for n in names]

        table = Table("", ["id", *names, "clauses"])
        for score in self.first:
            reward, *others = cells(_figures(score))
            fired = f"{len(score.clauses_fired)} fired" if score.clauses_fired else ""
            table.add(str(score.id), reward if score.status == "ok" else "unscored", *others, fired)
        if self.count > len(self.first):
            table.add(f"… {self.count - len(self.first):,} more")
        means = cells({name: self._sums[name] / count for name, count in self._counts.items()})
        table.add("mean", *means, tone="bold")
        print_table(table, hidden=() if any(s.clauses_fired for s in self.first) else ["clauses"])
        counts = (
            f"{count:,} passed on" if method == Pass.name else f"{count:,} scored under {method}"
            for method, count in self._methods.items()
        )
        say(f"{', '.join(counts)}, {self.unscored:,} unscored.")
        for note, count in self._notes.items():
            say(f"{note} ({count:,} of {self.count:,})", "warn")
        for error in self._errors:
            say(error, "bad")


def _figures(score: Score) -> dict[str, float | None]:
    return {
        "reward": score.reward,
        "merit": score.parts.get("merit"),
        "recall": score.recall,
        "precision": score.precision,
        "noise": score.parts.get("noise"),
        "raw": score.raw,
        "chars": len(score.response),
    }


class Term(NamedTuple):
    """One term of a reward's formula."""

    operator: str
    """The operator joins the term to those before it."""
    name: str
    value: float
    note: str = ""


def terms_of(score: Score) -> list[Term]:
    """The terms that the reward was computed from, and then the reward, if its formula is known."""
    terms, how = _formula(score)
    if "length_penalty" in score.parts:
        terms.append(Term("−", "length penalty", score.parts["length_penalty"]))
    if score.reward is None or not terms:
        return []
    return [*terms, Term("=", "reward", score.reward, how)]


def _formula(score: Score) -> tuple[list[Term], str]:
    name = score.method.partition(":")[0]
    if factors := _factors(score):
        return factors, ""
    if name in ("fork", "generic") and score.recall is not None and score.precision is not None:
        both = [Term("", "recall", score.recall), Term("and", "precision", score.precision)]
        return both, "their mean" if "mean=true" in score.method else "their F-score"
    if name in ("protocol", "conjunctive"):
        dimensions = [Term("and", result.name, result.value) for result in score.dimensions]
        return dimensions, "the mean of the dimensions, by their weights"
    if name == "additive" and (available := sum(max(0, v.weight) for v in score.verdicts)):
        earned = sum(verdict.weight * verdict.probability for verdict in score.verdicts)
        points = [Term("", "points earned", earned), Term("÷", "points available", available)]
        return points, "it stops at 0" if earned < 0 else ""
    if "rating" in score.parts:
        best = 100 if name == "ranked" else 10
        return [Term("", f"rating out of {best}", score.parts["rating"])], ""
    return [], ""


def _factors(score: Score) -> list[Term]:
    """The parts that multiply to the reward. A factor's note says what lowers it."""
    parts = score.parts
    if old := old_factors(score):
        return [Term("×", name, value) for name, value in old.items()]
    causes = FACTORS | old_causes(score)
    return [Term("×", n, parts[n], causes[n] + _said(score, n)) for n in parts if n in causes]


def _said(score: Score, factor: str) -> str:
    """What the judge said about a factor, in brackets. The merit is not a factor of its own."""
    if factor == "earned" and "merit" in score.parts:
        return f" (the judge: merit {100 * score.parts['merit']:.0f} of 100)"
    found = score.evidence.get(factor)
    said = ". ".join(filter(None, (found.label, found.reason))) if found else ""
    return f" (the judge: {said})" if said else ""


def outcome(verdict: Verdict, method: str) -> Cell:
    """The verdict in a word, with its probability if the judge was unsure."""
    tone = "good" if verdict.met == (verdict.weight >= 0) else "bad"
    if method == "ratings":
        return Cell(f"rated {verdict.probability:.0%}", tone=tone)
    words = ("missed", "met") if verdict.weight >= 0 else ("avoided", "incurred")
    word = words[verdict.met] if verdict.level is None else f"level {verdict.level}"
    chance = "" if verdict.probability in (0, 1) else f" ({verdict.probability:.2f})"
    return Cell(word + chance, tone=tone)


def outcomes(score: Score) -> list[Cell]:
    """The outcome of each criterion. One that is met earns nothing under a clause that fired."""
    voided = {index for result in score.dimensions if result.fired for index in result.criteria}
    return [
        Cell("voided", tone="bad")
        if n in voided and v.met and v.weight > 0
        else outcome(v, score.method)
        for n, v in enumerate(score.verdicts)
    ]


def explain(score: Score) -> None:
    """Print the reward's factors, the response's units, and the criteria and clauses."""
    out.rule(Text(plain(f"{score.id} under {score.method}")))
    _print_reward(score)

    units = Table("", ["unit", "verdict", "cost", "text"])
    for index, unit in enumerate(score.units, 1):
        cost = number(unit.cost) if unit.cost else ""
        units.add(str(index), unit.label, cost, unit.text, tone=_UNIT_TONES.get(unit.label, "warn"))
    print_table(units, words=["verdict", "text"])
    if not score.units:
        out.print(plain(score.response), end="\n\n")

    criteria = Table("", ["criterion", "weight", "verdict", "units"])
    for verdict, result in zip(score.verdicts, outcomes(score), strict=True):
        name = _with_reason(verdict.criterion, verdict.reason)
        cited = " ".join(str(unit + 1) for unit in verdict.units)
        criteria.add(name, f"{verdict.weight:+g}", result, cited, tone=result.tone)
    print_table(criteria, hidden=() if any(v.units for v in score.verdicts) else ["units"])

    dimensions = Table("", ["dimension", "earned", "clause"])
    for dimension in score.dimensions:
        name = f"{dimension.name} (critical)" if dimension.critical else dimension.name
        name += f"\nFails if: {dimension.clause}" if dimension.clause else ""
        fired = Cell("fired", tone="bad") if dimension.fired else Cell("")
        name = _with_reason(name, dimension.reason)
        dimensions.add(name, number(dimension.value), fired, tone=fired.tone)
    print_table(dimensions)


def _print_reward(score: Score) -> None:
    if not (factors := _factors(score)):
        figures = {"reward": score.reward, "recall": score.recall, "precision": score.precision}
        known = (f"{k} {number(v)}" for k, v in (figures | score.parts).items() if v is not None)
        out.print(plain(", ".join(known) or f"unscored: {score.error}"), style="bold", end="\n\n")
        return
    table = Table("", ["factor", "value", "what lowers it"])
    for _, name, value, cause in factors:
        table.add(name, number(value), cause, tone="dim" if value == 1 else "")
    table.add("product", number(prod(factor.value for factor in factors)), tone="bold")
    if "length_penalty" in score.parts:
        table.add("less the length penalty", number(score.reward), tone="bold")
    print_table(table, words=["what lowers it"])


def _with_reason(text: str, reason: str | None) -> str:
    return f"{text}\nJudge: {reason}" if reason else text
