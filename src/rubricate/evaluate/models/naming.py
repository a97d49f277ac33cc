"""Give each model a name: the user's, or one from its path or from a field of its rows."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rubricate.errors import InputError
from rubricate.evaluate.names import split_step
from rubricate.io import pick


def named(specs: Sequence[str]) -> list[tuple[str, str]]:
    """Each `[NAME=]SOURCE` as a name and a source. A path is named by what sets it apart."""
    pairs = [_given_name(spec) for spec in specs]
    paths = {
        s: Path(os.path.normpath(Path(s).absolute()))
        for name, s in pairs
        if not name and _exists(s)
    }
    # A checkpoint keeps the name of its run.
    folders = [p.parent.parent if _is_checkpoint(p) else p.parent for p in paths.values()]
    common = os.path.commonpath(folders) if folders else ""
    short = {source: _without_suffix(path.relative_to(common)) for source, path in paths.items()}
    return [(name or short.get(source, ""), source) for name, source in pairs]


def _given_name(spec: str) -> tuple[str, str]:
    name, equals, source = spec.partition("=")
    is_source = not equals or "://" in name or _exists(spec)
    return ("", spec) if is_source else (name, source)


def _exists(source: str) -> bool:
    return "://" not in source and Path(source).exists()


def _is_checkpoint(path: Path) -> bool:
    return path.is_dir() and split_step(path.name)[0] == ""


def _without_suffix(path: Path) -> str:
    return re.sub(r"\.(jsonl?|ndjson|parquet|[ct]sv)(\.gz)?$", "", path.as_posix())


def model_name(file: str, by: str | None, where: str, row: Mapping[str, Any], files: int) -> str:
    """The model that a row's response is from."""
    if by is None:
        return file
    value = pick(row, (by,))
    if value is None:
        raise InputError(f"{where}: no field {by!r}, which --by says names the model")
    # A bare number would not say that it is a step or a seed.
    name = f"{by}-{value}" if str(value).isdigit() else str(value)
    return f"{file}/{name}" if files > 1 else name


def refuse_repeats(names: Sequence[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"two models are named {twice[0]}: tell them apart with NAME=SOURCE")
