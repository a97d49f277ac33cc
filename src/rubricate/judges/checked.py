"""Answer one rollout's checks, so that no judge is asked about them."""

from rubricate.data import Dimension, Rollout, Rubric
from rubricate.data.evidence import FAILURE
from rubricate.errors import InputError, JudgeFailure
from rubricate.judges.base import Judge
from rubricate.judges.questions import Answer


class RolloutChecks:
    """Runs each check when it is first asked about. `key in self` says whether it is one."""

    def __init__(self, judge: Judge, rubric: Rubric, rollout: Rollout) -> None:
        self._checks, self._rubric, self._response = judge.checks, rubric, rollout.response
        self._saved = rollout.recorded if replays(judge) else {}
        self._answers: dict[str, Answer] = {}

    def __len__(self) -> int:
        return len(self._rubric.checked)

    def __contains__(self, key: str) -> bool:
        return key in self._rubric.checked

    async def answer(self, key: str) -> Answer:
        if failure := self._saved.get(FAILURE):
            raise JudgeFailure(
                str(failure.reason), "response" if failure.label == "response" else "judge"
            )
        if saved := self._saved.get(key):
            return Answer(saved.value)
        if key not in self._answers:
            item = self._rubric.checked[key]
            try:
                self._checks.require(item.check or "", item.args, _place(self._rubric, key))
            except ValueError as error:
                raise InputError(str(error)) from None
            value = await self._checks.run(item.check or "", self._response, item.args)
            # A clause fires unless its check passes in full.
            self._answers[key] = Answer(float(value < 1) if isinstance(item, Dimension) else value)
        return self._answers[key]


def require_checks(judge: Judge, rubric: Rubric) -> None:
    """Raise ValueError if it names a check that cannot run. A replay may need none to."""
    for key, item in () if replays(judge) else rubric.checked.items():
        judge.checks.require(item.check or "", item.args, _place(rubric, key))


def _place(rubric: Rubric, key: str) -> str:
    return f"rubric[{rubric.keys.index(key)}]" if key in rubric.keys else "a dimension"


def replays(judge: Judge) -> bool:
    return judge.name == "recorded"
