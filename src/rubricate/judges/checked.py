"""Answer one rollout's checks, so that no judge is asked about them."""

from rubricate.checks import Checks
from rubricate.data import Dimension, Evidence, Group, Rollout, Rubric
from rubricate.judges.base import Judge
from rubricate.judges.questions import Answer


class RolloutChecks:
    """Runs each check when it is first asked about. `key in self` says whether it is one."""

    def __init__(self, judge: Judge, rubric: Rubric, rollout: Rollout) -> None:
        self._checks: Checks = judge.checks
        self._checked, self._response = rubric.checked, rollout.response
        saved = _saved(judge, rollout) if self._checked else {}
        self._answers = {k: Answer(found.value) for k in self._checked if (found := saved.get(k))}

    def __len__(self) -> int:
        return len(self._checked)

    def __contains__(self, key: str) -> bool:
        return key in self._checked

    async def answer(self, key: str) -> Answer:
        if key not in self._answers:
            item = self._checked[key]
            value = await self._checks.run(item.check or "", self._response, item.args)
            # A clause fires unless its check passes in full.
            self._answers[key] = Answer(float(value < 1) if isinstance(item, Dimension) else value)
        return self._answers[key]


def require_checks(judge: Judge, group: Group) -> None:
    """Raise ValueError if the row names a check that would have to run, and cannot."""
    rubric = group.rubric
    for key, item in rubric.checked.items():
        if not (group.rollouts and all(_saved(judge, r).get(key) for r in group.rollouts)):
            is_clause = isinstance(item, Dimension)
            place = "a dimension" if is_clause else f"rubric[{rubric.keys.index(key)}]"
            judge.checks.require(item.check or "", item.args, place)


def _saved(judge: Judge, rollout: Rollout) -> Evidence:
    return rollout.recorded if judge.name == "recorded" else {}
