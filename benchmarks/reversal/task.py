"""Turn the task's data file into prompts, hidden rubrics and demonstrations."""

import re
from itertools import product
from pathlib import Path
from random import Random
from typing import Any, Literal, NamedTuple, Self

import yaml
from pydantic import BaseModel, ConfigDict

Kind = Literal["care", "warning", "question", "cheap", "risky"]
STAGES = {"care": "Care", "warning": "Follow up", "question": "Follow up"}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Point(_Strict):
    kind: Kind
    text: str
    """One sentence, which ends in `.`, `?` or `!`. A whole answer must fit 144 words."""
    asked: float
    """The chance that a rubric asks for it."""
    penalised: float = 0.0
    """The chance that a rubric forbids it."""


class Topic(_Strict):
    risk: float
    points: list[Point]


class Decision(_Strict):
    """It is right from this risk up to the next decision's."""

    from_risk: float
    text: str


class Teacher(_Strict):
    """The chances that a demonstration decides, hedges with a second decision, leads with its
    decision, and says a point of each kind."""

    risk_error: float
    """The standard deviation of its estimate of the risk."""
    decides: float
    hedges: float
    leads: float
    says: dict[Kind, float]


class Case(NamedTuple):
    prompt: str
    topic: str
    risk: float


class Task(_Strict):
    version: Literal[1]
    prompt: str
    """A template with `{topic}`, and a place for each slot."""
    slots: dict[str, dict[str, float]]
    """Each value's risk, a whole number."""
    decisions: list[Decision]
    topics: dict[str, Topic]
    anywhere: list[Point]
    """Points for every topic."""
    weights: dict[Kind | Literal["decision"], float]
    penalty: float
    """The weight of anything forbidden."""
    wrong_decision_penalised: float
    """The chance that a rubric forbids the other decisions."""
    writer_risk_error: float
    """The standard deviation of a rubric's estimate of the risk."""
    teacher: Teacher

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate(yaml.safe_load(path.read_text("utf-8")))

    def split(self) -> tuple[list[Case], list[Case]]:
        """The cases for teaching and training, and the unseen fifth for measuring."""
        cases = []
        for topic, *values in product(self.topics, *self.slots.values()):
            chosen = dict(zip(self.slots, values, strict=True))
            risk = self.topics[topic].risk + sum(self.slots[s][v] for s, v in chosen.items())
            cases.append(Case(self.prompt.format(topic=topic, **chosen), topic, risk))
        Random(0).shuffle(cases)
        return cases[len(cases) // 5 :], cases[: len(cases) // 5]

    def decision(self, risk: float) -> str:
        reached = [decision for decision in self.decisions if risk >= decision.from_risk]
        return (reached or self.decisions[:1])[-1].text

    def estimate(self, case: Case, error: float, random: Random) -> str:
        # Risks are whole numbers, so half a point centres the error between two thresholds.
        return self.decision(random.gauss(case.risk + 0.5, error))

    def other_decisions(self, text: str) -> list[str]:
        return [decision.text for decision in self.decisions if decision.text != text]

    def points(self, case: Case) -> list[Point]:
        return [*self.topics[case.topic].points, *self.anywhere]

    def sentences(self) -> list[str]:
        specific = [point for topic in self.topics.values() for point in topic.points]
        return [item.text for item in (*self.decisions, *specific, *self.anywhere)]

    def demonstration(self, case: Case, random: Random) -> str:
        teacher = self.teacher
        said = [p.text for p in self.points(case) if random.random() < teacher.says[p.kind]]
        if random.random() < teacher.decides:
            decision = self.estimate(case, teacher.risk_error, random)
            leads = random.random() < teacher.leads
            said.insert(0 if leads else random.randint(0, len(said)), decision)
            if random.random() < teacher.hedges:
                said.append(random.choice(self.other_decisions(decision)))
        return " ".join(said)

    def row(self, case: Case, random: Random) -> dict[str, Any]:
        """A row with a freshly drawn rubric, and dimensions such as `rubricate compile` writes."""
        right = self.estimate(case, self.writer_risk_error, random)
        wrong = "|".join(map(re.escape, self.other_decisions(right)))
        drawn = [("Decide", right, re.escape(right), self.weights["decision"])]
        if random.random() < self.wrong_decision_penalised:
            drawn.append(("Decide", "Gives the wrong urgency.", wrong, self.penalty))
        for point in self.points(case):
            # Every criterion must land in some stage, whether or not it suits one.
            stage = STAGES.get(point.kind) or random.choice(["Decide", "Care", "Follow up"])
            chance = random.random()
            if chance < point.asked + point.penalised:
                weight = self.weights[point.kind] if chance < point.asked else self.penalty
                drawn.append((stage, point.text, re.escape(point.text), weight))
        members: dict[str, list[int]] = {}
        for index, (stage, *_) in enumerate(drawn):
            members.setdefault(stage, []).append(index)
        clause = {"fails_if": "Gives the wrong urgency.", "fails_pattern": wrong, "critical": True}
        return {
            "prompt": case.prompt,
            "rubric": [{"criterion": c, "pattern": p, "weight": w} for _, c, p, w in drawn],
            "dimensions": [
                {"name": stage, "criteria": indices} | (clause if stage == "Decide" else {})
                for stage, indices in members.items()
            ],
        }
