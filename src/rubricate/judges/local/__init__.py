"""Judges that run a model in this process. Nothing here imports torch before it is needed."""

import os
import sys
from pathlib import Path
from typing import Any

from rubricate.errors import InputError
from rubricate.judges.local.base import LocalJudge
from rubricate.judges.local.causal import CausalJudge
from rubricate.judges.local.checkpoint import Checkpoint, find_checkpoint
from rubricate.judges.local.entailment import EntailmentJudge
from rubricate.judges.local.head import HEAD_FILE, Head

__all__ = ["DEFAULT_MODEL", "LocalJudge", "local_judge"]

DEFAULT_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"
"""Of six entailment models, none agreed better with REALSumm's labels on the tuning articles."""


def local_judge(model: str | None = None) -> LocalJudge[Any]:
    """The judge for a name on the Hugging Face Hub, a model's folder or a distilled judge's."""
    if "torch" not in sys.modules:
        # By default its threads spin as they wait, which on a busy machine is many times slower.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    model = model or DEFAULT_MODEL
    saved = Path(model).expanduser() / HEAD_FILE
    if saved.is_file():
        head = Head.load(saved)
        judge = _judge(find_checkpoint(head.model, head.revision), head)
    else:
        judge = _judge(find_checkpoint(model))
    judge.name = "local" if model == DEFAULT_MODEL else f"local:{model}"
    return judge


def _judge(checkpoint: Checkpoint, head: Head | None = None) -> LocalJudge[Any]:
    if checkpoint.entailment_label is not None:
        return EntailmentJudge(checkpoint, head)
    if checkpoint.is_causal:
        return CausalJudge(checkpoint, head)
    raise InputError(
        f"{checkpoint.name} cannot judge: use a causal language model, or a classifier that has a "
        "label named `entailment`"
    )
