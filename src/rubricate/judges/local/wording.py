"""Reword a criterion as a statement that an entailment model can look for.

Such a model finds what a text says. It cannot see that something is missing or forbidden, so the
statement is always of something present, and negation is applied to the result.
"""

import re
from typing import NamedTuple

from rubricate.judges.questions import Claim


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
    r"conclude|confirm|show|detail|impl(?:y|ie)|suggest|advise|recommend|warn|caution|inform|tell|"
    r"remind|reassure|communicate|include|add|argue)s?"
)
_DOING = (
    rf"(?:{_SAYING}|(?:ask|provide|give|list|describe|discuss|address|offer|use|cite|name|define|"
    r"encourage|urge|instruct|refer|seek|inquire|outline|present|contain|cover|compare|make|"
    r"reference|propose|prescribe|explore|consider|calculate|derive|avoid|omit)(?:e?s)?)"
)

_LABEL = re.compile(r"(essential|important|optional|pitfall)\s+criteri(?:a|on)\s*:\s*", re.I)
_RATIONALE = re.compile(r"\s*\(?\b(?:justification|rationale)\s*:.*", re.I | re.S)
_QUESTION = _opening(rf"(?:does|did)\s+{_AUTHOR}")
_SUBJECT = _opening(
    rf"{_AUTHOR}(?=\s+(?:{_ADVERB}\s+)*(?:{_DOING}|should|must|needs|ought|has to|may|does|did|"
    r"fails?|never|neglects)(?:n't)?\b)"
)
_ADVERBS = _opening(rf"{_ADVERB}(?:\s+(?:and\s+)?{_ADVERB})*(?=\s+(?:{_DOING}|fails|does)\b)")
_FORBIDS = _opening(rf"(?:should|must|may){_NOT}|do not|don't")
_REQUIRES = _opening(r"should|must|may|(?:needs?|ought|has) to")
_LACKS = _opening(rf"(?:fail(?:s|ed|ure)?|neglects?|forgets?) to|(?:does|did){_NOT}|never|not")
_OMITS = _opening(r"omits?(?: to mention)?|leaves? out|lacks?|(?:makes )?no mention of")
_AVOIDS = _opening(r"avoids?|refrains? from")
_REPORTS = _opening(
    rf"(?:{_SAYING}|stating|saying|claiming|suggesting|implying|mentioning)(?:\s+out)?"
    r"(?:\s+(?:to\s+)?(?:the\s+)?(?:user|patient|reader))?"
    r"(?:\s+(?:(?:the fact\s+)?that|(?:this|the following)(?=\s*:))|(?=\s*:))"
)
_ACTS = _opening(rf"{_DOING}")


def statement(claim: Claim) -> Statement:
    """What to look for in a response, and whether the claim is that it is missing."""
    text = _RATIONALE.sub("", " ".join(claim.text.replace("’", "'").split())) or claim.text
    label = _LABEL.match(text)
    text = text[label.end() :] if label else text

    def take(opening: re.Pattern[str]) -> bool:
        nonlocal text
        for pattern in (_ADVERBS, opening):
            found = pattern.match(text)
            text = text[found.end() :] if found else text
        return bool(found)

    if asked := take(_QUESTION):
        text = re.sub(r"\?$", ".", text)
    about_response = take(_SUBJECT) or asked
    forbids = take(_FORBIDS)
    requires = take(_REQUIRES)
    lacks = take(_LACKS)
    avoids = take(_AVOIDS)
    if omits := take(_OMITS):
        text = f"mentions {text}"
    # A fault that is worded as a rule is committed by breaking the rule.
    is_rule = forbids or requires or (avoids and bool(label))
    absent = forbids ^ lacks ^ avoids ^ omits ^ (claim.fault and is_rule)
    if take(_REPORTS):
        return Statement(text[:1].upper() + text[1:], absent)
    if about_response or is_rule or lacks or avoids or _ACTS.match(text):
        return Statement(f"The text {text[:1].lower()}{text[1:]}", absent)
    return Statement(text, absent)
