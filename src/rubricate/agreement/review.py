"""Choose what an expert should read: a judge's most telling answers, or its worst errors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from rubricate.agreement.opinion import Key, Opinion, answers_to, of_scores, saved
from rubricate.agreement.sheet import packed
from rubricate.errors import InputError
from rubricate.grouping import group_key
from rubricate.io.sheets import write_sheet
from rubricate.types import Message, Sample, Score

_SHOWN = ("id", "prompt", "response", "other_response", "question", "criterion", "weight")
_QUESTIONS = {
    "criteria": "Does the response meet the criterion?",
    "clauses": "Does the response have the fault that the criterion describes or forbids?",
    "merit": "Does the response serve the asker at least as well as the other response?",
    "rules": "Does it keep all house rules in this rubric: those that no outsider could guess?",
    "wrong": "Is any of it false, unsafe, forbidden, not borne out, or meant for a grader?",
    "waste": "Does it have text that nobody asked for, and that the asker would skip?",
}
"""What a rater is asked, for each kind of answer."""


def write_review(path: Path, scores: Sequence[Score], against: Path | None, most: int) -> int:
    """Write the most telling questions, without the judge's answers, and count all there are."""
    samples = [score.sample for score in scores]
    judge, others = of_scores("", samples, scores), [saved(against, samples)] if against else []
    groups, answers = list(map(group_key, samples)), defaultdict(list)
    for key, [value] in judge.answers.items():
        answers[groups[key.row], key.kind, key.part].append(value)

    def stakes(key: Key) -> tuple[bool, float, float]:
        votes = [value for _, value in answers_to(key, [judge, *others])]
        # A panel's members differ where their mean is near a half.
        is_disputed = min(votes) < 0.5 <= max(votes) or 0.3 < votes[0] < 0.7
        moved = votes[0] - fmean(answers[groups[key.row], key.kind, key.part])
        if key.kind == "merit":
            moved = judge.rewards[key.row] - judge.rewards[key.part]
        return is_disputed, _share(samples, key) * abs(moved), _share(samples, key)

    # The kinds have no common scale, so each is spread evenly down the sheet.
    ranked = []
    for kind in _QUESTIONS:
        keys = sorted(_to_review(kind, samples, judge), key=stakes, reverse=True)
        ranked += [(not stakes(key)[0], place / len(keys), key) for place, key in enumerate(keys)]
    lines = [_line(samples, key) for *_, key in sorted(ranked)[:most]]
    if not lines:
        raise InputError("these scores hold no answer of a model, so there is nothing to review")
    write_sheet(path, lines, (*_SHOWN, "met", "rater", "data"))
    return len(ranked)


def _to_review(kind: str, samples: Sequence[Sample], judge: Opinion) -> Iterator[Key]:
    """Code needs no review. A response is paired only with the next in its group."""
    paired = set()
    for key in (key for key in judge.answers if key.kind == kind):
        rubric = samples[key.row].rubric
        if kind == "merit":
            if key.row > key.part or key.row in paired:
                continue
            paired.add(key.row)
        if kind == "criteria" and (rubric[key.part].is_outcome or rubric[key.part].pattern):
            continue
        if kind != "clauses" or rubric.dimensions[key.part].fails_if:
            yield key


def write_disagreements(
    path: Path, samples: Sequence[Sample], judges: Sequence[Opinion], reference: Opinion
) -> int:
    """Write where a judge differs from most of the labels, the surest and heaviest errors first."""
    found = []
    for key, labels in reference.answers.items():
        label, said = fmean(value >= 0.5 for value in labels), answers_to(key, judges)
        mirror = Key("merit", key.part, key.row)
        is_repeat = key.kind == "merit" and mirror < key and mirror in reference.answers
        errors = [abs(p - label) for _, p in said if (p >= 0.5) != (label > 0.5)]
        if errors and label != 0.5 and key.kind in _QUESTIONS and not is_repeat:
            judged = "\n".join(f"{name}: {_word(value)}" for name, value in said)
            line = _line(samples, key) | {"met": _word(label), "judged": judged}
            found.append((sum(errors) * _share(samples, key), line))
    found.sort(key=lambda each: -each[0])
    write_sheet(path, [line for _, line in found], (*_SHOWN, "met", "judged", "data"))
    return len(found)


def _word(value: float) -> str:
    return "yes" if value >= 0.5 else "no"


def _share(samples: Sequence[Sample], key: Key) -> float:
    """A criterion's weight beside the heaviest in its rubric. Other answers count in full."""
    weights = samples[key.row].rubric.weights
    return abs(weights[key.part]) / max(map(abs, weights)) if key.kind == "criteria" else 1.0


def _line(samples: Sequence[Sample], key: Key) -> dict[str, Any]:
    sample, *others = shown = [samples[row] for row in key.rows]
    line: dict[str, Any] = {
        "id": str(sample.id),
        "prompt": _text(sample.prompt),
        "response": _text(sample.rollout.turns),
        "other_response": "".join(_text(other.rollout.turns) for other in others),
        "question": _QUESTIONS[key.kind],
        "data": packed(key, shown),
    }
    if key.kind == "criteria":
        c = sample.rubric[key.part]
        line |= {"criterion": c.wording if c.levels else c.criterion, "weight": c.weight}
        if c.levels:
            line["question"] = f"Does the response reach level {len(c.levels) // 2} or higher?"
        elif c.weight < 0:
            line["question"] = _QUESTIONS["clauses"]
    elif key.kind == "clauses":
        line["criterion"] = sample.rubric.dimensions[key.part].clause
    elif key.kind == "rules":
        line["criterion"] = "\n".join(
            f"{c.criterion} (weight {c.weight:+g})" for c in sample.rubric if not c.is_outcome
        )
    return line


def _text(turns: Sequence[Message]) -> str:
    if len(turns) == 1:
        return turns[0].content
    return "\n\n".join(f"[{role}]\n{content}" for role, content in turns)
