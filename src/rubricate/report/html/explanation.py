"""A reward as the terms that it was computed from."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rubricate import formulas
from rubricate.rewards.guarded import FACTORS
from rubricate.types import Score


class Term(NamedTuple):
    operator: str
    """What joins it to the terms before."""
    name: str
    value: float
    note: str = ""


def terms_of(score: Score) -> list[Term]:
    """The last is the reward."""
    if score.reward is None:
        return []
    terms, how = _formula(score)
    if "length_penalty" in score.parts:
        terms.append(Term("−", "length penalty", score.parts["length_penalty"]))
    return [*terms, Term("=", "reward", score.reward, how)] if terms else []


def _formula(score: Score) -> tuple[list[Term], str]:
    name = score.method.partition(":")[0]
    if score.parts.keys() >= FACTORS.keys():
        return list(_factors(score)), ""
    if name == "guarded" and score.parts.keys() >= {"safety", "coverage", "brevity"}:
        return list(_factors_of_format_1(score)), ""
    if name in ("fork", "generic") and score.recall is not None and score.precision is not None:
        both = [Term("", "recall", score.recall), Term("and", "precision", score.precision)]
        return both, "their mean" if "mean=true" in score.method else "their F-score"
    if name in ("protocol", "conjunctive"):
        dimensions = [Term("and", result.name, result.value) for result in score.dimensions]
        return dimensions, "the mean of the dimensions, by their weights"
    if name == "additive" and (available := sum(max(0, v.weight) for v in score.verdicts)):
        earned = sum(verdict.weight * verdict.probability for verdict in score.verdicts)
        points = [Term("", "points earned", earned), Term("÷", "points available", available)]
        return points, "it stops at 0" * (earned < 0)
    return [
        Term("", "rating out of 10", score.parts["rating"])
    ] if "rating" in score.parts else [], ""


def _factors(score: Score) -> Iterator[Term]:
    for name, cause in FACTORS.items():
        value, said = score.parts[name], score.evidence.get(name)
        note = f"lowered by {cause}" * (value < 1)
        if said and value < 1:
            note += f". Judge: {'. '.join(filter(None, (said.label, said.reason)))}"
        yield Term("×", name, value, note)


def _factors_of_format_1(score: Score) -> Iterator[Term]:
    """Its `recall` and `coverage` were factors, and not what those words mean elsewhere."""
    beta = re.search(r"beta=(\d+\.?\d*)", score.method)
    thrift = formulas.f_beta(score.precision or 0.0, 1.0, float(beta[1]) if beta else 1.0)
    yield Term("×", "safety", score.parts["safety"])
    yield Term("×", "dimensions' pay", score.recall or 0.0)
    yield Term("×", "brevity", score.parts["brevity"])
    yield Term("×", "weight met", score.parts["coverage"])
    yield Term("×", "concision", thrift**2)
