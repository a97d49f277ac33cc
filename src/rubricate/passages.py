"""Cut a long response into passages, which take the place of its sentences as units.

A number before each sentence, and a verdict on each, add up to a third to a judge's work on a long
response. As with sentences, every character that is not whitespace lies in exactly one passage.
"""

import re

from rubricate.sentences import sentence_ends
from rubricate.units import CALL_MARK, Unit, pieces

LONG_RESPONSE = 8_000
"""In characters. From here on a passage holds two sentences or more."""
_PASSAGES, _LONGEST_STEP = 40, 800

# A heading or a lead-in belongs with what follows it, so not every line break will do.
_BETWEEN_BLOCKS = re.compile(rf"\n(?:(?<=[.!?。！？]\n)|(?=#|{re.escape(CALL_MARK)}))")


def split_passages(response: str) -> list[Unit]:
    """About 40 of even length, and more of a response over 32,000 characters."""
    step = min(len(response) // _PASSAGES, _LONGEST_STEP)
    ends, end = [], 0
    while len(response) - end > step * 3 // 2:
        earliest = end + step * 3 // 4
        end = earliest + _best_cut(response[earliest : end + step * 3 // 2])
        ends.append(end)
    return pieces(Unit(response, 0, len(response), "text"), ends)


def _best_cut(text: str) -> int:
    if found := _BETWEEN_BLOCKS.search(text):
        return found.end()
    if ends := sentence_ends(text):
        return ends[0]
    return text.find("\n") + 1 or text.find(" ") + 1 or len(text)
