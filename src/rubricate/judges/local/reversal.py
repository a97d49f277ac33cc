"""Turn a statement round: "adding A to B" into "adding B to A".

An entailment model often finds the one in a text that says the other, as they have the same words.
Given both, it prefers the right one.
"""

import re
from typing import NamedTuple

from rubricate.judges.local.wording import FUNCTION_WORDS, stems

_LINK = r"(?:to|into|onto|in|on|over|under|from|by|before|after)"
_THING = (
    r"(?:(?:the|an?|your|their|some) )?"
    rf"(?:(?!(?:{'|'.join(sorted(FUNCTION_WORDS))}|(?:slow|gent|quick|direct|gradual|careful)ly)\b)"
    r"[\w-]+\b ?){1,3}(?<! )"
)
_FORMS = [
    re.compile(rf"{before}(?P<first>{_THING}){between} {_LINK} (?P<second>{_THING})", re.IGNORECASE)
    for before, between in (
        (r"\bfrom ", ""),
        (
            r"^The response \w+ (?:(?:\w+ ){0,2}to |that (?:the )?\w+ (?:should )?)?"
            r"(?:(?:\w+ly|always|first) )?\w+ ",
            r"(?: \w+ly)?",
        ),
        ("^", r" (?:is|are|\w+ be)(?: \w+){1,2}"),
    )
]


class Reversal(NamedTuple):
    text: str
    first: frozenset[str]
    second: frozenset[str]
    """The stems of the two things, in the original statement's order."""

    def may_be_in(self, sentence: str) -> bool:
        """It names the second thing before the first, and never links them the original way."""
        order = "".join(map(self._role, re.findall(r"\w+", sentence)))
        return bool(re.search("2.*1", order)) and not re.search("1>+2", order)

    def _role(self, word: str) -> str:
        if stem := stems(word):
            return "1" if stem <= self.first else "2" if stem <= self.second else ""
        return ">" if re.fullmatch(_LINK, word, re.IGNORECASE) else ""


def reversal(statement: str) -> Reversal | None:
    """None for a statement that has no two things to exchange."""
    found = next(filter(None, (form.search(statement) for form in _FORMS)), None)
    if not found:
        return None
    (a, b), (c, d) = found.span("first"), found.span("second")
    text = statement[:a] + found["second"] + statement[b:c] + found["first"] + statement[d:]
    first, second = stems(found["first"]), stems(found["second"])
    return Reversal(text, first - second, second - first)
