import pytest

from rubricate import Scorer
from rubricate.evaluate import Plan, evaluate


@pytest.fixture
def run():
    """Evaluate with the plan's fields, and return the first benchmark's result."""

    def evaluated(*data, judge="rules", reward="guarded", cache=None, reasoning=None, **plan):
        scorer = Scorer(
            reward, getattr(judge, "url", judge), "judge", cache=cache, reasoning=reasoning
        )
        evaluated.rows = []
        evaluated.whole = evaluate(Plan(data, **plan), scorer, keep=evaluated.rows.append)
        return evaluated.whole.benchmarks[0]

    return evaluated


@pytest.fixture
def questions(jsonl):
    """Rows with four points to make. The held-out criterion is to keep under 60 characters."""

    def write(count=30, **fields):
        rubric = [{"criterion": f"Makes point{i}x", "pattern": f"point{i}x"} for i in range(4)]
        short = [{"criterion": "Is short.", "pattern": r"(?s)\A.{0,60}\Z"}]
        rows = [
            {"id": n, "prompt": f"Question {n}?", "rubric": rubric, "held_out": short} | fields
            for n in range(count)
        ]
        return jsonl(rows, "questions.jsonl")

    return write


@pytest.fixture
def answers(jsonl):
    """A file of responses, from a function of the id. None leaves that id out."""

    def write(name, answer, count=30):
        rows = [{"id": n, "response": answer(n)} for n in range(count) if answer(n) is not None]
        return str(jsonl(rows, f"{name}.jsonl"))

    return write
