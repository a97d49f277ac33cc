"""Read Cyrillic and Greek letters inside a Latin word as the Latin ones that they look like."""

from functools import cache, lru_cache

import regex

_FOREIGN = r"[\p{Cyrillic}\p{Greek}]"
_WORD = regex.compile(r"[\p{Latin}\p{Cyrillic}\p{Greek}]+")
_MIXED = regex.compile(rf"\p{{Latin}}{_FOREIGN}|{_FOREIGN}\p{{Latin}}")
_IS_FOREIGN = regex.compile(_FOREIGN)
# A range of such letters, their codes, or a script's name, as in a pattern that forbids them.
_ABOUT_SCRIPTS = regex.compile(
    rf"{_FOREIGN}-{_FOREIGN}|\\(?:u|U0000)0[345]|(?i:\\p\{{[^}}]*(?:cyr|gre|lat|ascii))"
)


def as_latin(text: str, pattern: str) -> str:
    """The text at the same length. Letters that the pattern names stay as they are."""
    latin = _with_latin_words(text)
    if latin == text or _ABOUT_SCRIPTS.search(pattern):
        return text
    named = set(pattern + pattern.swapcase())
    return "".join(own if own in named else twin for own, twin in zip(text, latin, strict=True))


@lru_cache(maxsize=8)  # Each of a rubric's patterns asks this of the same response.
def _with_latin_words(text: str) -> str:
    def read(word: regex.Match[str]) -> str:
        if not _MIXED.search(word[0]):
            return word[0]
        latin = "".join(map(_latin_twin, word[0]))
        # A letter with no twin shows that the word is foreign, and its Latin letter a slip.
        return word[0] if _IS_FOREIGN.search(latin) else latin

    return _WORD.sub(read, text) if _MIXED.search(text) else text


@cache
def _latin_twin(letter: str) -> str:
    """By Unicode's table of confusables, which is loaded only once a word mixes scripts."""
    from confusable_homoglyphs.confusables import is_confusable

    for found in is_confusable(letter, preferred_aliases=["latin"]) or ():
        for twin in (glyph["c"] for glyph in found["homoglyphs"]):
            if len(twin) == 1 and twin.isascii():
                # The table has "l" stand for every upright stroke.
                return "I" if twin == "l" and letter.isupper() else str(twin)
    return letter
