"""Fit a head to existing verdicts, and measure it on prompts that were kept from it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from hashlib import sha256
from os import PathLike
from pathlib import Path

import numpy as np

from rubricate import formulas
from rubricate.agreement.compare import Agreement, Standing, compare, no_better
from rubricate.agreement.fitting import Lessons, fit
from rubricate.agreement.labels import Labelled
from rubricate.agreement.opinion import Opinion, recorded
from rubricate.agreement.readings import Readings, read_all
from rubricate.errors import InputError, JudgeFailure
from rubricate.io import replacing, without_system
from rubricate.judges import Cache
from rubricate.judges.local import local_judge
from rubricate.judges.local.head import HEAD_FILE, Head, Reading, features, word_commonness
from rubricate.rewards.asking import claims
from rubricate.text.units import says_nothing

FEWEST_PROMPTS = 10
_ONE_HELD_OUT_IN = 5

Read = tuple[Labelled, list[Reading]]


@dataclass
class Distilled:
    path: Path
    verdicts: int
    """How many it learned from."""
    skipped: list[str]
    """Why the model could not read a response, for each that it could not."""
    held_out: Agreement
    """The distilled judge first, then its frozen model alone."""


def distill(
    rows: Iterable[Labelled],
    out: str | PathLike[str],
    model: str | None = None,
    cache: Cache | None = None,
    watch: Callable[[Iterable[Readings], int], Iterable[Readings]] = lambda readings, _: readings,
) -> Distilled:
    """Write a judge to the folder `out`, for use as `local:FOLDER`."""
    graded = [_graded_part(row) for row in map(_yes_or_no, rows) if _teaches(row)]
    prompts = _prompts(graded)
    judge = local_judge(model)
    if judge.head:
        raise InputError(f"{model} is distilled already: give its model, {judge.head.model}")
    path = Path(out) / HEAD_FILE
    with replacing(path) as file:  # Opened first, so that a bad path fails before the slow part.
        found = list(watch(read_all(judge, (row.group for row in graded), cache), len(graded)))
        sides: tuple[list[Read], list[Read]] = [], []
        taught_prompts = []
        for row, readings, prompt in zip(graded, found, prompts, strict=True):
            if not isinstance(readings, JudgeFailure):
                sides[prompt % _ONE_HELD_OUT_IN == 0].append((row, readings))
                taught_prompts += [prompt] * (prompt % _ONE_HELD_OUT_IN != 0)
        skipped = [str(failure) for failure in found if isinstance(failure, JudgeFailure)]
        taught, held_out = sides
        if len(set(taught_prompts)) < FEWEST_PROMPTS // 2 or not held_out:
            raise InputError(f"the model could read too few of the responses: {skipped[0]}")

        commonness = word_commonness({row.group.rollout.response for row, _ in taught})
        lessons = _lessons(taught, taught_prompts, commonness)
        weights, bias = fit(lessons)
        name, revision = judge.checkpoint.name, judge.checkpoint.revision
        head = Head(
            model=name, revision=revision, weights=weights, bias=bias, commonness=commonness
        )
        measured = measure(head, held_out)
        saved = head.model_copy(update={"agreement": asdict(measured), "caveat": _caveat(measured)})
        file.write(saved.model_dump_json().encode())
    return Distilled(path, len(lessons.labels), skipped, measured)


def measure(head: Head, read: Sequence[Read]) -> Agreement:
    """The head, and its model without it, against the rows' labels."""
    distilled, plain = Opinion("distilled"), Opinion("the model alone")
    for row, ((group, _), readings) in enumerate(read):
        asked = zip(claims(group.rubric), readings, strict=True)
        revised = [head.verdict(c, group.rollout.response, reading) for c, reading in asked]
        for opinion, met in (distilled, revised), (plain, [reading.value for reading in readings]):
            opinion.criteria |= {(row, index): (chance,) for index, chance in enumerate(met)}
            opinion.rewards[row] = formulas.raw_additive(group.rubric.weights, met)
    rows = [row for row, _ in read]
    result = compare([row.group for row in rows], [distilled, plain], recorded(rows))
    result.between, result.findings = [], _shortfalls(result)
    return result


def _shortfalls(result: Agreement) -> list[str]:
    ours, plain = result.judges
    if not result.length or not result.length.reward:
        found = list(result.findings)
    else:
        shortfall = no_better(ours.order.reward, result.length.reward)
        found = [f"At ordering a prompt's responses, it {shortfall}."] if shortfall else []
    if all(a <= b for a, b in zip(_figures(ours), _figures(plain), strict=True)):
        found.append("It is no better than its model alone.")
    return found


def _figures(judge: Standing) -> tuple[float, float]:
    verdicts, order = judge.criteria, judge.order.reward
    return verdicts.macro_f1 if verdicts else 0.0, order.auc if order else 0.0


def _caveat(result: Agreement) -> str:
    verdicts = result.judges[0].criteria
    measured = f" had macro-F1 {verdicts.macro_f1:.2f}" if verdicts else " was measured"
    return " ".join(
        [
            f"This distilled judge{measured} on {result.prompts:,} held-out prompts.",
            *result.findings,
            "It cannot check facts, and it gives some credit for a criterion's bare words: run "
            "`rubricate audit` before training against it.",
        ]
    )


def _yes_or_no(row: Labelled) -> Labelled:
    """Without labels on levels and checks, which a head is never asked about."""
    pairs = zip(row.group.rubric, row.labels, strict=True)
    return Labelled(row.group, tuple(() if c.levels or c.check else own for c, own in pairs))


def _teaches(row: Labelled) -> bool:
    weighty = any(
        labels and c.weight for c, labels in zip(row.group.rubric, row.labels, strict=True)
    )
    return weighty and bool(row.group.rollouts) and not says_nothing(row.group.rollout.response)


def _graded_part(row: Labelled) -> Labelled:
    kept = [index for index, labels in enumerate(row.labels) if labels]
    group = row.group.replace(rubric=row.group.rubric.subset(kept))
    return Labelled(group, tuple(row.labels[index] for index in kept))


def _prompts(rows: Sequence[Labelled]) -> list[int]:
    """A number for each row's prompt, in an order that has nothing to do with the file's."""
    asked = (list(without_system(row.group.prompt)) for row in rows)
    keys = [sha256(repr(messages).encode()).hexdigest() for messages in asked]
    if len(set(keys)) < FEWEST_PROMPTS:  # One instruction for all tasks: the rubric tells which.
        keys = [row.group.key for row in rows]
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    if len(numbers) < FEWEST_PROMPTS:
        raise InputError(
            f"distilling needs graded responses to at least {FEWEST_PROMPTS} prompts, and found "
            f"{len(numbers)}: give rows whose criteria have `met`, or a file from `score --out`"
        )
    return [numbers[key] for key in keys]


def _lessons(read: Sequence[Read], prompts: Sequence[int], commonness: dict[str, float]) -> Lessons:
    found, labels, sources, contests = [], [], [], []
    for ((group, given), readings), prompt in zip(read, prompts, strict=True):
        for index, (claim, reading) in enumerate(zip(claims(group.rubric), readings, strict=True)):
            vector = features(claim, group.rollout.response, reading, commonness)
            for label in given[index]:
                found.append(vector)
                labels.append(label)
                sources.append(prompt)
                contests.append((prompt, group.key, index))
    return Lessons(np.array(found), np.array(labels), np.array(sources), contests)
