"""Read the folder that a training run writes.

    starting_policy.txt     the name or path of the untrained model
    trained_on.json         the reward and a digest of the data, which a resumed run must match
    checkpoint-50/          a saved policy, with the trainer's state at that step
    trainer_state.json      the trainer's state and log, once the run has ended
    rollouts/step-000050.jsonl

Each function takes a folder of any kind, and finds nothing in one that is not a run's.
"""

import json
import re
from pathlib import Path
from typing import Any

STATE = "trainer_state.json"
STARTING_POLICY = "starting_policy.txt"
TRAINED_ON = "trained_on.json"

_CHECKPOINT = re.compile(r"checkpoint-(\d+)")
_ROLLOUT_FILE = re.compile(r"step-(\d+)(_\d+)?\.jsonl")


def checkpoints(folder: Path) -> dict[int, Path]:
    """The checkpoints by their steps, in order."""
    named = ((_CHECKPOINT.match(path.name), path) for path in folder.glob("checkpoint-*"))
    return dict(sorted((int(name[1]), path) for name, path in named if name and path.is_dir()))


def last_checkpoint(folder: Path) -> Path | None:
    """The newest whole checkpoint. A run killed while saving leaves one without a state."""
    return next(filter(_state, reversed(checkpoints(folder).values())), None)


def steps_done(folder: Path) -> int:
    """The step from which a run would be resumed."""
    return max((step for step, path in checkpoints(folder).items() if _state(path)), default=0)


def latest_state(folder: Path) -> Path | None:
    """The file with the longest log. It is in a checkpoint if the run has not ended."""
    places = last_checkpoint(folder) or folder, folder
    latest = max(places, key=lambda place: _state(place).get("global_step", 0))
    return latest / STATE if (latest / STATE).is_file() else None


def starting_policy(folder: Path) -> str | None:
    """The model that `rubricate train` began with. A full fine-tune's checkpoints do not say."""
    path = folder / STARTING_POLICY
    return path.read_text("utf-8").strip() if path.is_file() else None


def trained_on(folder: Path) -> dict[str, Any] | None:
    path = folder / TRAINED_ON
    return json.loads(path.read_bytes()) if path.is_file() else None


def rollout_files(folder: Path) -> list[Path]:
    """The files of training batches, in order. The folder may be the run's, or its `rollouts`."""
    return sorted([*folder.glob("rollouts/step-*.jsonl"), *folder.glob("step-*.jsonl")])


def step_of(file: Path) -> int | None:
    """The step that trained on the file's rollouts, counted from 1 as in a trainer's log.

    Under TRL a file is named by the steps done before it, so the names begin at 0.
    """
    name = _ROLLOUT_FILE.fullmatch(file.name)
    return int(name[1]) + file.with_name("step-000000.jsonl").exists() if name else None


def is_run(folder: Path) -> bool:
    """Whether a trainer has saved anything here."""
    return (folder / STATE).is_file() or bool(checkpoints(folder))


def _state(folder: Path) -> dict[str, Any]:
    """The state is empty if its file is missing or half written."""
    try:
        state = json.loads((folder / STATE).read_bytes())  # orjson would refuse a NaN in the log.
    except (OSError, ValueError):
        return {}
    return state if isinstance(state, dict) else {}
