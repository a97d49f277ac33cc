"""Follow the dotted paths of `--field` into a row or a criterion."""

from collections.abc import Mapping
from typing import Any

from rubricate.io.nested import Row, is_null, structure
from rubricate.rubric import WEIGHT_FIELDS


class Each(list[Any]):
    """What a path finds in each item of a list that it passes through."""


def follow(value: Any, path: str) -> Any:
    """Raises ValueError if it leads nowhere. A number picks one of a list's items."""
    if isinstance(value, Mapping) and (whole := _key(value, path)) is not None:
        return value[whole]
    if is_null(value):
        return None
    value, (step, _, rest) = structure(value, path), path.partition(".")
    if isinstance(value, list | tuple):
        if not step.isdecimal():
            return Each(follow(item, path) for item in value)
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, Mapping) or (key := _key(value, step)) is None:
        names = list(map(str, value))[:12] if isinstance(value, Mapping) else ["no fields"]
        raise ValueError(f"--field names {step!r}, and in its place there is {', '.join(names)}")
    return follow(value[key], rest) if rest else value[key]


def has(row: Row, path: str) -> bool:
    return any(_key(row, name) is not None for name in (path, path.partition(".")[0]))


def renamed(item: Row, fields: Mapping[str, str]) -> dict[str, Any]:
    """A criterion with its text and its weight under our names."""
    paths = {name: path for name, path in fields.items() if name in ("criterion", "weight")}
    found = {name: follow(item, path) for name, path in paths.items()}
    for name in (name for name, value in found.items() if is_null(value)):
        raise ValueError(f"a criterion's {paths[name]!r} is empty: set it")
    read = {_key(item, name) for path in paths.values() for name in (path, path.partition(".")[0])}
    read |= set(WEIGHT_FIELDS if "weight" in paths else ())
    return found | {name: value for name, value in item.items() if name not in {*read, *found}}


def _key(fields: Row, name: str) -> str | None:
    """A table's column names may have been put in lower case."""
    return next((key for key in (name, name.lower()) if key in fields), None)
