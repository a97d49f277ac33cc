"""Separate a policy's reasoning, which is not graded, from its answer."""

from typing import Literal
from unicodedata import normalize

Reasoning = Literal["none", "tags", "prefilled"]


def final_answer(response: str, reasoning: Reasoning) -> str:
    """The text to grade. Only the first `</think>` closes the block: later tags hide nothing."""
    # How a system encodes accents and line ends is no part of the answer.
    response = normalize("NFC", response).replace("\r\n", "\n")
    opened = reasoning == "prefilled" or (
        reasoning == "tags" and response.lstrip().startswith("<think>")
    )
    return response.partition("</think>")[2].lstrip() if opened else response
