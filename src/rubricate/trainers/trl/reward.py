"""A reward function for TRL's GRPOTrainer. It imports nothing from TRL."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from rubricate.errors import InputError
from rubricate.io import Row, parse_turns, to_task
from rubricate.rewards.unjudged import is_passed
from rubricate.routes import SOURCE
from rubricate.scorer import Scorer
from rubricate.text.chat_template import HELLO, ChatTemplate, reasoning_after
from rubricate.text.reasoning import Reasoning
from rubricate.trainers import credit
from rubricate.trainers.grader import Grader, Step, with_imputed
from rubricate.trainers.monitor import Monitor
from rubricate.trainers.options import Options
from rubricate.trainers.ranks import Ranks
from rubricate.trainers.reading import TokenReader, TokenTurn, from_messages
from rubricate.trainers.trl import tool_loop
from rubricate.types import Rollout, Sample, Task

NEEDS_OUR_TRAINER = (
    "needs rubricate.trainers.trl.GRPOTrainer in place of TRL's own, with this function itself "
    "among its `reward_funcs`"
)

TASK = "rubricate_task"


class RewardFunction:
    """A reward for `GRPOTrainer(reward_funcs=[…])`. The dataset may be in any of our formats.

    `options` are the fields of `rubricate.trainers.options.Options`. The other arguments are for
    AsyncGRPOTrainer, which tells a reward nothing about the policy.
    """

    def __init__(
        self,
        scorer: Scorer,
        *,
        tokenizer: Any = None,
        max_completion_length: int | None = None,
        chat_template_kwargs: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        # TRL logs the reward under this name.
        self.__name__ = "routes" if scorer.is_routed else scorer.reward.name
        self.options = Options.read(options)
        self.grader = Grader(scorer, self.options)
        self._policy = tokenizer, chat_template_kwargs, max_completion_length
        self._run: _Run | None = None
        self.tasks: Sequence[Task] = ()
        """The tasks of a recipe, which has read them already. Its dataset holds their indices."""
        self.credited: list[tuple[Rollout, credit.Array]] = []
        """Under `token_credit`, this rank's last rollouts with their tokens' rewards."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_run": None, "credited": []}  # They belong to this process's trainer.

    def task_of(self, row: Row, number: int) -> Task:
        return self.tasks[int(row[TASK])] if self.tasks else to_task(row, number)

    async def __call__(
        self,
        prompts: Sequence[Any],
        completions: Sequence[Any],
        completion_ids: Sequence[list[int]] | None = None,
        trainer_state: Any = None,
        log_metric: Callable[[str, float], None] | None = None,
        **columns: Any,
    ) -> list[float | None]:
        run, grader = self._run_of(log_metric, trainer_state), self.grader
        training = not run.trainer or bool(run.trainer.model.training)
        step = Step(getattr(trainer_state, "global_step", 0), training)
        columns = {k: v for k, v in columns.items() if isinstance(v, list | tuple)}
        samples = []
        for n, group in enumerate(run.groups(len(prompts), step)):
            row = {name: values[n] for name, values in columns.items()} | {"prompt": prompts[n]}
            rollout = run.rollout(row, completions[n], completion_ids[n] if completion_ids else [])
            environment = row.pop("environments", None)
            task = self.task_of(row, n + 1)
            task = task.replace(tools=tool_loop.schemas(run.trainer, n) or task.tools)
            samples.append(Sample(task, rollout, group, tool_loop.state(environment, task.rubric)))

        before = grader.scorer.usage
        scores, everyone, own = await run.ranks.grade(grader, samples, step)
        run.check_masks([score.sample.rollout for score in everyone], step)
        used = grader.scorer.usage - before
        tokens = sum(await run.ranks.gather(used.input_tokens + used.output_tokens))
        graded = [score for score in everyone if not is_passed(score)]
        if log_metric:
            for name, value in run.monitor.metrics(graded, tokens).items():
                log_metric(name, value)
        if run.ranks.rank == 0:
            run.monitor.write(graded, step)
        run.monitor.check(graded)
        # Beside a second reward TRL counts None as 0, so a failure takes its group's mean instead.
        rewards = with_imputed(everyone)[own]
        if self.options.token_credit:
            each = zip(samples, scores, rewards, completion_ids or (), strict=True)
            self.credited = [
                (s.rollout, credit.token_rewards(credit.spans(score), s.rollout, r or 0, len(ids)))
                for s, score, r, ids in each
            ]
        return rewards

    def _run_of(self, log_metric: Any, state: Any) -> "_Run":
        """TRL passes no tokenizer or group size, but `log_metric` is the trainer's own method."""
        trainer: Any = getattr(log_metric, "__self__", None)
        trainer = trainer if hasattr(trainer, "processing_class") else None
        if state is None:
            self.options.refuse_steps("which this trainer does not pass")
        reward_with = getattr(trainer, "reward_with", lambda option: None)
        if self.options.scaffold and getattr(reward_with("scaffold"), "options", 0) != self.options:
            raise InputError(f"`scaffold` {NEEDS_OUR_TRAINER}")
        if self.options.token_credit and reward_with("token_credit") is not self:
            raise InputError(f"`token_credit` {NEEDS_OUR_TRAINER}")
        if self.options.token_credit and trainer.importance_sampling_level == "sequence":
            raise InputError(
                '`token_credit` needs importance_sampling_level="token": one ratio for a whole '
                "rollout would average its tokens' advantages"
            )
        if self._run is None or self._run.trainer is not trainer:
            self._run = _Run(trainer, state, self.grader, self._policy)
        return self._run


class _Run:
    """What the reward function reads off the trainer that calls it, if one is in view."""

    def __init__(self, trainer: Any, state: Any, grader: Grader, policy: Any) -> None:
        """`policy` is the tokenizer, template options and token limit that a user gave."""
        self.trainer, self._stated = trainer, grader.scorer.reasoning
        self.ranks = Ranks(share=trainer is not None)
        self.monitor = Monitor(grader.options, getattr(state, "log_history", ()))
        self._batches: Counter[str] = Counter()
        dataset: Any = getattr(trainer, "train_dataset", None)
        if grader.scorer.is_routed and hasattr(dataset, "unique") and SOURCE in dataset.features:
            for source in dataset.unique(SOURCE):
                grader.routes.name({SOURCE: source}, "a row of the dataset")
        tokenizer, options, limit = policy
        if trainer:
            tokenizer, limit = trainer.processing_class, trainer.max_completion_length
            options = {"chat_template": getattr(trainer, "chat_template", None)}
            options |= trainer.chat_template_kwargs
        self._limit, self._reader = limit or 0, None
        if trainer or (tokenizer and limit):
            ends = trainer.eos_token_ids if trainer else ()
            self._reader = TokenReader(ChatTemplate(tokenizer, options), self._stated, ends)

    def groups(self, count: int, step: Step) -> list[str]:
        """Name the group of each completion. TRL's are runs of `num_generations` over all ranks.

        With no trainer in view, as under AsyncGRPOTrainer, groups follow the tasks.
        """
        if not self.trainer:
            return [""] * count
        size = self.trainer.num_generations if step.training else self.trainer.num_generations_eval
        batch, first = f"{step.kind}-{step.number}", self.ranks.rank * count
        self._batches[batch] += 1
        return [f"{batch}-{self._batches[batch]}-{(first + n) // size}" for n in range(count)]

    def rollout(self, row: Row, completion: Any, ids: list[int]) -> Rollout:
        prompt, is_chat = row["prompt"], not isinstance(row["prompt"], str)
        if isinstance(completion, str):
            completion = [{"role": "assistant", "content": completion}]
        if not ids:
            reasoning = self._stated or (None if is_chat else reasoning_after(prompt))
            whole = [_unparsed(message, reasoning) for message in completion]
            return from_messages(parse_turns(whole), reasoning)
        if not (reader := self._reader):
            raise InputError(
                "the trainer passed no `log_metric`, through which the policy is found: pass it on "
                "from a wrapper, or give reward_function `tokenizer` and `max_completion_length`"
            )
        parsed, rolled_back = tool_loop.read_turns(completion, self.trainer)
        if (mask := row.get("tool_mask")) is not None:
            spans = reader.split(ids, 0, mask)
        else:
            spans = reader.split_around(ids, tool_loop.result_tokens(completion, self.trainer))
        turns = [TokenTurn(span) for span in spans]
        if len(spans) == len(parsed):
            each = zip(spans, parsed, strict=True)
            turns = [TokenTurn(span, calls, told or None) for span, (calls, told) in each]
        if is_chat:
            system = [m["content"] for m in prompt if m["role"] == "system"]
            prompt = _opening(reader.template, "".join(s for s in system if isinstance(s, str)))
        # A stop string also ends a completion without an end token.
        settings = self.trainer and self.trainer.args.generation_kwargs
        may_stop = not self.trainer or any("stop" in name for name in settings or ())
        truncated = ids[-1] not in reader.ends and (not may_stop or len(ids) >= self._limit)
        rollout = reader.read(ids, turns, prompt, is_chat=is_chat)
        return replace(rollout, truncated=truncated or rolled_back)

    def check_masks(self, rollouts: Sequence[Rollout], step: Step) -> None:
        """TRL keeps an `env_mask` to itself, but the lengths that it logs give one away."""
        if not getattr(self.trainer, "rollout_func", None) or any(r.failure for r in rollouts):
            return
        logged = self.trainer._metrics["train" if step.training else "eval"]
        mean = sum(rollout.tokens or 0 for rollout in rollouts) / len(rollouts)
        if mean > logged["completions/mean_length"][-1] * (1 + 1e-6):
            raise InputError(
                "TRL does not pass `env_mask` to a reward, so the environment's tokens would be "
                "graded as the policy's: have `rollout_func` return it as `tool_mask` too"
            )


@lru_cache(maxsize=256)
def _opening(template: ChatTemplate, system: str) -> str:
    """The text that the policy continues. A system message can switch reasoning off in it."""
    return template.render([{"role": "system", "content": system}, HELLO] if system else [HELLO])


def _unparsed(message: Row, reasoning: Reasoning | None) -> Row:
    """Put back what a parser took for reasoning, so that one rule decides whether it is graded."""
    moved = message.get("reasoning_content", message.get("thinking"))
    if moved is None or (not moved and reasoning in (None, "none")):
        return message
    block = f"<think>{moved.replace('</think>', '')}</think>"
    return {**message, "content": block + (message.get("content") or "")}
