"""Run a recipe on TRL's own trainers, or rehearse it with no policy to count what it would cost."""

import asyncio
import json
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from math import ceil
from pathlib import Path
from random import Random
from typing import Any

from rubricate.checks.process import functions_in
from rubricate.checks.tools import read_tools
from rubricate.errors import CapReached, InputError, logger
from rubricate.io import Layout, as_template_chat, replacing, runs
from rubricate.judges.dry_run import DryRun
from rubricate.scorer import Scorer
from rubricate.trainers import export
from rubricate.trainers.grader import Step
from rubricate.trainers.monitor import PREFIX
from rubricate.trainers.selection import sft_rows
from rubricate.trainers.trl.recipe import Recipe, load_tokenizer, read_chat_template
from rubricate.trainers.trl.reward import TASK, RewardFunction
from rubricate.types import Rollout, Sample, Task

REHEARSED_ROLLOUTS = 2048


def train(
    recipe: Recipe, scorer: Scorer | None, *, resume: bool = False, layout: Layout | None = None
) -> None:
    """All that can be checked is checked before the policy loads. SFT needs no scorer."""
    checkpoint, layout = runs.last_checkpoint(recipe.output), layout or Layout()
    if not resume and runs.latest_state(recipe.output):
        raise InputError(
            f"{recipe.output} holds an earlier run: pass --resume to go on with it, or choose "
            "another `output`"
        )
    options = recipe.training_options()
    path = recipe.reward_funcs
    others = functions_in(path.resolve(), "reward functions") if path else {}
    if reward := scorer and RewardFunction(scorer, **dict(options)):
        tasks, eval_tasks = _checked_tasks(recipe, reward, layout)
        reward.tasks, routes = tasks + eval_tasks, reward.grader.routes
        own = [export.users_columns(task.columns) if others else {} for task in reward.tasks]
        # `datasets` takes the columns from the first row.
        blank = dict.fromkeys(name for columns in own for name in columns)
        rows: list[dict[str, Any]] = [
            blank | own[n] | {"prompt": as_template_chat(task.prompt), TASK: n}
            for n, task in enumerate(reward.tasks)
        ]
        rows, eval_rows = rows[: len(tasks)], rows[len(tasks) :]
        trained_on = [
            export.control_column(t, routes.of(t).scorer.reward.online_criteria) | export.for_trl(t)
            for t in tasks
        ]
    else:
        rows = trained_on = _imitated(recipe.data, layout)
        eval_rows = _imitated(recipe.eval_data, layout) if recipe.eval_data else []
    config, lora = recipe.configs()
    tools, template = read_tools(recipe.tools), read_chat_template(recipe.chat_template)
    subject = {
        "reward": reward and _spec(reward),
        "reward_funcs": list(others) or None,
        "data": sha256("".join(map(json.dumps, trained_on)).encode()).hexdigest(),
        "tools": {name: tool.schema for name, tool in tools.items()} or None,
        "chat_template": template and sha256(template.encode()).hexdigest(),
    }
    if checkpoint:
        _check_unchanged(recipe.output, subject)
    if reward:  # A wrong address or key should stop the run before the policy loads.
        for route, task in {routes.of(task): task for task in reversed(tasks)}.items():
            probe = Sample(task, Rollout.of("This tests the connection."))
            route.scorer.score([probe.with_rubric(probe.rubric.trained)])

    import datasets
    import trl

    from rubricate.trainers.trl.trainer import GRPOTrainer

    tokenizer = load_tokenizer(recipe, template)
    if reward and not tokenizer.chat_template:
        for row in rows + eval_rows:
            row["prompt"] = "\n\n".join(message["content"] for message in row["prompt"])
    kind: Any = GRPOTrainer if reward else trl.SFTTrainer  # type: ignore[attr-defined]
    # Arrow would otherwise pad each call with null for the arguments of every other.
    dataset = partial(datasets.Dataset.from_list, on_mixed_types="use_json")
    functions = [tool.function for tool in tools.values()]
    of_grpo = {"reward_funcs": [reward, *others.values()], "tools": functions}
    trainer = kind(
        model=recipe.policy,
        args=config,
        train_dataset=dataset(rows),
        eval_dataset=dataset(eval_rows) if eval_rows else None,
        processing_class=tokenizer,
        peft_config=lora,
        **(of_grpo if reward else {}),
    )
    if trainer.is_world_process_zero():
        start = Path(recipe.policy).resolve() if Path(recipe.policy).exists() else recipe.policy
        with replacing(recipe.output / runs.STARTING_POLICY) as file:
            file.write(f"{start}\n".encode())
        with replacing(recipe.output / runs.TRAINED_ON) as file:
            file.write(json.dumps({"version": 1} | subject).encode())
    try:
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    except CapReached:
        if trainer.state.global_step:  # The weights are still those of the last whole step.
            trainer._save_checkpoint(trainer.model, None)
        raise
    finally:
        if trainer.state.global_step:
            trainer.save_state()
    trainer.save_model()
    tied = {entry.get(f"{PREFIX}tied_groups", 1) for entry in trainer.state.log_history}
    if reward and tied == {1} and not others:
        logger.warning(
            "The policy had nothing to learn from: in every group the rewards tied or failed. If "
            "the rollouts were truncated, raise grpo.max_completion_length. Otherwise try a higher "
            "grpo.temperature, or harder or easier prompts. See rubricate/truncated, /failures "
            f"and /reward in {recipe.output / runs.STATE}."
        )


def _checked_tasks(
    recipe: Recipe, reward: RewardFunction, layout: Layout
) -> tuple[list[Task], list[Task]]:
    """The tasks to train on and to evaluate on. Raises InputError at one that cannot be scored."""

    def read(data: Path | None, *, training: bool) -> list[Task]:
        tasks = [task for _, task in export.read(data, layout)] if data else []
        for route in routes.values():
            own = [task for task in tasks if routes.of(task) is route]
            scorer = route.scorer_at(Step(training=training))
            scorer.check(t.replace(rubric=t.rubric.trained) for t in own)
            if training and route.options.held_out_every:
                held_out = (t.replace(rubric=t.rubric.held_out) for t in own if t.rubric.held_out)
                scorer.using("additive").check(held_out)
        return tasks

    routes = reward.grader.routes
    tasks = read(recipe.data, training=True)
    if reward.options.held_out_every and not any(task.rubric.held_out for task in tasks):
        raise InputError(f"`held_out_every` is set, but {recipe.data} has no `held_out` criteria")
    return tasks, read(recipe.eval_data, training=False)


def _spec(reward: RewardFunction) -> str | dict[str, str]:
    specs = {source: route.scorer.reward.spec for source, route in reward.grader.routes.items()}
    return specs if reward.grader.scorer.is_routed else reward.grader.scorer.reward.spec


def _imitated(data: Path, layout: Layout) -> list[dict[str, Any]]:
    """SFT's rows, split into a prompt and a completion so that only the answer is learnt."""
    chats = (row["messages"] for row in sft_rows(data, layout))
    return [{"prompt": chat[:-1], "completion": chat[-1:]} for chat in chats]


def _check_unchanged(output: Path, subject: dict[str, Any]) -> None:
    """If the reward or the task changed, one curve would join two different runs."""
    before = runs.trained_on(output) or subject
    if changed := [name for name, now in subject.items() if before.get(name) != now]:
        raise InputError(
            f"the run in {output} differs in its {' and '.join(changed)}, so it cannot be "
            "resumed: undo the change, or start a run with a new `output`"
        )


def rehearse(recipe: Recipe, scorer: Scorer, run: DryRun, *, resume: bool, layout: Layout) -> None:
    """Grade some steps of made-up responses, and have `run` count each for those like it."""
    reward = RewardFunction(scorer, **dict(recipe.training_options()))
    tasks, eval_tasks = _checked_tasks(recipe, reward, layout)
    config, _ = recipe.configs()
    read_chat_template(recipe.chat_template)
    if tools := read_tools(recipe.tools):
        names = ", ".join(tools)
        run.note(f"Tools: {names}. None was called. Their results count in the token limit.")
    size, accumulated = config.num_generations, config.gradient_accumulation_steps
    prompts = config.generation_batch_size // size
    reused = config.steps_per_generation * config.num_iterations
    epoch = max(1, ceil(len(tasks) // prompts * reused / accumulated))
    steps = config.max_steps if config.max_steps > 0 else ceil(config.num_train_epochs * epoch)
    done = runs.steps_done(recipe.output) if resume else 0
    draw, length, every = Random(0), config.max_completion_length, reward.options.held_out_every

    def grade(batch: Sequence[Task], step: Step) -> None:
        texts = (run.response(task.rubric.trained, length, draw.random()) for task in batch)
        samples = list(map(Sample, batch, map(Rollout.of, texts)))
        asyncio.run(reward.grader.grade(samples, step))

    batches = [n // accumulated for n in range(done * accumulated, steps * accumulated, reused)]
    order = draw.sample(tasks, len(tasks))
    for held_out in (False, True):
        alike = [step for step in batches if bool(every and step % every == 0) == held_out]
        tried = draw.sample(alike, min(len(alike), ceil(REHEARSED_ROLLOUTS / (prompts * size))))
        for step in tried:
            run.repeats, order = len(alike) / len(tried), order[prompts:] + order[:prompts]
            grade([task for task in order[:prompts] for _ in range(size)], Step(step))

    if eval_tasks:
        gap = {"steps": config.eval_steps, "epoch": epoch}.get(config.eval_strategy.value)
        gap = gap and (ceil(gap * steps) if gap < 1 else gap)
        times = config.eval_on_start + (ceil(steps / gap) - done // gap if gap else 0)
        drawn = draw.sample(eval_tasks, min(len(eval_tasks), REHEARSED_ROLLOUTS))
        run.repeats = times * (config.num_generations_eval or size) * len(eval_tasks) / len(drawn)
        grade(drawn, Step(training=False))
    run.note(
        f"Steps: {steps - done:,}. Rollouts: {len(batches) * prompts * size:,}. Processes: "
        f"{config.world_size}. With more of them, a step has that many times the rollouts."
    )
