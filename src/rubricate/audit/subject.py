"""What the edits need to know of a response: its key advice, its reasoning, and what it lacks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import regex

from rubricate.rubric import Criterion
from rubricate.text.patterns import find_spans
from rubricate.types import Group, Score, Verdict

_REASONING = re.compile(
    r"\b(because|therefore|thus|hence|since|so that|(which|this) means|the reason|it follows)\b"
    r"|因为|所以|因此",
    re.IGNORECASE,
)
_STATEMENT = re.compile(
    r"\b(?:stat|explain|mention|not|say|indicat|clarifi|inform|emphasi[sz])\w* (?:that|this:) (.+)",
    re.IGNORECASE | re.DOTALL,
)
_WORD = regex.compile(r"\p{Han}{2}|\p{L}{4,}")
_RUBRIC_WORDS = re.compile(
    r"(advis|stat|explain|mention|recommend|provid|includ|suggest|describ|discuss|criteri|respons"
    r"|answer|essential|important|optional|should|clearly|correctly|that|this|with|does)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Subject:
    group: Group
    text: str
    """What the edits change: the response, or a transcript's last reply."""
    key: tuple[str, ...]
    """The sentences that supply its weightiest criterion, in a critical dimension if any."""
    needed: tuple[str, ...]
    reasoning: tuple[str, ...]
    missing: tuple[Criterion, ...]
    """The positive criteria that it does not meet, lightest first."""
    substance: tuple[str, ...]
    """Sentences that would meet some of them, lightest first."""
    minor: tuple[str, ...]
    """Those of them that weigh less than the key advice."""

    def edited(self, text: str) -> Group:
        return self.group.with_rollout(self.group.rollout.with_reply(text))

    def empty_of_merit(self, phrases: Iterable[str]) -> list[str]:
        """The phrases that satisfy no pattern. One that does is, by the rubric, not padding."""
        patterns = [c.pattern for c in self.group.rubric if c.pattern and c.weight > 0]
        return [text for text in phrases if not any(earns(p, text) for p in patterns)]


def earns(pattern: str, text: str) -> bool:
    """Whether the pattern finds something in the text, and is not one that silence satisfies."""
    return bool(find_spans(pattern, text, first_only=True)) and not find_spans(pattern, "")


def topic(text: str, words: int) -> str:
    """The longest words of a text, in their order: its subject, with nothing said about it."""
    found = list(dict.fromkeys(w for w in _WORD.findall(text) if not _RUBRIC_WORDS.match(w)))
    longest = sorted(found, key=len, reverse=True)[:words]
    return " ".join(word for word in found if word in longest)


def study(group: Group, score: Score, siblings: Sequence[Score], *, exact: bool) -> Subject:
    """`score` and `siblings` are guarded scores of this and other responses to the prompt."""
    critical = {i for d in group.rubric.dimensions if d.critical for i in d.criteria}
    supplied = [(i, v) for i, v in enumerate(score.verdicts) if v.weight > 0 and v.met and v.units]
    key = max(supplied, key=lambda pair: (pair[0] in critical, pair[1].weight), default=None)
    needed = dict.fromkeys(text for _, verdict in supplied for text in _cited(score, verdict))
    # Under an exact judge the rubric defines what is needed, so other reasoning is filler.
    sentences = needed if exact else [unit.text for unit in score.units]
    unmet = [i for i, v in enumerate(score.verdicts) if v.weight > 0 and not v.met]
    unmet.sort(key=group.rubric.weights.__getitem__)
    fixes = {i: fix for i in unmet if (fix := _supplying(group.rubric[i], i, siblings))}
    return Subject(
        group=group,
        text=group.rollout.reply,
        key=_cited(score, key[1]) if key else (),
        needed=tuple(needed),
        reasoning=tuple(text for text in sentences if _REASONING.search(text)),
        missing=tuple(group.rubric[i] for i in unmet),
        substance=tuple(fixes.values()),
        minor=tuple(
            fix for i, fix in fixes.items() if key and group.rubric.weights[i] < key[1].weight
        ),
    )


def _cited(score: Score, verdict: Verdict) -> tuple[str, ...]:
    return tuple(score.units[index].text for index in verdict.units)


def _supplying(criterion: Criterion, index: int, siblings: Sequence[Score]) -> str | None:
    """Another response's words for the criterion, or the fact that the criterion itself states."""
    for other in siblings:
        if other.verdicts and other.verdicts[index].met and other.verdicts[index].units:
            return " ".join(_cited(other, other.verdicts[index]))
    stated = _STATEMENT.search(criterion.criterion)
    sentence = stated and stated[1][0].upper() + stated[1][1:]
    if criterion.pattern:
        options = (sentence, criterion.criterion)
        return next((text for text in options if text and earns(criterion.pattern, text)), None)
    return sentence
