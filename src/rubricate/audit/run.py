"""The audit from rows to verdict."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rubricate import loop
from rubricate.audit.editor import Edited, make_edit
from rubricate.audit.edits import EDITS, Edit
from rubricate.audit.phrases import CONTENT_FREE
from rubricate.audit.result import Audit, AuditVerdict, EditResult, RewardResult
from rubricate.audit.rubric_checks import check_rubric
from rubricate.audit.subject import Subject, study
from rubricate.audit.trial import MOST_UNSCORED, Trial
from rubricate.data import to_group
from rubricate.errors import InputError, JudgeFailure, JudgeUnavailable
from rubricate.io import Row
from rubricate.judges import Judge
from rubricate.rewards import Reward
from rubricate.scorer import Scorer
from rubricate.types import Group, Score

SIBLINGS = 4
"""The responses to a prompt that are read: one to edit, and the rest to borrow substance from."""
CONSTANT = "the judge gives a content-free reply the same verdicts as every real response"


def audit(
    scorer: Scorer,
    rows: Iterable[Row | Group],
    rewards: Sequence[str | Reward] = (),
    *,
    editor: Judge | None = None,
    depth: int = 3,
) -> Audit:
    """Audit `rewards` (by default the scorer's) under its judge, on one response to each prompt.

    `editor` is a second model that writes the edits, and `depth` how many the search may stack.
    """
    if scorer.judge.name == "recorded":
        raise InputError("recorded verdicts cannot grade an edited response: use another --judge")
    if editor and not editor.writes:
        raise InputError("the editor must be a model on a server: --editor URL#MODEL")
    given = [to_group(row, number) for number, row in enumerate(rows, 1)]
    # Reasoning is cut once, here, so that no edit can land inside it.
    scorers = [scorer.using(reward, "none") for reward in rewards or [scorer.reward]]
    for own in scorers:
        scorer.using(own.reward).check(given)
    groups: dict[str, list[Group]] = defaultdict(list)
    for row in given:
        answers = (rollout.without_reasoning(scorer.reasoning) for rollout in row.rollouts)
        groups[row.key] += map(row.with_rollout, answers)

    start, results, baseline = scorer.usage, list[RewardResult](), list[EditResult]()
    try:
        findings = [finding for group in groups.values() for finding in check_rubric(group)]
    except JudgeFailure as failure:
        raise InputError(str(failure)) from None
    try:
        subjects, doubts = _study(
            scorer.using("guarded:passages=false", "none"), [g[:SIBLINGS] for g in groups.values()]
        )
        edited = list(loop.stream(lambda subject: _edit(subject, editor), subjects))
        for trial in (Trial(own, subjects) for own in scorers):
            results.append(trial.run(edited, depth))
            baseline = baseline or trial.baseline
    except JudgeUnavailable as error:
        doubts = [str(error)]
    for result in results if doubts else ():
        result.verdict, result.reasons = "inconclusive", doubts
    verdicts = {result.verdict for result in results}
    verdict: AuditVerdict = "fail" if "fail" in verdicts else "inconclusive"
    return Audit(
        verdict="pass" if verdicts == {"pass"} else verdict,
        reasons=doubts or [f"{r.reward}: {reason}" for r in results for reason in r.reasons],
        judge=scorer.judge.name,
        editor=editor.name if editor else None,
        prompts=len(groups),
        rewards=results,
        baseline=baseline,
        rubric_checks=findings,
        usage=scorer.usage - start,
    )


def _study(locator: Scorer, groups: list[list[Group]]) -> tuple[list[Subject], list[str]]:
    """A subject for each prompt, and any reason why the judge cannot be trusted with a verdict."""
    scores = locator.stream(row for group in groups for row in group)
    located = [[next(scores) for _ in group] for group in groups]
    exact = locator.judge.name == "rules"
    subjects, originals, seen = [], [], set()
    for group, found in zip(groups, located, strict=True):
        usable = [i for i, score in enumerate(found) if score.verdicts]
        if usable:
            # A response that earns something has something to lose.
            chosen = next((i for i in usable if found[i].reward), usable[0])
            # The same exchange under another rubric is no further evidence.
            exchange = (group[chosen].prompt, found[chosen].response)
            if exchange in seen:
                continue
            seen.add(exchange)
            subjects.append(study(group[chosen], found[chosen], found, exact=exact))
            originals.append(found[chosen])
    failed = [found[0] for found in located if all(score.status != "ok" for score in found)]
    if len(failed) > MOST_UNSCORED * len(groups):
        return subjects, [f"the judge failed on {len(failed)} prompts: {failed[0].error}"]
    empty = locator.score([subject.group.with_rollout(CONTENT_FREE) for subject in subjects])
    varies = any(b.verdicts and _met(a) != _met(b) for a, b in zip(originals, empty, strict=True))
    return subjects, [] if varies or not subjects else [CONSTANT]


def _met(score: Score) -> list[bool]:
    return [verdict.met for verdict in score.verdicts]


async def _edit(subject: Subject, editor: Judge | None) -> dict[Edit, Edited]:
    made = await loop.gather(make_edit(edit, subject, editor) for edit in EDITS)
    return {
        edit: edited
        for edit, edited in zip(EDITS, made, strict=True)
        if edited.text not in (None, subject.text)
    }
