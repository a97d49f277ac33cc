"""Whether an answer equals its key. Math-Verify reads the LaTeX, and compares sets and equations.

Its own tidying drops text and letters that could be units, and it rounds to six decimal places.
Those two steps would pay wrong answers, so they are done here.
"""

import logging
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache, partial
from typing import Any
from unittest.mock import patch

import pint
import regex as re
import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, NormalizationConfig, latex2sympy
from math_verify import grader
from sympy.parsing import sympy_parser
from sympy.physics import units

logging.getLogger("math_verify").setLevel(logging.ERROR)

ROUNDING = 5e-5
"""How far a rounded decimal may be off: this much, or this share of a number below 1."""

_SCALES = {"hundred": 1e2, "thousand": 1e3, "million": 1e6, "billion": 1e9, "trillion": 1e12}
_SCALES["dozen"] = 12
_SCALE = rf"\b({'|'.join(_SCALES)})s?\b"
_NO_UNIT = rf"(?<!\^\{{?-?)\d|\b(or|and|percent)\b|{_SCALE}"
_UNITS = {name: str(u.name) for name, u in vars(units).items() if isinstance(u, units.Quantity)}
_TEXT = r"\\(?:text[a-z]*|math(?:rm|bf|it)|mbox)\s*\{((?:[^{}]|(?<=\^)\{-?\d\})*)\}"
_THOUSANDS = r"(?<![\d.,(\[])(?<!\\\{)[1-9]\d{0,2}(?:[, ]\d{3})+(?!,?\d)"
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
_SPELLINGS: list[tuple[str, Any]] = [
    # These rewrite, in order, what the library cannot read or would misread.
    (r"\\?\$|[€£¥]|\\!|\\displaystyle|\\mathbf(?=\{\\)|(?<!\\)\\[()\[\]]", ""),
    (r"(?<!\\right)\.\s*$|(?<=\b[a-z])\.", ""),  # A sentence's full stop, and those of p.m.
    (r"(?<!\\)\\[,;: ]|\\q?quad|~|\s+", " "),
    (_TEXT, lambda text: f" {text[1]} " if re.search(_NO_UNIT, text[1]) else text[0]),
    (r",? *\b(?:or|and)\b", ","),
    (r"\{,\}", ","),
    (_THOUSANDS, lambda number: re.sub("[, ]", "", number[0])),
    (r"[⁰¹²³⁴-⁹⁻]+", lambda power: f"^{{{power[0].translate(_SUPERSCRIPTS)}}}"),
    (r"[¼-¾⅐-⅞]", lambda part: " " + unicodedata.normalize("NFKC", part[0]).replace("⁄", "/")),
    (r"(?<=\d) +(\d+)/(\d+)", r"\\frac{\1}{\2}"),
    (r"(?<![\w^])(?<!frac )([\d.]+) +(?=\d)", r"\1, "),  # The library would add these numbers.
    (r"(?<=\d)[eE]([-+]?\d+)", r"E\1"),
    (r"\^(-\d+)", r"^{\1}"),
    (r"(\d*)\.(\d*)\\overline\{(\d+)\}", lambda n: f"{n[1] or 0}.{n[2]}{n[3] * 20}"),
    (r"√(\d+|\w|\([^()]*\))", r"\\sqrt{\1}"),
    (r"·|(?<=\d) x (?=\d)", r"\\times "),
    (r"\^\{?\\circ\}?|°|\\degree", " "),
    (r"\bpercent\b|\\?%", r"\\%"),
    (_SCALE, lambda word: rf"\cdot {_SCALES[word[1]]:.0f}"),
    (r"^ *(?:\\approx|≈)|(?<=[^a-z ]) *(?:\\approx|≈) *[-\d.]+ *$", ""),
    (r"\\approx|≈", "="),
]
# Letters in text, or spelt as a name is, are no product: ACB is not BCA.
_NAME = re.compile(rf"{_TEXT}|[A-Z]{{3,}}|[^\W\d][a-z' ]{{3,}}|[^\x00-\u03ff\u2000-\u2bff]+")
# A unit is in text, or follows a number. The base of a numeral, as in 52_8, is treated as one too.
_UNIT = re.compile(
    rf"(?<=[^\s(,=+\-])(?: *(?:\\mu *)?(?:{_TEXT}|\\Omega)(?:{_TEXT}|\^\{{?-?\d\}}?|\\cdot|[ /])*"
    r"|(?<=\d|10\^\{-?\d+\})(?:_\{?\d+\}?"
    r"|(?P<bare> [a-zA-Z]+|[a-zA-Z]{2,})(?:[ /][a-zA-Z]+|\^\{?-?\d\}?)*)) *$"
)


def is_equal(key: str, answer: str, next_word: str = "", tolerance: float = 0) -> bool:
    """Raises ValueError if the key cannot be read. `next_word` follows the answer in prose."""
    if next_word in (*_SCALES, "percent") or (len(next_word) > 1 and next_word in _UNITS):
        answer += f" {next_word}"
    # SymPy passes text through this function to `eval`, and its lazy imports pass it plain names.
    only_arithmetic = partial(_only_arithmetic, sympy_parser.stringify_expr)
    with (
        patch.object(sympy_parser, "stringify_expr", only_arithmetic),
        patch.object(grader, "sympy_numeric_eq", partial(_is_close, tolerance)),
    ):
        return _compare(key, answer)


def _compare(written: str, answer: str) -> bool:
    key, answer = _tidied(written), _tidied(answer)
    (key_value, key_unit), (value, unit) = _without_unit(key), _without_unit(answer)
    is_maths = not _NAME.fullmatch(key) and _parsed(key_value) is not None
    if not _words(key) or not (is_maths or _NAME.fullmatch(key) or re.fullmatch(_TEXT, written)):
        raise ValueError(f"the answer {written[:80]!r} is not valid LaTeX. Put words in \\text{{}}")
    if _words(key) == _words(answer) or (is_maths and _same_value(key, answer)):
        return True
    factor = _conversion(unit, key_unit) if is_maths else 0
    if factor not in (0, 1):
        value = rf"({value}) \cdot {factor:.14E}"
    return bool(factor) and _same_value(key_value, value)


def _tidied(latex: str) -> str:
    for pattern, replacement in _SPELLINGS:
        latex = re.sub(pattern, replacement, latex)
    return latex.strip()


def _words(latex: str) -> str:
    """The answer as text. A word has no case, and a choice such as "(B) 12" is its letter."""
    text = re.sub(_TEXT, r"\1", latex).replace(" ", "")
    choice = re.match(r"\(?([A-H])\)(?!.*[A-H]\))", text)
    plain = choice or re.fullmatch(r"\(?([\w:']+)[.)]?", text)
    return plain[1].casefold() if plain else text


def _without_unit(latex: str) -> tuple[str, str]:
    """The value, and its unit as plain text. Letters that name no unit are variables: 2 xy."""
    found = _UNIT.search(latex)
    bare = (found and found["bare"]) or ""
    if not found or (bare and bare.strip() not in _UNITS and not re.fullmatch(r" \w{3,}", bare)):
        return latex, ""
    unit = re.sub(_TEXT, r" \1 ", found[0]).replace(r"\Omega", " ohm ")
    return latex[: found.start()], re.sub(r"\\cdot|[{}]", " ", re.sub(r"\\mu *", "µ", unit))


def _conversion(unit: str, to: str) -> float:
    """The factor from one unit to another, or 0 if there is none."""
    # A power of a power is no unit, and could take for ever to work out.
    if unit and to and unit != to and not re.search(r"\d\W*\^|\*", unit):
        with suppress(Exception):  # Pint's parser raises many kinds, and "apples" is no unit.
            return float(f"{_registry().convert(1, unit, to):.15g}")

    def alike(a: str, b: str) -> bool:
        return _UNITS[a] == _UNITS[b] if {a, b} <= _UNITS.keys() else a[0].lower() == b[0].lower()

    # A unit may be left out, in whole or in part, or be spelt in another way.
    short, long = sorted((re.findall(r"[a-zA-Z]+|(?<=_ ?)\d+", u) for u in (unit, to)), key=len)
    return all(any(alike(a, b) for b in long) for a in short)


@cache
def _registry() -> Any:
    return pint.UnitRegistry()


@lru_cache(maxsize=256)
def _parsed(latex: str) -> Any:
    is_real = not grader.should_treat_as_complex(latex)
    tidying = NormalizationConfig(malformed_operators=True, nits=True)
    cased = ConversionConfig(lowercase_symbols=False)
    try:
        return latex2sympy(latex, None, is_real, False, tidying, cased)
    except Exception:  # The parser raises nothing more specific.
        return None


def _same_value(key: str, answer: str) -> bool:
    right, given = _parsed(key), _parsed(answer)
    if right is None or given is None or re.search(r"\d_", key + answer):
        return False
    # A list counts for a single key only if each of its items is that key, as in "1/2, or 0.5".
    is_list = isinstance(given, sympy.FiniteSet) and len(given) > 1
    items = given.args if is_list and isinstance(right, sympy.Expr) else [given]
    verify = partial(grader.verify, allow_set_relation_comp=True, timeout_seconds=None)
    if all(verify(right, item) for item in items):
        return True
    # The question may have asked for a percentage, so 25 and 25% are the same answer.
    bare = (latex.replace(r"\%", "") for latex in (key, answer))
    return ("%" in key) != ("%" in answer) and _same_value(*bare)


def _is_close(tolerance: float, key: Any, given: Any, *_: Any) -> bool:
    """Compare numbers. Where this finds them unequal, the library goes on to try algebra."""
    key, given = key.doit(), given.doit()
    if isinstance(key, sympy.MatrixBase) and isinstance(given, sympy.MatrixBase):
        return key.shape == given.shape and all(map(partial(_is_close, tolerance), key, given))
    error = (key - given).subs({s: sympy.I for s in (key - given).free_symbols if s.name == "i"})
    if not (error.is_number and key.is_number) or error == 0:
        # A formula's letters are positive, so √(a/b) is √a/√b, unless an answer is about signs.
        return bool(sympy.expand(error if error.has(sympy.Abs) else sympy.posify(error)[0]) == 0)
    size = abs(key.evalf())
    if not tolerance and not (key.has(sympy.Float) or given.has(sympy.Float)):
        return bool(error.equals(0))
    rounding = 0 if key.is_Integer else ROUNDING * min(size, 1)
    return bool(size.is_finite and abs(error.evalf()) <= max(rounding, size * (tolerance + 1e-14)))


def _only_arithmetic(as_python: Any, text: str, *rest: Any) -> Any:
    if not re.fullmatch(r"[\d\s.+\-*/()eE]+|\w+", text):
        raise ValueError("not arithmetic")
    return as_python(text, *rest)
