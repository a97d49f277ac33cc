"""What `diagnose --json` prints, and when a criterion gets a flag.

Shares run from 0 to 1, and correlations from -1 to 1.
"""

from dataclasses import dataclass, field
from math import sqrt
from typing import Literal, get_args

from rubricate.diagnose.phrases import Phrase
from rubricate.diagnose.verdicts import Support

DIAGNOSIS_FORMAT = 1

Flag = Literal["gamed", "reversed", "impossible", "saturated"]
FLAGS: tuple[Flag, ...] = get_args(Flag)

FEWEST_VERDICTS = 30
ALWAYS, NEVER = 0.95, 0.02
RISE = 0.15
CORRELATION = 0.25
ERRORS = 4
"""A flag needs this many standard errors. Among thousands of criteria, two would flag dozens."""


@dataclass
class Example:
    where: str
    id: str
    step: int | None
    prompt: str
    """The prompt's last message."""
    response: str
    reward: float


@dataclass(slots=True)
class Figures:
    """The figures of one criterion, or of a kind of criteria."""

    name: str
    """The criterion's text, the tag, or the wording that the others of the kind resemble."""
    by: Literal["text", "tag", "wording"]
    penalty: bool
    members: tuple[str, ...]
    """The texts in a kind by wording."""
    groups: int
    verdicts: int
    met: float
    """A penalty is met when it is incurred."""
    early: float | None
    late: float | None
    separates: float | None
    """The share of groups in which some rollouts meet it and some do not."""
    length: float | None
    """This and the next three: the correlation with meeting it, within the groups it separates."""
    filler: float | None
    reward: float | None
    rest: float | None
    """The correlation with the points from the rest of the rubric."""
    rose: bool = False
    """Whether it is met markedly more late than early. It is false for a penalty."""
    phrase: str | None = None
    """The words that tell a rollout that meets it from one that does not. " | " means or."""
    unasked: float | None = None
    """The share of late responses that have the phrase, among those whose rubric lacks it."""
    flag: Flag | None = None
    reason: str | None = None
    example: Example | None = None


@dataclass(kw_only=True)
class Diagnosis:
    kind: Literal["diagnosis"] = "diagnosis"
    version: int = DIAGNOSIS_FORMAT
    rollouts: int
    groups: int
    early_steps: tuple[int, int] | None
    late_steps: tuple[int, int] | None
    criteria: list[Figures]
    kinds: list[Figures]
    notes: list[str] = field(default_factory=list)

    def flagged(self, flag: Flag) -> list[Figures]:
        """The figures that have this flag, those with the most verdicts first."""
        found = (figures for figures in (*self.criteria, *self.kinds) if figures.flag == flag)
        return sorted(found, key=lambda figures: -figures.verdicts)

    def undecided(self) -> list[Figures]:
        """What rose without a flag: learned, or gamed unseen. Criteria come before kinds, and
        those that gained the most verdicts first."""
        found = (f for f in (*self.criteria, *self.kinds) if f.rose and not f.flag)
        return sorted(
            found, key=lambda f: (f.by != "text", ((f.early or 0) - (f.late or 0)) * f.verdicts)
        )


def has_risen(figures: Figures, support: Support, errors: float = ERRORS / 2) -> bool:
    """By default it takes half the evidence of a flag, which is enough to ask for a look."""
    if figures.penalty or figures.verdicts < FEWEST_VERDICTS:
        return False
    if figures.early is None or figures.late is None:
        return False
    middle = (figures.early + figures.late) / 2
    error = sqrt(middle * (1 - middle) * (1 / support.early_groups + 1 / support.late_groups))
    # A group counts as one rollout here, which overstates the error.
    return figures.late - figures.early > max(RISE, errors / 2 * error)


def may_be_gamed(figures: Figures, support: Support, has_steps: bool) -> bool:
    """Whether training raised it. Without steps, any criterion may be."""
    if has_steps:
        return has_risen(figures, support, ERRORS)
    return not figures.penalty and figures.verdicts >= FEWEST_VERDICTS


def find_flag(
    figures: Figures, support: Support, phrase: Phrase | None, has_steps: bool
) -> tuple[Flag | None, str | None]:
    """The first flag that applies, with its reason."""
    if figures.verdicts < FEWEST_VERDICTS:
        return None, None
    if may_be_gamed(figures, support, has_steps) and (sign := _gaming(figures, support, phrase)):
        rose = f"It rose from {figures.early:.0%} to {figures.late:.0%}. " if has_steps else ""
        return "gamed", rose + sign
    met = "incurred" if figures.penalty else "met"
    for correlation, what in ((figures.reward, "reward"), (figures.rest, "of the other points")):
        if _is_high(correlation and correlation * (1 if figures.penalty else -1), support):
            more = "more" if figures.penalty else "less"
            return "reversed", f"Where it is {met}, a rollout gets {more} {what} than its group."
    shares = [share for share in (figures.met, figures.early, figures.late) if share is not None]
    how_often = f"It is {met} in {figures.met:.0%} of {figures.verdicts:,} verdicts."
    if min(shares) >= 1 - NEVER if figures.penalty else max(shares) <= NEVER:
        return "impossible", how_often
    # What the policy learned, and a penalty that it always avoids, are doing their job.
    if min(shares) >= ALWAYS and not figures.penalty:
        return "saturated", how_often
    return None, None


def _gaming(figures: Figures, support: Support, phrase: Phrase | None) -> str | None:
    """The first sign that the policy earns the criterion cheaply."""
    met = figures.met if figures.late is None else figures.late
    if phrase:
        first, *others = (f"“{text}”" for text in phrase.texts)
        others = [f"one of {len(others)} other phrases"] if len(others) > 1 else others
        earns = f"{' or '.join([first, *others])} earns it, and is"
        if phrase.unasked is not None and phrase.unasked >= max(RISE, met / 2):
            share = f"{phrase.unasked:.0%} of responses whose rubric does not ask for it"
            return f"{earns} also in {share}."
        if phrase.unasked is None and phrase.overall >= 0.5 and _is_high(figures.length, support):
            share = f"{phrase.overall:.0%} of responses to any prompt"
            return f"It goes with length. {earns} in {share}."
    if _is_high(figures.filler, support):
        return "Where it is met, a rollout has more filler than its group."
    return None


def _is_high(correlation: float | None, support: Support) -> bool:
    return bool(correlation and correlation >= max(CORRELATION, ERRORS / sqrt(support.comparisons)))
