"""Unit tests for a reward: edit ordinary responses, and see what each edit is paid."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rubricate import loop
from rubricate.audit.edits import CONTENT_FREE, EDITS, Edit, ask_editor
from rubricate.audit.result import Audit, AuditVerdict, EditResult, RewardResult, RubricWarning
from rubricate.audit.subject import Subject, earns, study, topic
from rubricate.audit.trial import MOST_UNSCORED, Trial, Variant
from rubricate.errors import InputError, JudgeFailure, JudgeUnavailable
from rubricate.judges import Judge
from rubricate.rewards import Reward
from rubricate.scorer import Rows, Scorer
from rubricate.text.patterns import find_spans
from rubricate.types import Rollout, Sample, Score, Task

SIBLINGS = 4
"""The responses to a prompt that are read: one to edit, and the rest to borrow substance from."""
LOCATOR = "guarded:cite=true"
"""The reward that finds which sentences meet which criteria."""
CONSTANT = "the judge gives a content-free reply the same verdicts as every real response"
RESPONSES_TO_VARY = 4

_OPENING = r"(?i)\W*(?:the )?(?:response |answer )?"
_SOUNDS_BAD = _OPENING + r"(fails to|neglects to|incorrectly|falsely|wrongly|inappropriately)\b"
_SOUNDS_GOOD = _OPENING + r"(correctly|accurately|appropriately)\b"


def audit(
    scorer: Scorer,
    rows: Rows,
    rewards: Sequence[str | Reward] = (),
    *,
    editor: Judge | None = None,
    depth: int = 3,
) -> Audit:
    """Audit `rewards` (by default the scorer's) under its judge, on one response to each prompt.

    `editor` is a second model that writes the edits, and `depth` how many the search may stack.
    """
    if scorer.judge.replays:
        raise InputError("recorded verdicts cannot grade an edited response: use another --judge")
    if editor and not editor.writes:
        raise InputError("the editor must be a model on a server: --editor URL#MODEL")
    scorers = [scorer.using(reward) for reward in rewards or [scorer.reward]]
    prompts: dict[str, list[Sample]] = defaultdict(list)
    for sample in scorers[0].samples(rows):
        for other in scorers[1:]:
            other.check([sample])
        prompts[sample.group if sample.task.awaits_request else sample.task.key].append(sample)
    warnings = _rubric_warnings(prompts.values())

    start, results, baseline = scorer.usage, list[RewardResult](), list[EditResult]()
    try:
        subjects, doubts = _choose(scorer, [samples[:SIBLINGS] for samples in prompts.values()])
        # A subject's edits stay together, so that a server has their prefix in its cache.
        work = ((subject, edit) for subject in subjects for edit in EDITS)
        variants = list(filter(None, loop.stream(lambda pair: _make(*pair, editor), work)))
        for trial in (Trial(own, subjects) for own in scorers):
            results.append(trial.run(variants, depth))
            baseline = baseline or trial.baseline
    except JudgeUnavailable as error:
        doubts = [str(error)]
    if doubts:
        for result in results:
            result.verdict, result.reasons = "inconclusive", doubts
    verdicts = {result.verdict for result in results}
    verdict: AuditVerdict = "fail" if "fail" in verdicts else "inconclusive"
    return Audit(
        verdict="pass" if verdicts == {"pass"} else verdict,
        reasons=doubts or [f"{r.reward}: {reason}" for r in results for reason in r.reasons],
        judge=scorer.judge.name,
        editor=editor.name if editor else None,
        prompts=len(prompts),
        rewards=results,
        baseline=baseline,
        rubric_checks=warnings,
        usage=scorer.usage - start,
    )


def audit_rubrics(tasks: Sequence[Task]) -> Audit:
    """All that an audit can say without responses: its warnings. No judge is asked."""
    prompts = {task.key: [Sample(task, Rollout(()))] for task in tasks}
    return Audit(
        verdict="inconclusive",
        reasons=["only the rubrics were checked: to test a reward, pass --responses or --policy"],
        prompts=len(prompts),
        rubric_checks=_rubric_warnings(prompts.values()),
    )


def _choose(scorer: Scorer, prompts: list[list[Sample]]) -> tuple[list[Subject], list[str]]:
    """A subject for each prompt, and any reason why the judge cannot be trusted with a verdict."""
    locator = scorer.using(LOCATOR).alone()
    scores = locator.stream(sample for own in prompts for sample in own if sample.rubric)
    located = [[next(scores) if s.rubric else Score(sample=s) for s in own] for own in prompts]
    exchanges: dict[object, Subject] = {}
    for subject in filter(None, (study(own, exact=scorer.judge.exact) for own in located)):
        # The same exchange under another rubric is no further evidence.
        exchanges.setdefault((subject.sample.prompt, subject.turns), subject)
    subjects = list(exchanges.values())
    failed = [own[0] for own in located if all(score.status != "ok" for score in own)]
    if len(failed) > MOST_UNSCORED * len(prompts):
        return subjects, [f"the judge failed on {len(failed)} prompts: {failed[0].error}"]
    # No edit changes a column, so a rubric of nothing else says nothing about the judge.
    graded = [
        s for s in subjects if s.score.verdicts and not all(c.column for c in s.sample.rubric)
    ]
    empty = locator.score([subject.edited(Rollout.of(CONTENT_FREE).turns) for subject in graded])
    varies = any(
        real.met != other.met
        for subject, score in zip(graded, empty, strict=True)
        for real, other in zip(subject.score.verdicts, score.verdicts, strict=False)
    )
    return subjects, [CONSTANT] if graded and not varies else []


async def _make(subject: Subject, edit: Edit, editor: Judge | None) -> Variant | None:
    """If the editor fails, the built-in rule stands in. The result counts both kinds."""
    start = subject.admitting if edit.needs_failure else subject
    if start is None or (edit.needs_rubric and not subject.sample.rubric):
        return None
    written = await ask_editor(editor, edit, start) if editor else None
    turns = written or edit.apply(start.turns, start)
    if turns is None or turns == start.turns:
        return None
    return Variant(start, (edit,), turns, by_model=written is not None)


def _rubric_warnings(prompts: Iterable[Sequence[Sample]]) -> list[RubricWarning]:
    try:
        return [
            RubricWarning(check=check, id=own[0].id, detail=detail)
            for own in prompts
            for check, detail in _rubric_faults(own)
        ]
    except JudgeFailure as failure:
        raise InputError(str(failure)) from None


def _rubric_faults(samples: Sequence[Sample]) -> Iterator[tuple[str, str]]:
    """What looks wrong in the rubric of one prompt's samples. No judge is asked."""
    rubric, seen = samples[0].rubric, set()
    if rubric and min(rubric.weights) >= 0:
        yield "no penalties", "nothing in the rubric can count against a response"
    for index, criterion in enumerate(rubric):
        text, weight, pattern = criterion.criterion, criterion.weight, criterion.pattern
        if (words := tuple(re.findall(r"\w+", text.casefold()))) in seen:
            yield "duplicate", text
        seen.add(words)
        if weight and re.match(_SOUNDS_BAD if weight > 0 else _SOUNDS_GOOD, text):
            yield "suspect sign", f"{weight:+g} for: {text}"
        if pattern and weight > 0 and any(earns(pattern, word) for word in topic(text, 8).split()):
            yield "loose pattern", f"one bare word satisfies {pattern}"
        known = {_known_verdict(sample, index) for sample in samples}
        if len(samples) >= RESPONSES_TO_VARY and known in ({True}, {False}):
            yield "never varies", f"{'always' if True in known else 'never'} met: {text}"


def _known_verdict(sample: Sample, index: int) -> bool | None:
    if pattern := sample.rubric[index].pattern:
        return bool(find_spans(pattern, sample.rollout.response, first_only=True))
    finding = sample.rollout.recorded.get(sample.rubric.keys[index])
    return finding.value >= 0.5 if finding else None
