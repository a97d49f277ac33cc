"""Turn checklists into dimensions: the stages of a good answer, each with a failure clause."""

from rubricate.compile.rows import COMPILED_FORMAT, Compiler

__all__ = ["COMPILED_FORMAT", "Compiler"]
