"""Judges that run a model in this process. Nothing here imports torch before it is needed."""

from rubricate.errors import InputError
from rubricate.judges.base import Judge
from rubricate.judges.local.checkpoint import find_checkpoint
from rubricate.judges.local.entailment import EntailmentJudge

__all__ = ["DEFAULT_MODEL", "local_judge"]

DEFAULT_MODEL = "MoritzLaurer/deberta-v3-base-zeroshot-v2.0"


def local_judge(model: str | None = None) -> Judge:
    """The judge for a model on the Hugging Face Hub or in a folder, by what its config says."""
    checkpoint = find_checkpoint(model or DEFAULT_MODEL)
    if checkpoint.entailment_label is not None:
        return EntailmentJudge(checkpoint)
    raise InputError(f"{checkpoint.name} is not an entailment model")
