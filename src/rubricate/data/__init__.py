"""Rows in, scores out."""

from rubricate.data.example import Criterion, Dimension, Example, Message
from rubricate.data.files import read_rows, shards
from rubricate.data.formats import held_out_example, parse_id, to_example
from rubricate.data.messages import parse_prompt, parse_response, without_system
from rubricate.data.nested import Row, pick
from rubricate.data.reasoning import Reasoning, final_answer
from rubricate.data.responses import read_examples, response_of
from rubricate.data.score import DimensionResult, Score, UnitResult, Verdict, read_scores, to_score
from rubricate.data.writers import as_cells, refuse_to_overwrite, replacing, write_rows

__all__ = [
    "Criterion",
    "Dimension",
    "DimensionResult",
    "Example",
    "Message",
    "Reasoning",
    "Row",
    "Score",
    "UnitResult",
    "Verdict",
    "as_cells",
    "final_answer",
    "held_out_example",
    "parse_id",
    "parse_prompt",
    "parse_response",
    "pick",
    "read_examples",
    "read_rows",
    "read_scores",
    "refuse_to_overwrite",
    "replacing",
    "response_of",
    "shards",
    "to_example",
    "to_score",
    "without_system",
    "write_rows",
]
