"""Without the policy's tokenizer. Where a guess could be gamed, that one rollout fails."""

import re
from dataclasses import replace

from rubricate.io import parse_rollout
from rubricate.text.reasoning import Reasoning, doubt_about, opening_mark
from rubricate.types import Rollout

MAY_THINK = (
    "the response opens with reasoning, and nothing says whether this policy thinks: set "
    "`reasoning` to tags if it does, and to none if it does not"
)
SEVERAL_TURNS = (
    "the response runs over several turns, and in plain text a tool's words cannot be told from "
    "the policy's: send it as messages to /score, or under verl use RewardManager"
)
_NEXT_TURN = re.compile(
    r"</tool_response>|<tool_response\|>|\[/TOOL_RESULTS\]|<\|observation\|>\s*\S"
    r"|<\|(?:im_end|eot_id|eot|call)\|>\s*<\|(?:im_start|start_header_id|start)\|>"
    r"|<start_of_turn>|<｜Assistant｜>|<｜tool▁outputs▁end｜>"
)


def from_messages(rollout: Rollout, reasoning: Reasoning | None) -> Rollout:
    for role, text in rollout.turns:
        if role != "assistant":
            continue
        doubt = MAY_THINK if not reasoning and opening_mark(text) else doubt_about(text, reasoning)
        if doubt:
            return replace(rollout, failure=doubt)
    return rollout.without_reasoning(reasoning or "none")


def from_decoded(text: str, reasoning: Reasoning | None) -> Rollout:
    if _NEXT_TURN.search(text):
        return replace(parse_rollout(text), failure=SEVERAL_TURNS)
    return from_messages(parse_rollout(text), reasoning)
