"""Read a rubric that is written as a list in Markdown or plain text."""

import re
from typing import Any

_BULLET = r"(?:[-*+•]|\(?\d+[.)])\s+"
_ITEM = re.compile(rf"(\s*){_BULLET}(?:\[[ xX]\]\s+)?(\S.*)")
_STRAY = re.compile(rf".*\x1b|\s*\S{{0,4}}\[[\d;]+m|\s*[^\w\s#*+-][^\w#*+-]*{_BULLET}")
"""A terminal's colour codes, with or without their escape, or other marks before a bullet."""
_ALMOST_AN_ITEM = re.compile(r"([-–—•]\s?|\d+[.)]|[a-z]\)\s)[^\W\d]|\|")
_RULE = re.compile(r"\s*([-*_=]\s*){3,}")
_UNDERLINED = re.compile(r"(?m)(?:\A|(?<=\n\n))([^\W\d].*)\n(?:-{3,}|={3,})$")
_NUMBER = r"([-+−–]?\d+(?:\.\d+)?)"
_NAMED = rf"(?:weight|points|pts|importance)\s*[:=]?\s*{_NUMBER}(?:/100|%)?"
_IN_POINTS = rf"{_NUMBER}(?:\s*(?:points?|pts?|marks?)|%)"
_SIGNED = r"([-+−–]\d+(?:\.\d+)?)"
_BRACKETED = rf"[*_`]*[(\[](?:{_NAMED}|{_IN_POINTS}|{_SIGNED})[)\]][*_`]*"
_WEIGHT = re.compile(
    rf"(?i)^{_BRACKETED}:?|{_BRACKETED}\.?$|(?:[,;|]|\s[-–—])\s{_NAMED}$"
    rf"|(?:\||\s[-–—])\s{_NUMBER}\s*(?:points?|pts?)$"
)
_BARE_WEIGHT = re.compile(rf"^[(\[]{_NUMBER}[)\]]|[(\[]{_NUMBER}[)\]]\.?$")
_UNREAD_WEIGHT = re.compile(rf"(?i)\b(weight|points|importance)\W*[:=]\W*\d|[(\[]{_IN_POINTS}[)\]]")

PENALTIES = re.compile(
    r"(?i)\b(?:(?:penalt|pitfall|deduct(?!ive))\w*|negatives?|avoid\w*|never|don[’']?ts?"
    r"|(?:must|should|do) not)\b(?: criteria| points| items)?"
)
"""A heading has nothing but its words to show that penalties follow."""
TOTAL = re.compile(
    r"(?i)(?:grand |sub-?|overall )?(?:total|sum|max|maximum|points possible)\b"
    r"(?: possible| points| marks| weight| score)*\W*(?:out of \d+\W*)?"
)


def starts_as_a_list(text: str) -> bool:
    return bool(_ITEM.match(text.strip()))


def parse_checklist(text: str) -> dict[str, dict[str, Any]]:
    """The criteria by their places. Headings and paragraphs are notes."""
    items: list[tuple[str, str, str]] = []
    heading, indent, is_open = "", None, False
    text = _UNDERLINED.sub(r"# \1\n", text)
    for number, line in enumerate(text.splitlines(), 1):
        found = None if _RULE.fullmatch(line) else _ITEM.fullmatch(line.expandtabs(4))
        if found:
            indent = len(found[1]) if indent is None else indent
            if len(found[1]) > indent + 1:
                raise ValueError(f"line {number} is a list in a list: make each a criterion")
            items.append((f"line {number}", found[2].strip(), heading))
            is_open = True
        elif not line.strip() or _RULE.fullmatch(line):
            is_open = False
        elif _STRAY.match(line):
            raise ValueError(f"line {number} has stray characters, in {line[:20]!r}: remove them")
        elif _ALMOST_AN_ITEM.match(line) or (
            not is_open and line[0].strip() and _WEIGHT.search(line) and line[0] != "#"
        ):
            raise ValueError(f'line {number} would be lost: start it with "- ", or remove it')
        elif line.startswith(("#", "**")) or (line.rstrip().endswith(":") and line[0].strip()):
            heading, is_open = line, False
        elif items and (is_open or line[0].isspace()):
            items[-1] = (items[-1][0], f"{items[-1][1]} {line.strip()}", items[-1][2])
    # A number in brackets may be a year or a phone number, unless every item has one.
    weighted = [_BARE_WEIGHT.search(text) or _WEIGHT.search(text) for _, text, _ in items]
    bare = len(items) > 1 and all(weighted)
    criteria = {place: _criterion(place, text, above, bare) for place, text, above in items}
    unweighted = [place for place, criterion in criteria.items() if "weight" not in criterion]
    if unweighted and len(unweighted) < len(criteria):
        raise ValueError(f"{unweighted[0]} has no weight, unlike others: add (weight: 1)")
    return criteria


def _criterion(place: str, text: str, heading: str, bare: bool) -> dict[str, Any]:
    weight = None
    if found := _WEIGHT.search(text) or (_BARE_WEIGHT.search(text) if bare else None):
        weight = float(re.sub("[−–]", "-", next(filter(None, found.groups()))))
        text = f"{text[: found.start()]}{text[found.end() :]}".strip()
    if _UNREAD_WEIGHT.search(text):
        raise ValueError(f"{place} has a weight that is not read: end it with (weight: 2)")
    if found and TOTAL.fullmatch(text):
        raise ValueError(f"{place} is a total, and would be a criterion: take it off the list")
    refuse_rewarded(place, heading, weight)
    return {"criterion": text} if weight is None else {"criterion": text, "weight": weight}


def refuse_rewarded(place: str, heading: str, weight: float | None) -> None:
    if (weight is None or weight > 0) and len(heading) < 40 and PENALTIES.search(heading):
        raise ValueError(
            f"{place} is under {heading.strip()!r}, and would be rewarded: give it a negative "
            "weight, or reword the heading"
        )
