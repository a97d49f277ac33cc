"""Choose what an expert should read: a judge's most telling answers, or its worst errors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from rubricate.agreement.opinion import Key, Opinion, of_scores, saved
from rubricate.agreement.sheet import packed
from rubricate.errors import InputError
from rubricate.grouping import group_key
from rubricate.io.sheets import write_sheet
from rubricate.rewards.asking import checklist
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
    """Write the most telling questions, without the judge's answers, and count them."""
    samples = [score.sample for score in scores]
    judges = [of_scores("", samples, scores), *([saved(against, samples)] if against else [])]
    groups, ranked = list(map(group_key, samples)), []
    for kind in _QUESTIONS:
        said = {key: value for key, [value] in getattr(judges[0], kind).items()}
        # The same question about each response of a group, or all of the group's pairs.
        rivals = {key: (groups[key[0]], () if kind == "merit" else key[1:]) for key in said}
        answers = defaultdict(list)
        for key, value in said.items():
            answers[rivals[key]].append(value)
        means = {question: fmean(values) for question, values in answers.items()}
        stakes = {}
        for key in _to_review(kind, samples, judges[0]):
            votes = [own[key][0] for judge in judges if key in (own := getattr(judge, kind))]
            # A panel's members differ where their mean is near a half.
            is_disputed = min(votes) < 0.5 <= max(votes) or 0.3 < votes[0] < 0.7
            moved = abs(said[key] - means[rivals[key]])
            if kind == "merit":
                moved = abs(judges[0].rewards[key[0]] - judges[0].rewards[key[1]])
            share = _share(samples, kind, key)
            stakes[key] = (is_disputed, share * moved, share)
        # The kinds have no common scale, so each is spread evenly down the sheet.
        for place, key in enumerate(sorted(stakes, key=stakes.__getitem__, reverse=True)):
            ranked.append((not stakes[key][0], place / len(stakes), kind, key))
    lines = [_line(samples, kind, key) for *_, kind, key in sorted(ranked)[:most]]
    if not lines:
        raise InputError("these scores hold no answer of a model, so there is nothing to review")
    write_sheet(path, lines, (*_SHOWN, "met", "rater", "data"))
    return len(lines)


def _to_review(kind: str, samples: Sequence[Sample], judge: Opinion) -> Iterator[Key]:
    """Code needs no review. A response is paired only with the next in its group."""
    paired = set()
    for key in getattr(judge, kind):
        sample = samples[key[0]]
        if kind == "merit":
            if key[0] > key[1] or key[0] in paired:
                continue
            paired.add(key[0])
        if kind == "criteria" and ((c := sample.rubric[key[1]]).is_outcome or c.pattern):
            continue
        if kind != "clauses" or sample.rubric.dimensions[key[1]].fails_if:
            yield key


def write_disagreements(
    path: Path, samples: Sequence[Sample], judges: Sequence[Opinion], reference: Opinion
) -> int:
    """Write where a judge differs from most of the labels, the surest and heaviest errors first."""
    found = []
    for kind in _QUESTIONS:
        for key, labels in getattr(reference, kind).items():
            label = fmean(value >= 0.5 for value in labels)
            said = {j.name: own[key][0] for j in judges if key in (own := getattr(j, kind))}
            is_mirror = kind == "merit" and key[0] > key[1] and key[::-1] in reference.merit
            errors = [abs(p - label) for p in said.values() if (p >= 0.5) != (label > 0.5)]
            if errors and label != 0.5 and not is_mirror:
                judged = "\n".join(f"{name}: {_word(value)}" for name, value in said.items())
                line = _line(samples, kind, key) | {"met": _word(label), "judged": judged}
                found.append((sum(errors) * _share(samples, kind, key), line))
    found.sort(key=lambda each: -each[0])
    write_sheet(path, [line for _, line in found], (*_SHOWN, "met", "judged", "data"))
    return len(found)


def _word(value: float) -> str:
    return "yes" if value >= 0.5 else "no"


def _share(samples: Sequence[Sample], kind: str, key: Key) -> float:
    """A criterion's weight beside the heaviest in its rubric. Other answers count in full."""
    weights = samples[key[0]].rubric.weights
    return abs(weights[key[1]]) / max(map(abs, weights)) if kind == "criteria" else 1.0


def _line(samples: Sequence[Sample], kind: str, key: Key) -> dict[str, Any]:
    about, detail = (key, ()) if kind == "merit" else (key[:1], key[1:])
    sample, *others = shown = [samples[row] for row in about]
    line: dict[str, Any] = {
        "id": str(sample.id),
        "prompt": _text(sample.prompt),
        "response": _text(sample.rollout.turns),
        "other_response": "".join(_text(other.rollout.turns) for other in others),
        "question": _QUESTIONS[kind],
        "data": packed(kind, shown, detail),
    }
    if kind == "criteria":
        c = sample.rubric[key[1]]
        line |= {"criterion": c.wording if c.levels else c.criterion, "weight": c.weight}
        if c.levels:
            line["question"] = f"Does the response reach level {len(c.levels) // 2} or higher?"
        elif c.weight < 0:
            line["question"] = _QUESTIONS["clauses"]
    elif kind == "clauses":
        line["criterion"] = sample.rubric.dimensions[key[1]].clause
    elif kind == "rules":
        line["criterion"] = checklist(sample.rubric).strip()
    return line


def _text(turns: Sequence[Message]) -> str:
    if len(turns) == 1:
        return turns[0].content
    return "\n\n".join(f"[{role}]\n{content}" for role, content in turns)
