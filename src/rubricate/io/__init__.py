"""Reading and writing: rows, transcripts, rubric files, scores and a run's folder."""
# ruff: noqa: F401
# mypy: implicit-reexport

from rubricate.io.dataset import Dataset, read_groups, read_scores, response_of
from rubricate.io.files import read_rows, shards
from rubricate.io.layout import Layout
from rubricate.io.messages import (
    as_chat,
    as_template_chat,
    parse_prompt,
    parse_rollout,
    parse_turns,
    without_system,
)
from rubricate.io.nested import Row, pick
from rubricate.io.rows import parse_row, to_sample, to_score, to_task
from rubricate.io.scores import is_score, score_json
from rubricate.io.writers import as_cells, refuse_to_overwrite, replacing, write_rows
