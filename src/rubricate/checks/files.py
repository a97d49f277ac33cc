"""The checks or the tools in a Python file that the user named."""

import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from inspect import isclass
from pathlib import Path
from types import ModuleType
from typing import Any
from zlib import crc32

from rubricate.errors import InputError


def functions_in(path: Path, kind: str = "checks") -> dict[str, Callable[..., Any]]:
    """Those that it defines, unless their names start with `_`. What it imports is left out."""
    module = ModuleType(f"rubricate_checks_{crc32(bytes(path)):08x}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:  # For the modules beside it.
        sys.path.append(str(path.parent))
    try:
        loader = SourceFileLoader(module.__name__, str(path))
        exec(loader.source_to_code(path.read_bytes(), str(path)), vars(module))
    except (Exception, SystemExit) as error:
        why = f"{type(error).__name__}: {error}"
        raise InputError(f"cannot load the {kind} in {path}: {why}") from None
    found = {
        name: value
        for name, value in vars(module).items()
        if callable(value)
        and not (name.startswith("_") or isclass(value))
        and getattr(value, "__module__", None) == module.__name__
    }
    if not found:
        raise InputError(f"{path} defines no function, so it has no {kind}")
    return found
