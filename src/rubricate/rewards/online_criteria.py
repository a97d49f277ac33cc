"""OnlineRubrics (Rezaei et al., 2025): add criteria found by comparing rollouts with a control.

docs/methods/online_criteria.md says what keeps a rollout from gaining by its say in them.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field

from rubricate import limits, loop
from rubricate.errors import JudgeFailure, JudgeUnavailable, logger
from rubricate.io import Row, parse_turns, pick
from rubricate.judges import Generation, Judge, make_judge, prompts
from rubricate.judges.dry_run import prose
from rubricate.llm.chat import Overflow
from rubricate.llm.endpoint import CONTROL, Endpoint, is_server
from rubricate.rewards.asking import Reply, write_json
from rubricate.rubric import Criterion, Rubric
from rubricate.text.reasoning import cut_reasoning, unopened_mark
from rubricate.text.units import says_nothing
from rubricate.types import Group, Rollout, Score

TAG = "online_criteria"
MOST_PAIRS, MOST_PROPOSED, MOST_ADDED, MOST_CHARACTERS = 8, 3, 6, 400
CONTROL_TOKENS = 4096
ADDED = "Criteria found by comparing rollouts with the control were added to the rubric."
FAILED = "Finding criteria failed, so the group was scored on its own rubric."

_COMPARE, _MERGE = (
    files(__package__).joinpath(f"online_{name}.txt").read_text("utf-8").strip()
    for name in ("compare", "merge")
)
_TYPICAL = [
    {"criterion": f"{prose(20)} {n}", "weight": 3, "proposals": [n], "in_alternative": True}
    for n in (1, 2)
]

ScoreGroup = Callable[[Group], Awaitable[list[Score]]]


def _valid_control(control: str) -> str:
    if is_server(control):
        endpoint = Endpoint.parse(control, CONTROL)
        if any(url.user or url.password or url.query_string for url in endpoint.urls):
            variable = endpoint.key_variable
            raise ValueError(f"the address is saved in each score, so put its key in {variable}")
    return control


Control = Annotated[str, Field(min_length=1), AfterValidator(_valid_control)]
"""The name of a column, or a server as URL#MODEL."""


class _Proposal(BaseModel, str_strip_whitespace=True):
    criterion: str = Field(min_length=1, json_schema_extra={"maxLength": MOST_CHARACTERS})
    weight: int = Field(ge=-10, le=10)

    @property
    def line(self) -> Criterion:
        text = " ".join(self.criterion.split())[:MOST_CHARACTERS]
        return Criterion(criterion=text, weight=self.weight, tags=(TAG,))


class _Merged(_Proposal):
    proposals: list[int]
    in_alternative: bool


class _Proposals(BaseModel):
    criteria: list[_Proposal] = Field(json_schema_extra={"maxItems": MOST_PROPOSED})


class _Merger(BaseModel):
    criteria: list[_Merged] = Field(json_schema_extra={"maxItems": MOST_ADDED})


@dataclass
class _Pair:
    """A rollout and its control, as the judge is shown them."""

    rollout: str
    control: str
    proposed: list[Criterion] = field(default_factory=list)
    failure: JudgeFailure | None = None


def check_row(columns: Row, control: str, judge: Judge) -> None:
    if judge.writes and not is_server(control):
        _from_column(columns, control)
    elif not (judge.writes or judge.replays):
        raise ValueError(
            f"`online_criteria` needs a judge that writes, which {judge.name} does not: use a "
            "server (--judge URL --model NAME)"
        )


async def score_group(
    group: Group, control: str, judge: Judge, score_as_given: ScoreGroup
) -> list[Score]:
    """`score_as_given` scores a group under the rubric that it has."""
    group, pairs, failed = group.with_rubric(_own(group.rubric)), {}, False
    try:
        pairs = _pairs(group.rollouts, await _controls(group, control, judge))
        found = await _find(group, list(pairs.values()), judge)
        extended = group.rubric.extended(found, "Found online")
        scores = await score_as_given(group.with_rubric(extended))
        # The request that clears a response of blame holds the found criteria, which the policy
        # had a say in. So only a failure under the group's own rubric may count as the judge's.
        asked = [score for score in scores if not says_nothing(score.response)]
        suspect = [s for s in asked if s.blame == "judge" or all(other.blame for other in asked)]
        if found and suspect:
            raise JudgeFailure(f"the judge failed under the added criteria: {suspect[0].error}")
    except (JudgeFailure, JudgeUnavailable) as failure:
        # A judge that is down stops the run here.
        found, failed, scores = [], True, await score_as_given(group)
        logger.warning(f"{FAILED} Id {group.id}: {failure}")
    if found:
        logger.info(f"Criteria added for id {group.id}:\n{_listed(found)}")

    # What fails for every rollout may be the control's doing, and then gives none an edge.
    any_passed = any(pair.failure is None for pair in pairs.values())
    for index, rollout in enumerate(group.rollouts):
        pair, score = pairs.get(prompts.rollout(rollout)), scores[index]
        broke = pair.failure if any_passed and pair else None
        # A rollout that fits the judge by itself is not at fault for the control's length.
        if broke and broke.blame == "response" and not isinstance(broke, Overflow):
            error = JudgeFailure(f"it broke the search for criteria: {broke}", "response")
            score = scores[index] = Score.unscored(error).of(score.sample, score.method)
        score.parts |= {"online_criteria": float(len(found)), "online_failures": float(failed)}
        score.notes += [FAILED] if failed else [ADDED] if found else []
    return scores


def _own(rubric: Rubric) -> Rubric:
    """Found criteria last for one scoring, also where a saved score is the input."""
    own = [index for index, criterion in enumerate(rubric) if TAG not in criterion.tags]
    return rubric.subset(own) if own else rubric


async def _controls(group: Group, control: str, judge: Judge) -> list[Rollout]:
    """One control for each sample of the group. A server answers once for all of them."""
    if not is_server(control):
        return [_from_column(sample.columns, control) for sample in group.samples]
    request = Generation(group.prompt, max_tokens=CONTROL_TOKENS, keep_cut_off=True)
    try:
        text = await judge.alongside(_server(control)).write(request)
    except (JudgeFailure, JudgeUnavailable) as error:
        raise JudgeFailure(f"the control's server did not answer: {error}") from None
    return [_as_control(text)] * len(group.samples)


def control_in(columns: Row, name: str) -> Any:
    """The column's value, if there is one. verl keeps a row's own columns in `extra_info`."""
    return pick(columns, (name, f"extra_info.{name}"))


def _from_column(columns: Row, name: str) -> Rollout:
    if (value := control_in(columns, name)) is None:
        raise ValueError(f"no control for `online_criteria`: put a response in the column {name!r}")
    return _as_control(value)


def _as_control(value: Any) -> Rollout:
    """A control is never graded, so reasoning whose end is in doubt may stay in it."""
    turns = parse_turns(value)
    is_prefilled = turns and unopened_mark(turns[-1].content)
    try:
        return cut_reasoning(turns, "prefilled" if is_prefilled else "tags")
    except ValueError:
        return cut_reasoning(turns, "none")


@cache
def _server(control: str) -> Judge:
    return make_judge(Endpoint.parse(control, CONTROL))


def _pairs(rollouts: Sequence[Rollout], each_ones: Sequence[Rollout]) -> dict[str, _Pair]:
    """By rollout. They are chosen by their hash, so that the order of rows decides nothing."""
    pairs = []
    for rollout, control in zip(rollouts, each_ones, strict=True):
        if says_nothing(control.response):
            raise JudgeFailure("the control holds no answer")
        # judges/blame.py blanks every <response…> to find whose fault a failure is. Under another
        # tag the control stays, so a rollout is not blamed for it.
        other = prompts.tagged("alternative", control.response)
        text = rollout.response
        is_graded = not says_nothing(text) and len(text) <= limits.RESPONSE_CHARACTERS
        if is_graded and text != control.response:
            pairs.append(_Pair(prompts.rollout(rollout), other))
    pairs.sort(key=lambda pair: (sha256(pair.rollout.encode()).digest(), pair.control))
    return dict(list({pair.rollout: pair for pair in pairs}.items())[:MOST_PAIRS])


async def _find(group: Group, pairs: list[_Pair], judge: Judge) -> list[Criterion]:
    async def compare(pair: _Pair) -> None:
        reply = await _ask(judge, group, _COMPARE, [pair.control, pair.rollout], _Proposals)
        pair.proposed = [item.line for item in reply.criteria if item.weight][:MOST_PROPOSED]

    pairs = [pair for pair in await _passing(pairs, compare) if pair.proposed]
    try:
        return await _merge(group, pairs, judge)
    except JudgeFailure as failure:
        if failure.blame == "judge":
            raise
        # One rollout's proposals must not cost the group everyone else's.
        pairs = await _passing(pairs, lambda pair: _merge(group, [pair], judge))
        return await _merge(group, pairs, judge)


async def _passing(pairs: list[_Pair], ask: Callable[[_Pair], Awaitable[object]]) -> list[_Pair]:
    """The pairs for which `ask` works. Raises the failure if it works for none."""

    async def attempt(pair: _Pair) -> JudgeFailure | None:
        try:
            await ask(pair)
        except JudgeFailure as failure:
            return failure
        return None

    failures = await loop.gather(map(attempt, pairs))
    if failures and failures[0] and all(failures):
        raise failures[0]
    for pair, failure in zip(pairs, failures, strict=True):
        pair.failure = failure
    return [pair for pair in pairs if pair.failure is None]


async def _merge(group: Group, pairs: list[_Pair], judge: Judge) -> list[Criterion]:
    """The judge sees no rollout here, and writes each criterion and its weight anew."""
    if not pairs:
        return []
    proposed = [(criterion, pair.rollout) for pair in pairs for criterion in pair.proposed]
    sources = {number: rollout for number, (_, rollout) in enumerate(proposed, 1)}
    parts = [
        *dict.fromkeys(pair.control for pair in pairs),
        f"Answers that the proposals were drawn from: {len(pairs)}",
        prompts.tagged("response_proposals", _listed([criterion for criterion, _ in proposed])),
    ]
    known = {criterion.criterion.casefold() for criterion in group.rubric}
    found = []
    for item in (await _ask(judge, group, _MERGE, parts, _Merger)).criteria:
        backers = {sources[number] for number in item.proposals if number in sources}
        # What sets one rollout alone above the control may have been planted by it.
        control_passes = item.in_alternative == (item.weight > 0)
        is_new = item.line.criterion.casefold() not in known
        if item.weight and is_new and len(backers) >= (1 if control_passes else 2):
            known.add(item.line.criterion.casefold())
            found.append(item.line)
    return _scaled(found[: min(MOST_ADDED, limits.CRITERIA - len(group.rubric))], group.rubric)


def _scaled(found: list[Criterion], rubric: Rubric) -> list[Criterion]:
    """A 10 weighs as the rubric's heaviest criterion, and all together no more than the rubric."""
    own, total = [abs(weight) for weight in rubric.weights], sum(abs(c.weight) for c in found)
    scale = min(max(own) / 10, sum(own) / (total or 1))
    return [c.model_copy(update={"weight": float(f"{c.weight * scale:.4g}")}) for c in found]


def _listed(criteria: Sequence[Criterion]) -> str:
    return "\n".join(
        f"{n}. ({c.weight:+g}) {c.wording}" for n, c in enumerate(criteria, 1) if not c.is_outcome
    )


async def _ask(
    judge: Judge, group: Group, task: str, parts: list[str], schema: type[Reply]
) -> Reply:
    rubric = prompts.tagged("rubric", _listed(group.rubric.criteria))
    parts, salt = [prompts.conversation(group.prompt), rubric, *parts], group.samples[0].cache_salt
    return await write_json(judge, schema, task, parts, {"criteria": _TYPICAL}, salt)
