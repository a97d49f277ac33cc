"""Read an agent loop's outputs. verl passes only their tokens, so its parser finds the calls."""

from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from math import inf
from operator import eq
from typing import Any

from rubricate.io import Row, pick
from rubricate.io.messages import tool_call
from rubricate.trainers.reading import TokenReader, TokenTurn
from rubricate.types import Message, Rollout


class OutputReader:
    def __init__(self, config: Any, reader: TokenReader) -> None:
        self._config, self._reader = config.actor_rollout_ref, reader
        self._limits = config.actor_rollout_ref.rollout.multi_turn

    async def read(self, data: Any) -> tuple[Rollout, tuple[Row, ...]]:
        """One rollout of all the outputs, and the schemas of the tools that its policy had."""
        reader, fields = self._reader, data[len(data) - 1].non_tensor_batch
        outputs = [self._split(data[n]) for n in range(len(data))]
        ids, turns = self._joined(outputs)
        prompt = reader.template.decode(outputs[0][0])
        chosen = pick(fields, ("extra_info.tool_selection",))
        tools = [tool for tool in self._tools if not chosen or tool.function.name in chosen]
        # verl does not say which loop ran. Its own loops set `tool_rewards`, and of those only
        # the tool loop lists the tools in its prompt.
        offered = [] if any(tool.function.name not in prompt for tool in tools) else tools
        is_verls = pick(fields, ("tool_extra_fields.tool_rewards", "tool_rewards")) is not None
        ran_last = offered and is_verls and self._is_within_limits(len(turns), len(ids))
        truncated = self._ran_out_of_tokens(*outputs[-1][:2])
        for n, turn in enumerate(turns):
            if turn.tokens.stop < len(ids) or ran_last:
                own = ids[turn.tokens.start : turn.tokens.stop]
                _, found = await self._parser.extract_tool_calls(own, tools)
                made = found[: self._limits.max_parallel_calls]
                turns[n] = turn._replace(calls=[tool_call(c.name, c.arguments) for c in made])
                # The tool loop ends on a call only if it ran it, and the result did not fit.
                truncated |= bool(made) and turn.tokens.stop == len(ids)
        schemas = tuple(tool.model_dump(exclude_unset=True, exclude_none=True) for tool in offered)
        return replace(reader.read(ids, turns, prompt), truncated=truncated), schemas

    def _split(self, output: Any) -> tuple[list[int], list[int], list[range]]:
        """An output's prompt and response without their padding, and the policy's turns."""
        fields, tensors = output.non_tensor_batch, output.batch
        if "response_len" in fields:  # The agent loop pads its mask only at the very end.
            prompt, length = tensors["prompts"][: fields["prompt_len"]], fields["response_len"]
        else:
            width, attended = len(tensors["prompts"]), tensors["attention_mask"].bool()
            prompt, length = tensors["prompts"][attended[:width]], int(attended[width:].sum())
        ids = tensors["responses"][:length].tolist()
        mask = tensors.get("response_mask", pick(fields, ("tool_extra_fields.response_mask",)))
        count = int(fields.get("__num_turns__", 0)) // 2  # It counts the prompt and the tools too.
        if count > 1 or self._tools:
            self._reader.ends.update(self._parser.stop_token_ids)
        mask = None if mask is None else [bool(own) for own in mask]
        return prompt.tolist(), ids, self._reader.split(ids, count, mask)

    def _joined(
        self, outputs: list[tuple[list[int], list[int], list[range]]]
    ) -> tuple[list[int], list[TokenTurn]]:
        """The responses as one completion. Between them stands what was new in each prompt."""
        ids, turns, seen = list[int](), list[TokenTurn](), list[int]()
        for prompt, response, spans in outputs:
            if not spans:
                return response, []
            if turns:
                shared = sum(takewhile(bool, map(eq, seen, prompt)))
                ids += prompt[shared:]
                if shared < len(seen):  # The loop rewrote the history, so this is no tool's result.
                    told = self._reader.template.decode(ids[turns[-1].tokens.stop :])
                    turns[-1] = turns[-1]._replace(told=[Message("user", told)])
            turns += (TokenTurn(range(len(ids) + s.start, len(ids) + s.stop)) for s in spans)
            ids, seen = ids + response, prompt + response
        return ids, turns

    def _is_within_limits(self, turns: int, length: int) -> bool:
        """The tool loop runs no call of a turn that reaches one of these limits."""
        return bool(
            length < self._config.rollout.response_length
            and turns < (self._limits.max_assistant_turns or inf)
            and turns - 1 < (self._limits.max_user_turns or inf)
        )

    def _ran_out_of_tokens(self, prompt: list[int], response: list[int]) -> bool:
        if not response or response[-1] in self._reader.ends:
            return False
        room = self._context - len(prompt) - 1  # SGLang leaves one position free.
        return bool(len(response) >= min(self._config.rollout.response_length, room))

    @cached_property
    def _context(self) -> float:
        """By default verl's `max_model_len` is the model's own limit."""
        from transformers import PretrainedConfig

        model, _ = PretrainedConfig.get_config_dict(self._reader.template.tokenizer.name_or_path)
        own = pick(model, ("max_position_embeddings", "text_config.max_position_embeddings"))
        return float(self._config.rollout.max_model_len or own or inf)

    @cached_property
    def _tools(self) -> list[Any]:
        from verl.tools.tool_registry import load_all_tools
        from verl.utils.import_utils import resolve_config_path

        paths = self._limits.tool_config_path, self._limits.function_tool_path
        return [
            t.tool_schema for t in load_all_tools(*(p and resolve_config_path(p) for p in paths))
        ]

    @cached_property
    def _parser(self) -> Any:
        from verl.experimental.agent_loop.tool_parser import ToolParser

        return ToolParser.get_tool_parser(self._limits.format, self._reader.template.tokenizer)
