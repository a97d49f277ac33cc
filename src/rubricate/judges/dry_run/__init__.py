"""Count what a command would ask of models, and send nothing. `run.py` has the stand-ins."""

from rubricate.judges.dry_run.text import estimate_tokens, prose

__all__ = ["estimate_tokens", "prose"]
