"""Turn each `--policy` into the models that it stands for."""

from collections.abc import Iterator
from pathlib import Path

from rubricate.evaluate.models.checkpoint import CheckpointPolicy, base_of_adapter
from rubricate.evaluate.models.naming import named
from rubricate.evaluate.models.policy import Policy
from rubricate.evaluate.models.server import ServerPolicy
from rubricate.evaluate.models.stand_in import StandInPolicy
from rubricate.evaluate.names import split_step
from rubricate.evaluate.plan import Plan
from rubricate.judges import Cache, is_server
from rubricate.text.chat_template import STARTING_POLICY
from rubricate.text.reasoning import Reasoning


def find_policies(
    plan: Plan, cache: Cache | None, reasoning: Reasoning | None
) -> Iterator[tuple[str, Policy]]:
    for name, policy in _policies(plan, cache, reasoning):
        yield name, StandInPolicy(name, policy, plan.dry_run) if plan.dry_run else policy


def _policies(
    plan: Plan, cache: Cache | None, reasoning: Reasoning | None
) -> Iterator[tuple[str, Policy]]:
    for name, source in named(plan.policies):
        if is_server(source):
            server = ServerPolicy(source, cache, plan.timeout, reasoning)
            yield name or server.model, server
        else:
            for suffix, model in _checkpoints(source):
                yield (name or source) + suffix, CheckpointPolicy(model, cache, reasoning)


def _checkpoints(source: str) -> list[tuple[str, str]]:
    """A training folder's checkpoints in order, after the model that it started from."""
    folders = (folder for folder in Path(source).glob("checkpoint-*") if folder.is_dir())
    steps = sorted((step, f) for f in folders if (step := split_step(f.name)[1]) is not None)
    if not steps:
        return [("", source)]
    first_step, first = steps[0]
    base = (base_of_adapter(first) or _starting_policy(Path(source))) if first_step else None
    start = [("/checkpoint-0", base)] if base else []
    return start + [(f"/{folder.name}", str(folder)) for _, folder in steps]


def _starting_policy(folder: Path) -> str | None:
    """What `rubricate train` noted. A full fine-tune's checkpoints do not say it themselves."""
    path = folder / STARTING_POLICY
    return path.read_text("utf-8").strip() if path.is_file() else None
