"""Fit a head to existing verdicts, and measure it on prompts that were kept from it."""

from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import GroupKFold

from rubricate import loop
from rubricate.agreement.compare import Agreement, Standing, compare, shortfalls
from rubricate.agreement.opinion import Key, Opinion, labels_of, recorded
from rubricate.errors import InputError, JudgeFailure
from rubricate.io import replacing, without_system
from rubricate.judges import Batch, Cache, answered_in
from rubricate.judges.local import LocalJudge, head, local_judge
from rubricate.judges.local.head import PLAIN_FEATURES, Head, Reading
from rubricate.rewards.asking import claims, criterion_questions
from rubricate.rubric import Criterion, Rubric
from rubricate.text.units import says_nothing
from rubricate.types import Evidence, Finding, Rollout, Sample, Task

FEWEST_PROMPTS = 10
_ONE_HELD_OUT_IN = 5
_FOLDS = 4
_STATE_SCALES = (0.0, 0.01, 0.03, 0.1)
"""The plain features have a scale of 1. The smaller the state's, the more labels it needs."""
_PAIR_WEIGHTS = (0.0, 1.0, 10.0)

Array = NDArray[Any]
Readings = list[Reading] | JudgeFailure
Read = tuple[Sample, list[Reading]]


class Distilled(NamedTuple):
    path: Path
    verdicts: int
    """How many verdicts it learned from."""
    skipped: list[str]
    """Why the model could not read a response, for each that it could not."""
    held_out: Agreement
    """The distilled judge comes first, and then its frozen model alone."""


def distill(
    samples: Iterable[Sample],
    out: str | PathLike[str],
    model: str | None = None,
    cache: Cache | None = None,
    watch: Callable[[Iterable[Readings], int], Iterable[Readings]] = lambda readings, _: readings,
) -> Distilled:
    """Write a judge to the folder `out`, for use as `local:FOLDER`."""
    graded = list(filter(None, map(_graded_part, samples)))
    prompts = _prompt_numbers(graded)
    judge = local_judge(model)
    if judge.head:
        raise InputError(f"{model} is distilled already: give its model, {judge.head.model}")
    path = Path(out) / head.HEAD_FILE
    with replacing(path) as file:  # It opens first, so that a bad path fails before the slow part.
        taught, held_out, skipped = defaultdict(list), [], []
        found = watch(read_all(judge, graded, cache), len(graded))
        for sample, readings, prompt in zip(graded, found, prompts, strict=True):
            if isinstance(readings, JudgeFailure):
                skipped.append(str(readings))
            elif prompt % _ONE_HELD_OUT_IN:
                taught[prompt].append((sample, readings))
            else:
                held_out.append((sample, readings))
        if len(taught) < FEWEST_PROMPTS // 2 or not held_out:
            raise InputError(f"the model could read too few of the responses: {skipped[0]}")

        responses = {sample.rollout.response for own in taught.values() for sample, _ in own}
        commonness = head.word_commonness(responses)
        features, labels, sources, pairs = _lessons(taught, commonness)
        weights, bias = _fit(features, labels, sources, pairs)
        name, revision = judge.checkpoint.name, judge.checkpoint.revision
        made = Head(
            model=name, revision=revision, weights=weights, bias=bias, commonness=commonness
        )
        measured = measure(made, held_out)
        report = {"agreement": measured.model_dump(), "caveat": _caveat(measured)}
        file.write(made.model_copy(update=report).model_dump_json().encode())
    return Distilled(path, len(labels), skipped, measured)


def read_cached(directory: str | PathLike[str], teacher: str | None = None) -> Iterator[Sample]:
    """One judge's verdicts on criteria and clauses. A cache holds no weights, so they are ±1."""
    judges = set()
    verdicts: dict[Any, dict[tuple[str, bool], bool]] = defaultdict(dict)
    for judge, batch, answers in answered_in(Cache(directory)):
        for claim, answer in zip(map(head.sole_claim, batch.questions), answers, strict=True):
            if claim and claim.text.strip() and answer and batch.rival is None:
                judges.add(judge)
                if teacher in (None, judge):
                    own = verdicts[batch.prompt, batch.response]
                    own.setdefault((claim.text, claim.fault), answer.yes)
    if not judges:
        raise InputError(f"the cache in {directory} holds no verdicts: run `rubricate score` first")
    if not verdicts or (teacher is None and len(judges) > 1):
        names = ", ".join(sorted(judges))
        raise InputError(f"choose whose verdicts to learn with --teacher: the cache has {names}")
    for number, ((prompt, response), own) in enumerate(verdicts.items(), 1):
        asked = sorted(own)
        rubric = Rubric(tuple(Criterion(criterion=t, weight=-1 if f else 1) for t, f in asked))
        met: Evidence = {k: Finding(own[c]) for k, c in zip(rubric.keys, asked, strict=True)}
        yield Sample(Task(number, prompt, rubric), replace(Rollout.of(response), recorded=met))


def read_all(
    judge: LocalJudge[Any], samples: Iterable[Sample], cache: Cache | None
) -> Iterator[Readings]:
    """Have the frozen model read each sample's criteria. This is the slow part, so it is cached."""

    async def read(sample: Sample) -> Readings:
        batch = Batch(sample.prompt, sample.rollout.response, tuple(criterion_questions(sample)))
        asked = [(question.text, question.claims[0].fault) for question in batch.questions]
        request = (judge.identity, "readings", batch.prompt, batch.response, asked)
        key = sha256(orjson.dumps(request, default=list)).digest()
        if cache and (stored := cache.get(key)) is not None:
            return [Reading(p, np.frombuffer(b64decode(state), "<f4")) for p, state in stored]
        try:
            readings = await judge.read(batch)
        except JudgeFailure as failure:
            return failure
        if cache:
            packed = [(p, b64encode(s.astype("<f4").tobytes()).decode()) for p, s in readings]
            cache.put(key, judge.name, "readings", packed, b"")
        return readings

    return loop.stream(read, samples)


def measure(fitted: Head, read: Sequence[Read]) -> Agreement:
    """Compare the head, and its model without it, with the samples' labels."""
    distilled, plain = Opinion("distilled"), Opinion("the model alone")
    for row, (sample, readings) in enumerate(read):
        for index, (claim, reading) in enumerate(zip(claims(sample.rubric), readings, strict=True)):
            key = Key("criteria", row, index)
            distilled.answers[key] = (fitted.verdict(claim, sample.rollout.response, reading),)
            plain.answers[key] = (reading.value,)
    samples = [sample for sample, _ in read]
    judges = [distilled.with_rewards(samples), plain.with_rewards(samples)]
    result = compare(samples, judges, recorded(samples))
    ours, alone = result.judges
    result.between = []
    result.findings = shortfalls({"it": ours.order}, result.length) if result.length else []
    if all(a <= b for a, b in zip(_figures(ours), _figures(alone), strict=True)):
        result.findings.append("It is no better than its model alone.")
    return result


def _figures(judge: Standing) -> tuple[float, float]:
    verdicts, order = judge.criteria, judge.order.reward
    return verdicts.macro_f1 if verdicts else 0.0, order.mean if order else 0.0


def _caveat(result: Agreement) -> str:
    macro_f1, _ = _figures(result.judges[0])
    return (
        f"This distilled judge had macro-F1 {macro_f1:.2f} on {result.prompts:,} held-out prompts. "
        + "".join(f"{finding} " for finding in result.findings)
        + "It cannot check facts, and it gives some credit for a criterion's bare words: run "
        "`rubricate audit` before training against it."
    )


def _graded_part(sample: Sample) -> Sample | None:
    """The sample with only its labelled criteria. A head is never asked about levels or checks."""
    rubric, labels = sample.rubric, labels_of(sample)
    kept = [i for i, c in enumerate(rubric) if labels[i] and not (c.levels or c.is_outcome)]
    if says_nothing(sample.rollout.response) or not any(rubric[i].weight for i in kept):
        return None
    return sample.with_rubric(rubric.subset(kept))


def _prompt_numbers(samples: Sequence[Sample]) -> list[int]:
    """A number for each sample's prompt, in an order that has nothing to do with the file's."""
    asked = (list(without_system(sample.prompt)) for sample in samples)
    keys = [sha256(repr(messages).encode()).hexdigest() for messages in asked]
    if len(set(keys)) < FEWEST_PROMPTS:  # Tasks that share one instruction differ in their rubric.
        keys = [sample.task.key for sample in samples]
    numbers = {key: number for number, key in enumerate(sorted(set(keys)))}
    if len(numbers) < FEWEST_PROMPTS:
        raise InputError(
            f"distilling needs graded responses to at least {FEWEST_PROMPTS} prompts, and found "
            f"{len(numbers)}: give rows whose criteria have `met`, or a file from `score --out`"
        )
    return [numbers[key] for key in keys]


def _lessons(taught: dict[int, list[Read]], commonness: dict[str, float]) -> tuple[Array, ...]:
    """The features, the label and the prompt of each verdict, and then pairs of verdicts.

    A pair holds the indices of a met and an unmet verdict on one criterion of one task. There are
    no more pairs than verdicts.
    """
    lessons: list[tuple[Array, bool, int]] = []
    sides: dict[object, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for prompt, own in taught.items():
        for sample, readings in own:
            asked = zip(claims(sample.rubric), readings, labels_of(sample), strict=True)
            for claim, reading, labels in asked:
                vector = head.features(claim, sample.rollout.response, reading, commonness)
                for label in labels:
                    sides[sample.task.key, claim.key][label].append(len(lessons))
                    lessons.append((vector, label, prompt))
    pairs = [
        (met[step % len(met)], unmet[step % len(unmet)])
        for unmet, met in sides.values()
        if met and unmet
        for step in range(max(len(met), len(unmet)))
    ]
    return *map(np.array, zip(*lessons, strict=True)), np.array(pairs, dtype=int).reshape(-1, 2)


def _fit(features: Array, labels: Array, prompts: Array, pairs: Array) -> tuple[list[float], float]:
    """The weights and bias whose logistic function is a calibrated probability.

    The settings are chosen, and the head is calibrated, on folds of prompts that it did not see.
    """
    mean, spread = features.mean(0), features.std(0) + 1e-6
    standard = (features - mean) / spread
    folds = list(GroupKFold(_FOLDS).split(standard, groups=prompts))
    if any(len(set(labels[train])) < 2 for train, _ in folds):
        raise InputError("too few prompts have both met and unmet verdicts: grade more responses")

    def trial(state_scale: float, pair_weight: float) -> tuple[float, float, float, Any]:
        design, unseen = _design(standard, state_scale), np.zeros(len(labels))
        for train, test in folds:
            unseen[test] = design[test] @ _weights(design, labels, train, pairs, pair_weight)
        platt = LogisticRegression(C=100).fit(unseen[:, None], labels)
        chances = expit(platt.decision_function(unseen[:, None]))
        merit = f1_score(labels, chances >= 0.5, average="macro")
        if len(pairs):
            merit += (np.sign(chances[pairs[:, 0]] - chances[pairs[:, 1]]).mean() + 1) / 2
        return merit, state_scale, pair_weight, platt

    trials = [trial(*settings) for settings in product(_STATE_SCALES, _PAIR_WEIGHTS)]
    _, state_scale, pair_weight, platt = max(trials, key=lambda tried: tried[0])
    design, everything = _design(standard, state_scale), np.arange(len(labels))
    fitted = platt.coef_[0, 0] * _weights(design, labels, everything, pairs, pair_weight)
    weights = np.zeros(len(mean))
    weights[: len(fitted) - 1] = fitted[1:]
    weights[PLAIN_FEATURES:] *= state_scale
    weights /= spread
    return weights.tolist(), float(fitted[0] + platt.intercept_[0] - weights @ mean)


def _design(standard: Array, state_scale: float) -> Array:
    """The first column is a constant, which stands in for the intercept and cancels in a pair."""
    state = [standard[:, PLAIN_FEATURES:] * state_scale] if state_scale else []
    constant = np.ones((len(standard), 1), standard.dtype)
    return np.hstack([constant, standard[:, :PLAIN_FEATURES], *state])


def _weights(design: Array, labels: Array, rows: Array, pairs: Array, pair_weight: float) -> Array:
    """Learn from verdicts, and from what sets a met response apart from an unmet one in its group.

    From verdicts alone a head learns mostly which criteria are easy, and that orders nothing.
    """
    pairs = pairs[np.isin(pairs[:, 0], rows) & (pair_weight > 0)]
    gaps = design[pairs[:, 0]] - design[pairs[:, 1]]
    share = np.repeat([1, pair_weight * len(rows) / max(1, len(gaps))], [len(rows), len(gaps)])
    model = LogisticRegression(fit_intercept=False, max_iter=1000).fit(
        np.vstack([design[rows], gaps]),
        np.concatenate([labels[rows], np.ones(len(gaps), bool)]),
        share / (1 + pair_weight * bool(len(gaps))),
    )
    return np.asarray(model.coef_[0])
