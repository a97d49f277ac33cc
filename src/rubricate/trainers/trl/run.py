"""What the reward function reads off the trainer that calls it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from rubricate.data import to_group
from rubricate.errors import InputError
from rubricate.io import Row, parse_rollout
from rubricate.text.chat_template import HELLO, ChatTemplate, reasoning_after
from rubricate.text.reasoning import Reasoning
from rubricate.trainers.monitor import Alarm
from rubricate.trainers.reading import TokenReader, TokenTurn, from_messages
from rubricate.trainers.trl.ranks import Ranks
from rubricate.types import Group, Message, Rollout


class GivenPolicy(NamedTuple):
    """What the user says of the policy, for want of a trainer."""

    tokenizer: Any = None
    max_completion_length: int | None = None
    chat_template_kwargs: Mapping[str, Any] | None = None


class Run:
    """With no trainer in view, as under AsyncGRPOTrainer, groups follow the prompts."""

    def __init__(
        self, trainer: Any, state: Any, stated: Reasoning | None, given: GivenPolicy
    ) -> None:
        self.trainer, self._stated = trainer, stated
        self.ranks = Ranks(share=trainer is not None)
        self.alarm = Alarm(getattr(state, "log_history", ()))
        self._batches: Counter[tuple[int, bool]] = Counter()
        self._limit, self._reader = given.max_completion_length or 0, None
        if trainer:
            options = {"chat_template": getattr(trainer, "chat_template", None)}
            template = ChatTemplate(
                trainer.processing_class, options | trainer.chat_template_kwargs
            )
            self._reader = TokenReader(template, stated, trainer.eos_token_ids)
        elif given.tokenizer:
            template = ChatTemplate(given.tokenizer, given.chat_template_kwargs)
            self._reader = TokenReader(template, stated)

    @property
    def training(self) -> bool:
        return not self.trainer or bool(self.trainer.model.training)

    async def rows(
        self, rows: Sequence[Row], completions: Sequence[Any], ids: Any, step: int
    ) -> list[Group]:
        """One for each completion. TRL's groups are runs of `num_generations` over all ranks."""
        groups = [
            to_group(row, n + 1).with_rollout(self._rollout(row, completion, ids and ids[n]))
            for n, (row, completion) in enumerate(zip(rows, completions, strict=True))
        ]
        if not self.trainer:
            return groups
        if getattr(self.trainer, "rollout_func", None):
            await self._check_masks(groups)
        size = getattr(self.trainer, f"num_generations{'' if self.training else '_eval'}")
        self._batches[step, self.training] += 1
        batch = f"{'step' if self.training else 'eval'}-{step}-{self._batches[step, self.training]}"
        numbered = enumerate(groups, self.ranks.own(len(groups)).start)
        return [group.replace(given_key=f"{batch}-{n // size}") for n, group in numbered]

    def _rollout(self, row: Row, completion: Any, ids: list[int] | None) -> Rollout:
        prompt = row["prompt"]
        if isinstance(completion, str):
            completion = [{"role": "assistant", "content": completion}]
        if not ids:
            reasoning = self._stated or (
                reasoning_after(prompt) if isinstance(prompt, str) else None
            )
            whole = [_unparsed(message, reasoning) for message in completion]
            return from_messages(parse_rollout(whole), reasoning)
        if not self._reader or not (self.trainer or self._limit):
            raise InputError(
                "the trainer passed no `log_metric`, through which the policy is found: pass it on "
                "from a wrapper, or give reward_function `tokenizer` and `max_completion_length`"
            )
        parsed, mask = _calls_and_results(completion), row.get("tool_mask")
        spans = self._reader.split(ids, len(parsed), mask, bare=not self.trainer)
        if len(spans) == len(parsed):
            turns = [
                TokenTurn(span, calls, told or None)
                for span, (calls, told) in zip(spans, parsed, strict=True)
            ]
        else:
            turns = [TokenTurn(span) for span in spans]
        if isinstance(prompt, str):
            return self._reader.read(ids, turns, prompt, cut=self._is_cut(ids), is_chat=False)
        system = [m["content"] for m in prompt if m["role"] == "system"]
        opening = _opening(self._reader.template, "".join(s for s in system if isinstance(s, str)))
        return self._reader.read(ids, turns, opening, cut=self._is_cut(ids))

    def _is_cut(self, ids: Sequence[int]) -> bool:
        if self._reader and ids[-1] in self._reader.ends:
            return False
        if not self.trainer:
            return len(ids) >= self._limit
        # A stop string also ends a completion without an end token.
        stops = any("stop" in name for name in self.trainer.args.generation_kwargs or ())
        return not stops or len(ids) >= self.trainer.max_completion_length

    async def _check_masks(self, groups: Sequence[Group]) -> None:
        """TRL keeps an `env_mask` to itself, but the lengths that it logs give one away."""
        logged = self.trainer._metrics["train" if self.training else "eval"]
        lengths = await self.ranks.gather([group.rollout.tokens or 0 for group in groups])
        mean = sum(map(sum, lengths)) / sum(map(len, lengths))
        unread = any(await self.ranks.gather(any(group.rollout.failure for group in groups)))
        if not unread and mean > logged["completions/mean_length"][-1] * (1 + 1e-6):
            raise InputError(
                "TRL does not pass `env_mask` to a reward, so the environment's tokens would be "
                "graded as the policy's: have `rollout_func` return it as `tool_mask` too"
            )


@lru_cache(maxsize=256)
def _opening(template: ChatTemplate, system: str) -> str:
    """A system message can switch reasoning off."""
    return template.render([{"role": "system", "content": system}, HELLO] if system else [HELLO])


def _calls_and_results(completion: Sequence[Row]) -> list[tuple[list[Message], list[Message]]]:
    """For each of the policy's turns. Its words are not taken from here: the parser loses some."""
    found: list[tuple[list[Message], list[Message]]] = []
    wordless = [{**m, "content": "."} if m["role"] == "assistant" else m for m in completion]
    for turn in parse_rollout(wordless).turns:
        if turn.role == "assistant":
            found.append(([], []))
        else:
            found[-1][turn.role != "call"].append(turn)
    return found


def _unparsed(message: Row, reasoning: Reasoning | None) -> Row:
    """Put back what a parser took for reasoning, so that one rule decides whether it is graded."""
    moved = message.get("reasoning_content", message.get("thinking"))
    if moved is None or (not moved and reasoning in (None, "none")):
        return message
    block = f"<think>{moved.replace('</think>', '')}</think>"
    return {**message, "content": block + (message.get("content") or "")}
