"""Find the checkpoint to go on from, and make sure that the run is still the same one."""

import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from rubricate.errors import InputError
from rubricate.io import replacing

STATE = "trainer_state.json"
_SUBJECT = "trained_on.json"


def last_checkpoint(output: Path) -> Path | None:
    """The newest whole one. The state is written last, so a kill while saving leaves it unread."""
    steps = {}
    for state in output.glob(f"checkpoint-*/{STATE}"):
        with suppress(ValueError):
            steps[json.loads(state.read_bytes())["global_step"]] = state.parent
    return steps[max(steps)] if steps else None


class Subject:
    """The reward and the task. If either changed, one curve would join two different runs."""

    def __init__(
        self,
        output: Path,
        reward: str | None,
        rows: list[dict[str, Any]],
        tool_schemas: list[dict[str, Any]],
        chat_template: str | None,
    ) -> None:
        digest = sha256()
        for row in rows:
            digest.update(json.dumps(row).encode())
        self._path = output / _SUBJECT
        self._fields = {
            "reward": reward,
            "data": digest.hexdigest(),
            "tools": {tool["function"]["name"]: tool for tool in tool_schemas} or None,
            "chat_template": chat_template and sha256(chat_template.encode()).hexdigest(),
        }

    def save(self) -> None:
        with replacing(self._path) as file:
            file.write(json.dumps({"version": 1} | self._fields).encode())

    def check_unchanged(self) -> None:
        before = json.loads(self._path.read_bytes()) if self._path.exists() else self._fields
        if changed := [name for name, now in self._fields.items() if before.get(name) != now]:
            raise InputError(
                f"the run in {self._path.parent} differs in its {' and '.join(changed)}, so it "
                "cannot be resumed: undo the change, or start a run with a new `output`"
            )
