"""Separate a policy's reasoning, which is not graded, from its answer."""

from typing import Literal
from unicodedata import normalize

import regex

Reasoning = Literal["none", "tags", "prefilled"]

_PILED_ACCENTS = regex.compile(r"\p{M}{64}")  # Ordering these takes quadratic time.


def final_answer(response: str, reasoning: Reasoning) -> str:
    """The text to grade. Only the first `</think>` closes the block: later tags hide nothing."""
    # How a system encodes accents and line ends is no part of the answer.
    response = response.replace("\r\n", "\n")
    if not response.isascii() and not _PILED_ACCENTS.search(response):
        response = normalize("NFC", response)
    opened = reasoning == "prefilled" or (
        reasoning == "tags" and response.lstrip().startswith("<think>")
    )
    return response.partition("</think>")[2].lstrip() if opened else response
