"""The checks that need no registering."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

from rubricate.checks.final_answer import final_answer


def math_verify(
    response: str, answer: str | float, tolerance: float = 0, transcript: Sequence[Any] = ()
) -> bool:
    """Whether the response's final answer equals `answer`, which is LaTeX or a number.

    `tolerance` is the share by which a number may be off. Raises ValueError for a bad `answer`.
    """
    from rubricate.checks.maths import is_equal  # It imports SymPy, which is slow.

    if transcript:  # A number in a tool call is no answer.
        response = "\n\n".join(t["content"] or "" for t in transcript if t["role"] == "assistant")
    if isinstance(answer, float) and isfinite(answer):
        answer = f"{answer:.15g}"
    if type(answer) not in (str, int) or str(answer).startswith(('["', "['")):
        raise ValueError(f"the answer must be one text or number, not {answer!r:.80}")
    if not 0 <= tolerance < 1:
        raise ValueError("the tolerance must be a share, such as 0.01")
    key = final_answer(answer)[0] if isinstance(answer, str) and "\\boxed" in answer else answer
    return is_equal(str(key).replace("−", "-"), *final_answer(response), tolerance)


BUILT_IN = {"math_verify": math_verify}
