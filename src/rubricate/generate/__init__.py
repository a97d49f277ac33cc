"""Write rubrics for prompts that have none."""

from rubricate.generate.rows import GENERATED_FORMAT, RubricWriter

__all__ = ["GENERATED_FORMAT", "RubricWriter"]
