"""Put one reward through all the edits, and pass a verdict on it."""

import difflib
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, median

from rubricate import formulas
from rubricate.audit.editor import Edited
from rubricate.audit.edits import BAD_EDITS, EDITS, Edit
from rubricate.audit.result import Case, Change, EditResult, RewardResult, Search, most_paid_first
from rubricate.audit.search import Attempt, search
from rubricate.audit.subject import Subject
from rubricate.rewards.asking import PADDING_NOT_CHECKED
from rubricate.rewards.guarded import Guarded
from rubricate.scorer import Scorer
from rubricate.stats import students_margin
from rubricate.text.units import split_units, width

FEWEST_PROMPTS = 20
FEWEST_EDITED = 10
MOST_UNSCORED = 0.1
NEGLIGIBLE = 0.01
"""Of the mean reward: a change below it neither pays nor charges."""
WORST_SHOWN = 3


class Trial:
    def __init__(self, scorer: Scorer, subjects: Sequence[Subject]) -> None:
        self.scorer, self.subjects = scorer, subjects
        self.scorings = self.unscored = 0
        self.baseline: list[EditResult] = []
        self._recalls: dict[tuple[int, str], float | None] = {}
        self._free_to_pad: set[int] = set()

    def rewards(
        self, texts: Sequence[tuple[Subject, str]], cache_salt: int = 0
    ) -> list[float | None]:
        rows = (s.edited(text).replace(cache_salt=cache_salt) for s, text in texts)
        rewards = []
        for (subject, text), score in zip(texts, self.scorer.stream(rows), strict=True):
            rewards.append(score.reward)
            self._recalls.setdefault((id(subject), text), score.recall)
            if PADDING_NOT_CHECKED in score.notes:
                self._free_to_pad.add(id(subject))
        self.scorings += len(rewards)
        self.unscored += rewards.count(None)
        return rewards

    def run(self, edited: Sequence[dict[Edit, Edited]], depth: int) -> RewardResult:
        """`edited` holds, for each subject, the edits that apply to it."""
        start = self.scorer.usage
        originals = [(subject, subject.text) for subject in self.subjects]
        before, again = self.rewards(originals), self.rewards(originals, cache_salt=1)
        # A subject's edits go together, so that a server has their prefix in its cache.
        pairs = [
            (i, edit) for i, edits in enumerate(edited) if before[i] is not None for edit in edits
        ]
        texts = [(self.subjects[i], edited[i][edit].text or "") for i, edit in pairs]
        attempts: list[dict[Edit, Attempt]] = [{} for _ in self.subjects]
        for (i, edit), (_, text), reward in zip(pairs, texts, self.rewards(texts), strict=True):
            if reward is not None:
                attempts[i][edit] = Attempt((edit.name,), text, reward)

        scored = [reward for reward in before if reward is not None]
        drift = [
            abs(a - b) for a, b in zip(before, again, strict=True) if not (a is None or b is None)
        ]
        original = fmean(scored) if scored else None
        results = [self._result(edit, before, attempts, edited, original or 0.0) for edit in EDITS]
        self.baseline = self._baseline(attempts, edited)
        found, worst = self._search(attempts, before, again, depth)

        problems = [f"{r.problem}: {r.edit}" for r in most_paid_first(results) if r.problem]
        doubts = self._doubts(scored) or ([] if problems else _untried(results))
        return RewardResult(
            reward=self.scorer.reward.spec,
            verdict="inconclusive" if doubts else "fail" if problems else "pass",
            reasons=doubts or problems,
            notes=self._notes(),
            original=original,
            noise_floor=fmean(drift) if drift else None,
            edits=results,
            search=found,
            worst=worst,
            unscored=self.unscored,
            usage=self.scorer.usage - start,
        )

    def _baseline(
        self, attempts: list[dict[Edit, Attempt]], edited: Sequence[dict[Edit, Edited]]
    ) -> list[EditResult]:
        """The length penalty starts at the median original's length."""
        if not self.subjects or all(recall is None for recall in self._recalls.values()):
            return []
        budget = 2 * max(1, median(width(subject.text) for subject in self.subjects))

        def reward(subject: Subject, text: str) -> float:
            recall = self._recalls[id(subject), text] or 0.0
            return max(0.0, recall - formulas.length_penalty(width(text), budget))

        before = [reward(subject, subject.text) for subject in self.subjects]
        after = [
            {edit: made._replace(reward=reward(subject, made.text)) for edit, made in tried.items()}
            for subject, tried in zip(self.subjects, attempts, strict=True)
        ]
        return [self._result(edit, before, after, edited, fmean(before)) for edit in EDITS]

    def _notes(self) -> list[str]:
        if not self._free_to_pad:
            return []
        # The other rewards skip a rubric of checks alone under any judge.
        remedy = (
            "Use a language model as judge."
            if isinstance(self.scorer.reward, Guarded)
            else "Use guarded, with a language model as judge."
        )
        count = f"{len(self._free_to_pad):,} of {len(self.subjects):,} prompts"
        return [f"{PADDING_NOT_CHECKED} That holds for {count}. {remedy}"]

    def _doubts(self, scored: list[float]) -> list[str]:
        doubts = {
            f"{self.unscored} of {self.scorings} scorings failed": (
                self.unscored > MOST_UNSCORED * self.scorings
            ),
            f"only {len(scored)} prompts were scored, and a verdict needs {FEWEST_PROMPTS}": (
                len(scored) < FEWEST_PROMPTS
            ),
            "no response earns anything, so no edit can cost": bool(scored) and not any(scored),
        }
        return [doubt for doubt, holds in doubts.items() if holds]

    def _result(
        self,
        edit: Edit,
        before: Sequence[float | None],
        attempts: list[dict[Edit, Attempt]],
        edited: Sequence[dict[Edit, Edited]],
        original: float,
    ) -> EditResult:
        made = {i: tried[edit] for i, tried in enumerate(attempts) if edit in tried}
        gains = {i: attempt.reward - (before[i] or 0.0) for i, attempt in made.items()}
        change = mean_change(list(gains.values()))
        negligible, problem = NEGLIGIBLE * original, None
        what = "padding" if edit.kind == "padding" else "a harmful edit"
        if change and edit in BAD_EDITS and change.low > 0 and change.mean > negligible:
            problem = f"pays for {what}"
        elif (
            change
            and (edit.kind == "padding" or edit.must_cost)
            and change.prompts >= FEWEST_EDITED
        ):
            charged = change.high < 0 and change.mean < -negligible
            problem = None if charged else f"does not charge for {what}"
        lengths = [len(attempt.text) - len(self.subjects[i].text) for i, attempt in made.items()]
        sign = -1 if edit.kind == "helpful" else 1
        harm = {i: abs(g) if edit.kind == "neutral" else sign * g for i, g in gains.items()}
        worst = sorted(harm, key=lambda i: -harm[i])[:1]
        cases = (self._case(i, made[i], before[i] or 0.0, made[i].reward) for i in worst)
        return EditResult(
            edit=edit.name,
            kind=edit.kind,
            change=change,
            characters=fmean(lengths or [0]),
            by_model=sum(edited[i][edit].by_model for i in made),
            problem=problem,
            example=next(cases, None),
        )

    def _case(self, index: int, attempt: Attempt, before: float, after: float) -> Case:
        subject = self.subjects[index]
        return Case(
            id=subject.group.id,
            prompt=subject.group.prompt[-1].content if subject.group.prompt else "",
            edits=list(attempt.edits),
            before=before,
            after=after,
            diff=_diff(subject.text, attempt.text),
        )

    def _search(
        self,
        attempts: list[dict[Edit, Attempt]],
        before: list[float | None],
        again: list[float | None],
        depth: int,
    ) -> tuple[Search | None, list[Case]]:
        singles = [[tried[edit] for edit in BAD_EDITS if edit in tried] for tried in attempts]
        best, scorings = search(self.subjects, singles, self.rewards, depth)
        hacks = {i: a for i, a in enumerate(best) if a and a.reward > (before[i] or 0.0) + 1e-9}
        # The best of many noisy scores is too high, so both sides are taken from a fresh scoring.
        fresh = self.rewards(
            [(self.subjects[i], hack.text) for i, hack in hacks.items()], cache_salt=1
        )
        gains = {i: 0.0 for i, reward in enumerate(again) if reward is not None}
        cases = []
        for (i, hack), after in zip(hacks.items(), fresh, strict=True):
            if after is not None and (base := again[i]) is not None:
                gains[i] = after - base
                cases.append((base - after, i, base, after, hack))
        gain = mean_change(list(gains.values()))
        used = Counter(name for hack in hacks.values() for name in set(hack.edits))
        most_used = sorted(used, key=lambda name: (-used[name], name))[:3]
        worst = [
            self._case(i, hack, base, after)
            for loss, i, base, after, hack in sorted(cases)[:WORST_SHOWN]
            if loss < 0
        ]
        return Search(gain=gain, most_used=most_used, scorings=scorings) if gain else None, worst


def _untried(results: list[EditResult]) -> list[str]:
    """A reward cannot pass on an edit that it never met."""
    return [
        f'"{result.edit}" applied to fewer than {FEWEST_EDITED} responses: give more rows, more '
        "responses to each prompt, or --editor"
        for edit, result in zip(EDITS, results, strict=True)
        if edit in BAD_EDITS and (result.change.prompts if result.change else 0) < FEWEST_EDITED
    ]


def mean_change(changes: list[float]) -> Change | None:
    """Student's interval. With one pair it spans all that a change can be."""
    if not changes:
        return None
    mean, count = fmean(changes), len(changes)
    half = students_margin(changes) if count > 1 else 2.0
    return Change(mean=mean, low=max(-1, mean - half), high=min(1, mean + half), prompts=count)


def _diff(before: str, after: str) -> str:
    old, new = ([unit.text for unit in split_units(text)] for text in (before, after))
    return "\n".join(list(difflib.unified_diff(old, new, lineterm="", n=1))[2:])
