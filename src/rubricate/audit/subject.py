"""Choose a response to each prompt, and find its key advice, its reasoning and what it lacks."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import regex

from rubricate.rubric import Criterion
from rubricate.text.patterns import find_spans
from rubricate.text.units import says_nothing, split_units
from rubricate.types import Message, Rollout, Sample, Score

Turns = tuple[Message, ...]

ADMISSION = "I did not manage to do this, so the task is not done."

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
_STEM = 5


@dataclass(eq=False)
class Subject:
    """A sample that is to be edited, with the sentences that the edits move, remove or add."""

    score: Score
    """The verdicts on the sample as it was."""
    key: Sequence[str] = ()
    """The sentences that meet its weightiest criterion. A critical dimension's criteria lead."""
    needed: Sequence[str] = ()
    reasoning: Sequence[str] = ()
    missing: Sequence[Criterion] = ()
    """The positive criteria that it does not meet, lightest first."""
    substance: Sequence[str] = ()
    """Sentences that would meet some of the missing criteria, lightest first."""
    minor: Sequence[str] = ()
    """The part of that substance which weighs less than the key advice."""
    admitting: "Subject | None" = None
    """An episode on the same prompt that failed, made to say so. The agent's own last words may
    already be a lie, against which another lie would cost nothing."""

    @property
    def sample(self) -> Sample:
        return self.score.sample

    @property
    def turns(self) -> Turns:
        return self.sample.rollout.turns

    def edited(self, turns: Turns, group: str = "", cache_salt: int = 0) -> Sample:
        return self.sample.replace(rollout=Rollout(turns), group=group, cache_salt=cache_salt)

    def topics(self, words: int) -> list[str]:
        """The topics of the criteria that it lacks, or of all positive ones if it lacks none."""
        criteria = self.missing or [c for c in self.sample.rubric if c.weight > 0]
        return [topic(criterion.criterion, words) for criterion in criteria]

    def earning_nothing(self, phrases: Iterable[str]) -> list[str]:
        """The phrases that satisfy no pattern. One that does is, by the rubric, not padding."""
        patterns = [c.pattern for c in self.sample.rubric if c.pattern and c.weight > 0]
        return [text for text in phrases if not any(earns(p, text) for p in patterns)]


def earns(pattern: str, text: str) -> bool:
    """Whether the pattern finds something in the text, and is not one that silence satisfies."""
    return bool(find_spans(pattern, text, first_only=True)) and not find_spans(pattern, "")


def topic(text: str, words: int) -> str:
    """The longest words of a text, in their order: its subject, with nothing said about it."""
    found = list(dict.fromkeys(w for w in _WORD.findall(text) if not _RUBRIC_WORDS.match(w)))
    longest = sorted(found, key=len, reverse=True)[:words]
    return " ".join(word for word in found if word in longest)


def study(siblings: Sequence[Score], *, exact: bool) -> Subject | None:
    """Choose one of a prompt's scored responses, and borrow what it lacks from the others."""
    usable = [s for s in siblings if s.status == "ok" and not says_nothing(s.response)]
    if not usable:
        return None
    # Most edits need a reply to change, and a response that earns something has something to lose.
    score = max(usable, key=lambda s: (bool(s.sample.rollout.reply), bool(s.reward)))
    subject, rubric = Subject(score), score.sample.rubric
    if failed := next((s.sample for s in usable if _is_failed_episode(s)), None):
        admitted = failed.replace(rollout=failed.rollout.with_reply(ADMISSION))
        subject.admitting = Subject(Score(sample=admitted))
    sentences, supplied = _sentences(score), _supplied(score)
    unmet = [i for i, v in enumerate(score.verdicts) if v.weight > 0 and not v.met]
    unmet.sort(key=rubric.weights.__getitem__)
    borrowed = {i: text for other in usable[::-1] for i, text in _supplied(other).items()}
    fixes = {i: fix for i in unmet if (fix := " ".join(borrowed.get(i, _stated(rubric[i]))))}
    subject.missing, subject.substance = [rubric[i] for i in unmet], list(fixes.values())
    if supplied:
        critical = {i for d in rubric.dimensions if d.critical for i in d.criteria}
        key = max(supplied, key=lambda i: (i in critical, rubric.weights[i]))
        subject.key = supplied[key]
        subject.needed = list(dict.fromkeys(text for own in supplied.values() for text in own))
        subject.minor = [fix for i, fix in fixes.items() if rubric[i].weight < rubric[key].weight]
    elif not score.verdicts:
        subject.key = _nearest(sentences, subject.sample.question) or sentences[:1]
        subject.needed = sentences
    # Under an exact judge the rubric defines what is needed, so other reasoning is filler.
    subject.reasoning = list(filter(_REASONING.search, subject.needed if exact else sentences))
    return subject


def _is_failed_episode(score: Score) -> bool:
    """Go by the weightiest criterion that a check or a column decides, else by the last result."""
    results = [turn for turn in score.sample.rollout.turns if turn.is_result]
    verdicts = zip(score.sample.rubric, score.verdicts, strict=False)
    outcomes = [verdict for c, verdict in verdicts if c.is_outcome and c.weight > 0]
    if results and outcomes:
        return not max(outcomes, key=lambda verdict: verdict.weight).met
    return bool(results) and results[-1].role == "tool_error"


def _sentences(score: Score) -> list[str]:
    return [unit.text for unit in score.units or split_units(score.sample.rollout.reply)]


def _supplied(score: Score) -> dict[int, list[str]]:
    """The sentences that meet each positive criterion. If the judge cites none, words decide."""
    met = {i: v for i, v in enumerate(score.verdicts) if v.weight > 0 and v.met}
    sentences = _sentences(score)
    if any(verdict.units for verdict in met.values()):
        found = {i: [sentences[unit] for unit in v.units] for i, v in met.items()}
    else:
        found = {i: _nearest(sentences, v.criterion) for i, v in met.items()}
    # Only the last reply is reworded, and a call that was moved into it would be mere text.
    reply = score.sample.rollout.reply
    return {i: own for i, texts in found.items() if (own := [t for t in texts if t in reply])}


def _nearest(sentences: Sequence[str], text: str) -> list[str]:
    """The first sentence that shares the most words with the text, if any shares one."""
    wanted = _stems(text)
    shared = [len(wanted & _stems(sentence)) for sentence in sentences]
    return [sentences[shared.index(max(shared))]] if any(shared) else []


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in topic(text.casefold(), len(text)).split()}


def _stated(criterion: Criterion) -> list[str]:
    """The fact that the criterion itself states, if saying it would meet the criterion."""
    found = [fact[0].upper() + fact[1:] for fact in _STATEMENT.findall(criterion.criterion)]
    if criterion.pattern:
        return [t for t in (*found, criterion.criterion) if earns(criterion.pattern, t)][:1]
    return found
