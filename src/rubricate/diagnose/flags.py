"""When a criterion looks gamed, reversed, impossible or saturated."""

from collections.abc import Iterator
from math import sqrt

from rubricate.diagnose.figures import Support
from rubricate.diagnose.phrases import Phrase
from rubricate.diagnose.result import Figures, Flag

FEWEST_VERDICTS = 30
ALWAYS, NEVER = 0.95, 0.02
RISE = 0.15
CORRELATION = 0.25
ERRORS = 4
"""Standard errors. Thousands of criteria are tested at once, so two would flag dozens."""


def has_risen(figures: Figures, support: Support, errors: float = ERRORS / 2) -> bool:
    """By default on half the evidence that a flag needs, which is enough to ask for a look."""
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
    rose = ""
    if figures.early is not None and figures.late is not None:
        rose = f"It rose from {figures.early:.0%} to {figures.late:.0%}. "
    if may_be_gamed(figures, support, has_steps):
        for reason in _signs_of_gaming(figures, support, phrase):
            return "gamed", rose + reason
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


def _signs_of_gaming(figures: Figures, support: Support, phrase: Phrase | None) -> Iterator[str]:
    met = figures.met if figures.late is None else figures.late
    if phrase and phrase.unasked is not None:
        if phrase.unasked >= max(RISE, met / 2):
            share = f"{phrase.unasked:.0%} of responses whose rubric does not ask for it"
            yield f"{_quoted(phrase)} earns it, and is also in {share}."
    elif phrase and phrase.overall >= 0.5 and _is_high(figures.length, support):
        share = f"{phrase.overall:.0%} of responses to any prompt"
        yield f"It goes with length. {_quoted(phrase)} earns it, and is in {share}."
    if _is_high(figures.filler, support):
        yield "Where it is met, a rollout has more filler than its group."


def _quoted(phrase: Phrase) -> str:
    first, *others = (f"“{text}”" for text in phrase.texts)
    if len(others) > 1:
        return f"{first} or one of {len(others)} other phrases"
    return " or ".join([first, *others])


def _is_high(correlation: float | None, support: Support) -> bool:
    return bool(correlation and correlation >= max(CORRELATION, ERRORS / sqrt(support.comparisons)))
