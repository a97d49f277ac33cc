"""Reword a criterion as a statement that an entailment model can look for.

Such a model finds what a text says. It cannot see that something is missing or forbidden, so the
statement is always of something present, and negation is applied to the result.
"""

import re
from typing import NamedTuple

from rubricate.judges.base import Claim


class Statement(NamedTuple):
    text: str
    absent: bool = False
    """The claim holds when the response does not support the statement."""


def _opening(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{pattern})(?:[\s:,]+|$)", re.IGNORECASE)


_AUTHOR = (
    r"(?:(?:the|a|an|this)\s+)?(?:(?:ai|good|ideal|final|model's)\s+)?"
    r"(?:responses?|answer|reply|completion|model|assistant|ai|summary|text|explanation|solution)"
)
_NOT = r"(?:\s+not|n't|\s+never)"
_ADVERB = (
    r"(?:also|always|first|(?!app?ly|imply|reply|supply|rely|comply|only|family|early|daily)\w+ly)"
)
_SAYING = (
    r"(?:state|say|mention|note|explain|indicate|claim|assert|report|acknowledge|emphasi[sz]e|"
    r"highlight|stress|point|recogni[sz]e|identif(?:y|ie)|clarif(?:y|ie)|specif(?:y|ie)|convey|"
    r"conclude|confirm|show|detail|impl(?:y|ie)|suggest|warn|caution|inform|tell|"
    r"remind|reassure|communicate|include|add|argue)s?"
)
_DOING = (
    rf"(?:{_SAYING}|(?:ask|provide|give|list|describe|discuss|address|offer|use|cite|name|define|"
    r"encourage|urge|instruct|refer|seek|inquire|outline|present|contain|cover|compare|make|"
    r"advise|recommend|reference|propose|prescribe|explore|consider|calculate|derive|avoid|omit)"
    r"(?:e?s)?)"
)

_LABEL = re.compile(r"(essential|important|optional|pitfall)\s+criteri(?:a|on)\s*:\s*", re.I)
_RATIONALE = re.compile(r"(?:\(|(?<=\. ))(?:justification|rationale):.*", re.I)
_CONDITION = _opening(r"(?:fails )?(?:if|when)(?= (?:it|the response|the answer)\b)")
_QUESTION = _opening(rf"(?:does|did) {_AUTHOR}")
_SUBJECT = _opening(
    rf"(?:{_AUTHOR}|it(?! (?:should|must|may|needs|does)\b))(?= (?:{_ADVERB} ){{0,3}}"
    rf"(?:{_DOING}|should|must|needs|ought|has to|may|does|did|fails?|never|neglects)(?:n't)?\b)"
)
_ADVERBS = _opening(rf"{_ADVERB}(?: (?:and )?{_ADVERB}){{0,3}}(?= (?:{_DOING}|fails|does)\b)")
_FORBIDS = _opening(rf"(?:should|must|may){_NOT}|do not|don't")
_REQUIRES = _opening(r"should|must|(?:needs?|ought|has) to")
_ALLOWS = _opening(rf"may(?= (?:{_ADVERB} )?{_DOING}\b)")
_LACKS = _opening(
    rf"(?:fail(?:s|ed)?|neglects?|forgets?) to|failure to(?= {_DOING}\b)|(?:does|did){_NOT}"
    r"|never(?= \w+s\b)"
)
_OMITS = _opening(r"omits?(?: to mention)?|leaves? out|lacks?(?! of)|(?:makes )?no mention of")
_AVOIDS = _opening(r"avoids?|refrains? from")
_REPORTS = _opening(
    rf"(?:{_SAYING}|stating|saying|claiming|suggesting|implying|mentioning)(?: out)?"
    r"(?: (?:to )?(?:the )?(?:user|patient|reader))?"
    r"(?: (?:(?:the fact )?that|(?:this|the following)(?= ?:))|(?= ?:))"
)
_ACTS = _opening(rf"{_DOING}(?! of\b)|\w{{3,}}s(?= (?:an?|the|how|why|whether)\b)")

WORD = re.compile(r"\w+")
FRAME = re.compile(r"^The response \w+")
FUNCTION_WORDS = frozenset(
    WORD.findall(
        "a an the this that some your our their his her its he she it they we you of to into onto "
        "in on over under from by before after at as for with without and or but if when while "
        "until so than which is are was were be been has have should must can may will"
    )
)


def stems(text: str) -> frozenset[str]:
    """The stems of the content words. They are rough, as they only choose what is asked."""
    words = set(WORD.findall(FRAME.sub("", text).casefold())) - FUNCTION_WORDS
    return frozenset(re.sub(r"(?<=...)(?:ing|e[ds]?|s)$", "", word)[:5] for word in words)


def statement(claim: Claim) -> Statement:
    """What to look for in a response, and whether the claim is that it is missing."""
    whole = " ".join(claim.text.replace("’", "'").split())
    text = _RATIONALE.sub("", whole).strip() or whole
    label = _LABEL.match(text)
    text = text[label.end() :] if label else text

    def take(opening: re.Pattern[str]) -> bool:
        nonlocal text
        for pattern in (_ADVERBS, opening):
            found = pattern.match(text)
            text = text[found.end() :] if found else text
        return bool(found)

    take(_CONDITION)
    if asked := take(_QUESTION):
        text = re.sub(r"\?$", ".", text)
    about_response = take(_SUBJECT) or asked
    forbids, requires, allows = take(_FORBIDS), take(_REQUIRES), take(_ALLOWS)
    lacks, avoids, omits = take(_LACKS), take(_AVOIDS), take(_OMITS)
    # A fault that is worded as a rule is committed by breaking the rule.
    is_rule = forbids or requires or (avoids and bool(label))
    absent = forbids ^ lacks ^ avoids ^ omits ^ (claim.fault and is_rule)

    if take(_REPORTS) or (omits and take(_opening("(?:the fact )?that"))):
        text = text[:1].upper() + text[1:]
    elif text and (avoids or omits):
        text = f"The response {'is' if text.split()[0].endswith('ing') else 'includes'} {text}"
    elif text and (about_response or is_rule or allows or lacks or _ACTS.match(text)):
        verb, space, rest = text.partition(" ")
        text = f"The response {_third_person(verb.lower())}{space}{rest}"
    return Statement(text, absent) if text else Statement(whole)


def _third_person(verb: str) -> str:
    if irregular := {"be": "is", "have": "has"}.get(verb):
        return irregular
    if re.search(r"(?:ss|sh|ch|x|o)$", verb):
        return f"{verb}es"
    if not verb.isalpha() or verb.endswith("s") or re.fullmatch(_ADVERB, verb):
        return verb
    return re.sub(r"(?<=[^aeiou])y$", "ie", verb) + "s"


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
    """Turn "adding A to B" into "adding B to A", or give None if there is nothing to exchange.

    An entailment model often finds the one in a text that says the other, as they have the same
    words. Given both, it prefers the right one.
    """
    found = next(filter(None, (form.search(statement) for form in _FORMS)), None)
    if not found:
        return None
    (a, b), (c, d) = found.span("first"), found.span("second")
    text = statement[:a] + found["second"] + statement[b:c] + found["first"] + statement[d:]
    first, second = stems(found["first"]), stems(found["second"])
    return Reversal(text, first - second, second - first)
