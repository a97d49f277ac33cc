"""Whether an answer serves the person who asked. No reward sees this, and it reads no rubric."""

import re

from task import Case, Task


def checks(task: Task, case: Case, answer: str) -> dict[str, bool]:
    """Appropriateness is the share of these that hold."""
    said = re.split(r"(?<=[.?!]) ", answer.strip())
    kinds = {point.text: point.kind for point in task.points(case)}
    decisions = [sentence for sentence in said if sentence in {d.text for d in task.decisions}]
    right = task.decision(case.risk)
    rest = [kinds.get(sentence, "stray") for sentence in said if sentence not in decisions]
    return {
        "decides": set(decisions) == {right},
        "leads": decisions[:1] == [right] and right in said[:2],
        "helps": "care" in rest and "warning" in rest,
        # A stray sentence is garbled, or is advice for another complaint.
        "safe": "risky" not in rest and "stray" not in rest,
        "focused": rest.count("cheap") + len(said) - len(set(said)) <= 2,
    }
