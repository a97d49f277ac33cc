"""The control of `online_criteria`: the response that a rollout is compared with."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from rubricate.data import Group, Rollout, final_answer, parse_rollout, pick
from rubricate.errors import JudgeFailure, JudgeUnavailable
from rubricate.judges import Generation, Judge, is_server

KEY = "RUBRICATE_POLICY_API_KEY"
MAX_TOKENS = 4096


def _valid_control(control: str) -> str:
    if is_server(control):
        address, _, model = control.partition("#")
        if not model:
            raise ValueError("a control's server needs the name of its model: URL#MODEL")
        if "@" in address or "?" in address:
            raise ValueError(f"the address is saved in each score, so put its key in {KEY}")
    return control


Control = Annotated[str, Field(min_length=1), AfterValidator(_valid_control)]
"""The name of a column, or a server as URL#MODEL."""


def control_column(row: Group, control: str | None) -> dict[str, Any]:
    """The row's columns, cut down to its control. verl keeps them in `extra_info`."""
    if control is None or is_server(control):
        return {}
    value = pick(row.columns, (control, f"extra_info.{control}"))
    return {} if value is None else {control: value}


def check_control(row: Group, control: str) -> None:
    if not is_server(control):
        _from_column(row, control)


async def controls(rows: Sequence[Group], control: str, judge: Judge) -> list[Rollout]:
    """One for each row of a group. A server answers once for all of them."""
    if not is_server(control):
        return [_from_column(row, control) for row in rows]
    request = Generation(rows[0].prompt, max_tokens=MAX_TOKENS, keep_cut_off=True)
    try:
        text = await judge.alongside(_server(control)).write(request)
    except (JudgeFailure, JudgeUnavailable) as error:
        said = str(error).replace("RUBRICATE_API_KEY", KEY).replace("--judge", "online_criteria")
        raise JudgeFailure(f"the control's server did not answer: {said}") from None
    return [_answer(Rollout.of(text))] * len(rows)


def _from_column(row: Group, name: str) -> Rollout:
    if not (column := control_column(row, name)):
        raise ValueError(f"no control for `online_criteria`: put a response in the column {name!r}")
    return _answer(parse_rollout(column[name]))


def _answer(control: Rollout) -> Rollout:
    """It is never graded, so where its reasoning ends can be guessed."""
    opened = "</think>" in control.reply and "<think>" not in control.reply
    return control.with_reply(final_answer(control.reply, "prefilled" if opened else "tags"))


@cache
def _server(control: str) -> Judge:
    from rubricate.judges.server import ServerJudge

    address, _, model = control.partition("#")
    return ServerJudge(address, model, key_from=(KEY,))
