"""A prompt template of the user's, with the placeholders of a benchmark's official one."""

import re
from collections.abc import Sequence
from pathlib import Path

from rubricate.errors import InputError
from rubricate.types import Message

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+)\}|<<(\w+)>>")
_DIVIDER = re.compile(r"^=== user ===\n", re.MULTILINE)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', 'not UTF-8 text')}") from None


class Template:
    """What stands above a line `=== user ===` is the system message."""

    def __init__(self, text: str) -> None:
        self.text = text

    @classmethod
    def read(cls, path: Path, placeholders: Sequence[str]) -> "Template":
        text = read_text(path)
        present = {found.group(1) or found.group(2) for found in _PLACEHOLDER.finditer(text)}
        if lacking := [name for name in placeholders if name not in present]:
            raise InputError(
                f"{path}: the template lacks {{{lacking[0]}}}. It needs {', '.join(placeholders)}, "
                "each as {name} or <<name>>"
            )
        return cls(text)

    def fill(self, **values: str) -> tuple[Message, ...]:
        """In one pass, so that a placeholder inside a response stays text."""

        def value(found: re.Match[str]) -> str:
            name = found.group(1) or found.group(2)
            return values.get(name, found.group()) if name else found.group()[0]

        parts = [_PLACEHOLDER.sub(value, p.strip()) for p in _DIVIDER.split(self.text, maxsplit=1)]
        roles = ("system", "user")[-len(parts) :]
        return tuple(map(Message, roles, parts))
