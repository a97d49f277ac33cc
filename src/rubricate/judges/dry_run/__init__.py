"""Count what a command would ask of models, and send nothing."""

from rubricate.judges.dry_run.run import Cost, DryRun
from rubricate.judges.dry_run.text import estimate_tokens, prose

__all__ = ["Cost", "DryRun", "estimate_tokens", "prose"]
