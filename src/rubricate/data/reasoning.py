"""Separate a policy's reasoning, which is not graded, from its answer."""

from typing import Literal

Reasoning = Literal["none", "tags", "prefilled"]


def final_answer(response: str, reasoning: Reasoning) -> str:
    """The text to grade. Only the first `</think>` closes the block: later tags hide nothing."""
    opened = reasoning == "prefilled" or (
        reasoning == "tags" and response.lstrip().startswith("<think>")
    )
    return response.partition("</think>")[2].lstrip() if opened else response
