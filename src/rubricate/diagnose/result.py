"""What `diagnose --json` prints. Shares run from 0 to 1, and correlations from -1 to 1."""

from dataclasses import dataclass, field
from typing import Literal

DIAGNOSIS_FORMAT = 1

Flag = Literal["gamed", "reversed", "impossible", "saturated"]
FLAGS: tuple[Flag, ...] = ("gamed", "reversed", "impossible", "saturated")


@dataclass
class Example:
    where: str
    id: str
    step: int | None
    prompt: str
    """Its last message."""
    response: str
    reward: float


@dataclass(slots=True)
class Figures:
    """Of one criterion, or of a kind of criteria."""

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
    """With the points from the rest of the rubric."""
    rose: bool = False
    """Whether it is met markedly more late than early. Never for a penalty."""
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
        """Those with the most verdicts first."""
        found = (figures for figures in (*self.criteria, *self.kinds) if figures.flag == flag)
        return sorted(found, key=lambda figures: -figures.verdicts)

    def undecided(self) -> list[Figures]:
        """What rose without a flag: learned, or gamed unseen. Criteria come before kinds, and
        those that gained the most verdicts first."""
        found = (f for f in (*self.criteria, *self.kinds) if f.rose and not f.flag)
        return sorted(
            found, key=lambda f: (f.by != "text", ((f.early or 0) - (f.late or 0)) * f.verdicts)
        )
