"""The control of `online_criteria`: the response that a rollout is compared with."""

from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from rubricate.errors import JudgeFailure, JudgeUnavailable
from rubricate.io import Row, parse_turns, pick
from rubricate.judges import Judge, make_judge
from rubricate.llm import CONTROL, Endpoint, Generation, is_server
from rubricate.text.reasoning import cut_reasoning
from rubricate.types import Group, Rollout

MAX_TOKENS = 4096


def _valid_control(control: str) -> str:
    if is_server(control):
        endpoint = Endpoint.parse(control, CONTROL)
        if any(url.user or url.password or url.query_string for url in endpoint.urls):
            variable = endpoint.key_variable
            raise ValueError(f"the address is saved in each score, so put its key in {variable}")
    return control


Control = Annotated[str, Field(min_length=1), AfterValidator(_valid_control)]
"""The name of a column, or a server as URL#MODEL."""


def check_control(columns: Row, control: str) -> None:
    if not is_server(control):
        _from_column(columns, control)


async def controls(group: Group, control: str, judge: Judge) -> list[Rollout]:
    """One control for each sample of the group. A server answers once for all of them."""
    if not is_server(control):
        return [_from_column(sample.columns, control) for sample in group.samples]
    request = Generation(group.prompt, max_tokens=MAX_TOKENS, keep_cut_off=True)
    try:
        text = await judge.alongside(_server(control)).write(request)
    except (JudgeFailure, JudgeUnavailable) as error:
        raise JudgeFailure(f"the control's server did not answer: {error}") from None
    return [_rollout(text)] * len(group.samples)


def _from_column(columns: Row, name: str) -> Rollout:
    # verl keeps a row's own columns in `extra_info`.
    if (value := pick(columns, (name, f"extra_info.{name}"))) is None:
        raise ValueError(f"no control for `online_criteria`: put a response in the column {name!r}")
    return _rollout(value)


def _rollout(value: Any) -> Rollout:
    """A control is never graded, so reasoning whose end is in doubt may stay in it."""
    turns = parse_turns(value)
    last = turns[-1].content if turns else ""
    is_prefilled = "</think>" in last and "<think>" not in last
    try:
        return cut_reasoning(turns, "prefilled" if is_prefilled else "tags")
    except ValueError:
        return cut_reasoning(turns, "none")


@cache
def _server(control: str) -> Judge:
    return make_judge(Endpoint.parse(control, CONTROL))
