"""The checks that need no registering."""

import re
from typing import Any

_ARITHMETIC = re.compile(r"[\d\s.+\-*/()eE]+")
_LATEX = r"\$\$.*?\$\$|\$[^$\n]*\$|\\[\[(](?:(?!\\[\[(]).)*?\\[\])]|\\boxed\{[^}]*"
_STOP_IN_LATEX = re.compile(r"(?<!\\right)(?<!\.)\.(?=\s*(?:[$}]|\\[\])]))")
# LaTeX is matched only so that the search steps over it: a comma there would change the maths.
_FRACTION_OR_POWER = re.compile(
    rf"{_LATEX}|(?P<plain>\d[/^]-?\d+\)?)(?=[*.!?;。！]+(?:\s|$))", re.DOTALL
)


def math_verify(response: str, answer: str | float) -> bool:
    """Whether the response's final answer equals `answer`, which is LaTeX or a number."""
    from unittest.mock import patch

    import math_verify as library
    from sympy.parsing import sympy_parser

    as_python = sympy_parser.stringify_expr

    def only_arithmetic(text: str, *rest: Any) -> Any:
        if not _ARITHMETIC.fullmatch(text):
            raise ValueError("not arithmetic")
        return as_python(text, *rest)

    latex = f"{answer:.15g}".replace("e", "E") if isinstance(answer, float) else str(answer)
    if not re.search(r"(?<!\\)\$|\\boxed|\\\(|\\\[", latex):
        latex = rf"\boxed{{{latex}}}"
    # SymPy reads text by passing it through this function to `eval`. The library's own time limits
    # are off, as they would turn a slow answer into a wrong one.
    with patch.object(sympy_parser, "stringify_expr", only_arithmetic):
        if not (right := library.parse(_apart_from_prose(latex), parsing_timeout=None)):
            raise ValueError(f"the answer {str(answer)[:80]!r} is not LaTeX or a number")
        given = library.parse(_apart_from_prose(response), parsing_timeout=None)
        return bool(library.verify(right, given, timeout_seconds=None))


def _apart_from_prose(text: str) -> str:
    """Keep a sentence's punctuation out of its maths.

    The library cannot parse "$x.$", and reads "1/2." as 1/2.0, which it finds unequal to 1/2. It
    reads "**1/2**" and "1/2!" as 1. A comma is the one mark that it stops at.
    """
    text = _STOP_IN_LATEX.sub("", text.replace("−", "-"))
    return _FRACTION_OR_POWER.sub(lambda match: match[0] + ("," if match["plain"] else ""), text)


BUILT_IN = {"math_verify": math_verify}


def warm_up(name: str) -> None:
    """Do the slow imports, which must not count against a response's time."""
    if name == "math_verify":
        import logging

        logging.getLogger("math_verify").setLevel(logging.ERROR)
        math_verify(r"$\frac{x}{2}$", "0.5 y")
