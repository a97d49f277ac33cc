"""Rows in, scores out."""

from rubricate.data.evidence import Evidence, Finding, evidence_key
from rubricate.data.files import read_rows, shards
from rubricate.data.formats import held_out_rubric, parse_id, to_group
from rubricate.data.group import Group
from rubricate.data.layout import AS_IT_IS, Layout
from rubricate.data.messages import (
    as_chat,
    as_template_chat,
    parse_prompt,
    parse_rollout,
    without_system,
)
from rubricate.data.nested import Row, pick
from rubricate.data.reasoning import Reasoning, final_answer
from rubricate.data.responses import groups_in, read_groups, read_scores, response_of
from rubricate.data.rollout import Message, Rollout
from rubricate.data.rubric import Criterion, Dimension, Rubric
from rubricate.data.score import DimensionResult, Score, UnitResult, Verdict, to_score
from rubricate.data.writers import as_cells, refuse_to_overwrite, replacing, write_rows

__all__ = [
    "AS_IT_IS",
    "Criterion",
    "Dimension",
    "DimensionResult",
    "Evidence",
    "Finding",
    "Group",
    "Layout",
    "Message",
    "Reasoning",
    "Rollout",
    "Row",
    "Rubric",
    "Score",
    "UnitResult",
    "Verdict",
    "as_cells",
    "as_chat",
    "as_template_chat",
    "evidence_key",
    "final_answer",
    "groups_in",
    "held_out_rubric",
    "parse_id",
    "parse_prompt",
    "parse_rollout",
    "pick",
    "read_groups",
    "read_rows",
    "read_scores",
    "refuse_to_overwrite",
    "replacing",
    "response_of",
    "shards",
    "to_group",
    "to_score",
    "without_system",
    "write_rows",
]
