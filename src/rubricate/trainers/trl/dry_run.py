"""Call the reward as a recipe's run would, with no policy."""

import asyncio
from math import ceil
from random import Random
from types import SimpleNamespace
from typing import Any

from rubricate.data import AS_IT_IS, to_group
from rubricate.io import Layout
from rubricate.judges.dry_run.run import DryRun
from rubricate.scorer import Scorer
from rubricate.trainers.grader import with_control
from rubricate.trainers.trl.recipe import Recipe
from rubricate.trainers.trl.resuming import last_checkpoint
from rubricate.trainers.trl.reward import RewardFunction
from rubricate.trainers.trl.tools import read_chat_template, read_tools
from rubricate.trainers.trl.training import read_options, trainer_settings, training_rows

SAMPLED_ROLLOUTS = 2048


def rehearse(
    recipe: Recipe, scorer: Scorer, run: DryRun, *, resume: bool, layout: Layout = AS_IT_IS
) -> None:
    unused = {"rollouts": None, "scaffold": False, "token_credit": False}  # They ask nothing.
    options = read_options(recipe).model_copy(update=unused)
    plain = with_control(scorer, None)
    scorer = with_control(scorer, options.online_criteria) if options.online_criteria else scorer
    rows = training_rows(recipe.data, layout, scorer, needs_held_out=bool(options.held_out_every))
    eval_rows = training_rows(recipe.eval_data, layout, plain) if recipe.eval_data else []
    config, _ = trainer_settings(recipe)
    read_chat_template(recipe.chat_template)
    if tools := read_tools(recipe.tools):
        names = ", ".join(schema["function"]["name"] for schema in tools.values())
        run.notes[f"Tools: {names}. None was called. Their results count in the token limit."] = (
            None
        )
    size = config.num_generations
    prompts = config.generation_batch_size // size
    accumulated = config.gradient_accumulation_steps
    reused = config.steps_per_generation * config.num_iterations
    epoch = max(1, ceil(len(rows) // prompts * reused / accumulated))
    steps = config.max_steps if config.max_steps > 0 else ceil(config.num_train_epochs * epoch)
    checkpoint = last_checkpoint(recipe.output) if resume else None
    done = int(checkpoint.name.rpartition("-")[2]) if checkpoint else 0
    draw = Random(0)

    def score(reward: RewardFunction, batch: list[dict[str, Any]], step: int) -> None:
        columns: dict[str, Any] = {name: [row[name] for row in batch] for name in batch[0]}
        length, state = config.max_completion_length, SimpleNamespace(global_step=step)
        texts = [run.response(to_group(row).rubric, length, draw.random()) for row in batch]
        asyncio.run(reward(columns.pop("prompt"), texts, trainer_state=state, **columns))

    reward, every = RewardFunction(scorer, options), options.held_out_every
    batches = [n // accumulated for n in range(done * accumulated, steps * accumulated, reused)]
    order = draw.sample(rows, len(rows))
    for held_out in (False, True):
        alike = [step for step in batches if bool(every and step % every == 0) == held_out]
        tried = draw.sample(alike, min(len(alike), ceil(SAMPLED_ROLLOUTS / (prompts * size))))
        for step in tried:
            run.repeats, order = len(alike) / len(tried), order[prompts:] + order[:prompts]
            score(reward, [row for row in order[:prompts] for _ in range(size)], step)

    if eval_rows:
        gap = {"steps": config.eval_steps, "epoch": epoch}.get(config.eval_strategy.value)
        gap = gap and (ceil(gap * steps) if gap < 1 else gap)
        times = config.eval_on_start + (ceil(steps / gap) - done // gap if gap else 0)
        sample = draw.sample(eval_rows, min(len(eval_rows), SAMPLED_ROLLOUTS))
        run.repeats = times * (config.num_generations_eval or size) * len(eval_rows) / len(sample)
        score(RewardFunction(plain, type(options)()), sample, 0)
    run.notes[
        f"Steps: {steps - done:,}. Rollouts: {len(batches) * prompts * size:,}. Processes: "
        f"{config.world_size}. With more of them, a step has that many times the rollouts."
    ] = None
