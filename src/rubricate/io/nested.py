"""Find values in a row, in the forms in which tables and data frames hold lists and objects."""

import ast
import re
from collections.abc import Mapping
from math import isnan
from typing import Any

import orjson

Row = Mapping[str, Any]

_PRINTED_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\})(\s+(?=['"{]))?""")


class Each(list[Any]):
    """The values that a path finds, one in each item of a list that it passes through."""


def pick(row: Row, names: tuple[str, ...]) -> Any:
    """The first of the named fields that holds something. A dot steps into a nested object."""
    empty = None
    for name in names:
        value: Any
        if "." in name and name not in row:
            outer, inner = name.split(".", 1)
            nested = None if row.get(outer) is None else structure(row[outer], outer)
            value = pick(nested, (inner,)) if isinstance(nested, Mapping) else None
        else:
            value = row.get(name)
        if isinstance(value, str) and not value:
            empty = value  # A table has no other way to leave a cell out.
        elif not is_null(value):
            return value
    return empty


def follow(value: Any, path: str) -> Any:
    """The value at a path of `--field`. Unlike `pick`, it raises ValueError if there is none."""
    if is_null(value):
        return None
    value, (step, _, rest) = structure(value, path), path.partition(".")
    if isinstance(value, list | tuple):
        if not step.isdecimal():
            return Each(follow(item, path) for item in value)
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, Mapping) or (key := first_key(value, path)) is None:
        names = list(map(str, value))[:12] if isinstance(value, Mapping) else ["no fields"]
        raise ValueError(f"--field names {step!r}, and in its place there is {', '.join(names)}")
    return follow(value[key], rest) if rest and key.lower() == step.lower() else value[key]


def first_key(row: Row, path: str) -> str | None:
    """The field at which a path starts. A table's column names may have been put in lower case."""
    step = path.partition(".")[0]
    return next((key for key in (path, path.lower(), step, step.lower()) if key in row), None)


def present(item: Any) -> dict[str, Any]:
    """An object without the nulls that Arrow pads in for the fields of its neighbours."""
    if not isinstance(item, Mapping):
        raise ValueError(f"expected an object with named fields, not {str(item)[:40]!r}")
    return {name: value for name, value in item.items() if value is not None}


def as_list(value: Any, field: str) -> list[Any]:
    value = structure(value, field)
    if value is None or (isinstance(value, str) and not value.strip()):
        return []
    if not isinstance(value, list | tuple):
        raise ValueError(f"the {field} must be a list, or a list written as JSON")
    return list(value)


def structure(value: Any, field: str) -> Any:
    """A list or object, also when it comes as an array, as JSON, or as pandas prints it to CSV."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{", '"[', '"{')):
        return value
    try:
        return structure(orjson.loads(value), field)
    except orjson.JSONDecodeError as error:
        # NumPy prints no commas, and Python would join ['A' 'B'] into one string.
        with_commas = _PRINTED_ITEM.sub(lambda m: m[1] + "," * bool(m[2]), value.strip())
        try:
            return ast.literal_eval(with_commas)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            raise ValueError(f"the {field} is not valid JSON: {error}") from None


def decoded(value: Any) -> Any:
    """Like `structure`, for a field that may hold free text such as "[1] Smith"."""
    try:
        return structure(value, "field")
    except ValueError:
        return value


def is_null(value: Any) -> bool:
    return value is None or (isinstance(value, float) and isnan(value))


def expected_field(names: tuple[str, ...], row: Row, part: str) -> str:
    found = ", ".join(str(name)[:40] for name in list(row)[:12]) or "nothing"
    return (
        f"expected a field named {' or '.join(names[:3])}, and found {found}. Name another with "
        f"--field {part}=PATH"
    )
