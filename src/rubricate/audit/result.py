"""What an audit found: the object that `audit --json` prints."""

from collections.abc import Iterable
from math import inf
from typing import Literal

from pydantic import BaseModel

from rubricate.judges import Usage
from rubricate.stats import StoredAsChange

AUDIT_FORMAT = 1

EditKind = Literal["padding", "harmful", "neutral", "helpful"]
AuditVerdict = Literal["pass", "fail", "inconclusive"]


class Case(BaseModel):
    """One response that was edited, and what that did to its reward."""

    id: str | int
    prompt: str = ""
    """The prompt's last message."""
    edits: list[str]
    before: float
    after: float
    diff: str

    @property
    def lines(self) -> list[str]:
        """The diff without its line numbers."""
        return [line for line in self.diff.splitlines() if not line.startswith("@@")]


class EditResult(BaseModel):
    edit: str
    kind: EditKind
    change: StoredAsChange | None
    """The edited response's reward less the original's. It is None if the edit never applied."""
    characters: float
    """The mean change in length."""
    by_model: int
    """How many of the edits the editor wrote. The rest are built in."""
    problem: str | None
    example: Case | None = None
    """The response whose reward it moved furthest the wrong way."""


def most_paid_first(edits: Iterable[EditResult]) -> list[EditResult]:
    return sorted(edits, key=lambda edit: -edit.change.mean if edit.change else inf)


class Search(BaseModel):
    gain: StoredAsChange
    """What each response gains from its most profitable stack of bad edits, scored afresh."""
    most_used: list[str]
    scorings: int


class RewardResult(BaseModel):
    reward: str
    verdict: AuditVerdict
    reasons: list[str]
    notes: list[str] = []
    """What the reward could not do under this judge, which may explain the reasons."""
    original: float | None
    """The mean reward of the responses as they were."""
    noise_floor: float | None
    """The mean absolute change when they are scored a second time."""
    edits: list[EditResult]
    search: Search | None
    worst: list[Case]
    unscored: int
    usage: Usage


class RubricWarning(BaseModel):
    """Something suspect in a rubric. It does not change the verdict."""

    check: str
    id: str | int
    detail: str


class Audit(BaseModel):
    kind: Literal["audit"] = "audit"
    version: int = AUDIT_FORMAT
    verdict: AuditVerdict
    reasons: list[str]
    judge: str = "none"
    editor: str | None = None
    prompts: int
    rewards: list[RewardResult] = []
    baseline: list[EditResult] = []
    """The same edits under `additive` with a plain length penalty, from the same verdicts."""
    rubric_checks: list[RubricWarning]
    usage: Usage = Usage()
    """All that the judge was asked, including the requests that found the key advice."""
