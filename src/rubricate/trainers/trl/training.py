"""Run a recipe on TRL's own trainers."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

from rubricate.data import AS_IT_IS, to_group
from rubricate.errors import InputError, needs_extra
from rubricate.io import Layout, replacing
from rubricate.rewards.control import control_column
from rubricate.scorer import Scorer
from rubricate.text.chat_template import STARTING_POLICY
from rubricate.trainers import export
from rubricate.trainers.grader import with_control
from rubricate.trainers.held_out import held_out_part, trained_part
from rubricate.trainers.options import Options
from rubricate.trainers.trl.recipe import Recipe
from rubricate.trainers.trl.resuming import STATE, Subject, last_checkpoint
from rubricate.trainers.trl.reward import RewardFunction
from rubricate.trainers.trl.tools import (
    prepare_for_calls,
    read_chat_template,
    read_tools,
    set_chat_template,
)


def train(
    recipe: Recipe, scorer: Scorer | None, *, resume: bool = False, layout: Layout = AS_IT_IS
) -> None:
    """All that can be checked is checked before the policy loads. SFT needs no scorer."""
    checkpoint = last_checkpoint(recipe.output)
    if not resume and (checkpoint or (recipe.output / STATE).exists()):
        raise InputError(
            f"{recipe.output} holds an earlier run: pass --resume to go on with it, or choose "
            "another `output`"
        )
    options = read_options(recipe)
    if scorer and options.online_criteria:
        scorer = with_control(scorer, options.online_criteria)
    reward = RewardFunction(scorer, options) if scorer else None
    rows = training_rows(
        recipe.data, layout, scorer, needs_held_out=bool(scorer and options.held_out_every)
    )
    eval_rows = (
        training_rows(recipe.eval_data, layout, scorer and with_control(scorer, None))
        if recipe.eval_data
        else None
    )
    settings, lora = trainer_settings(recipe)
    tools, template = read_tools(recipe.tools), read_chat_template(recipe.chat_template)
    spec = scorer.reward.spec if scorer else None
    subject = Subject(recipe.output, spec, rows, list(tools.values()), template)
    if checkpoint:
        subject.check_unchanged()
    if scorer:
        _try_judge(scorer, rows[0])

    import datasets
    import transformers
    import trl

    from rubricate.trainers.trl.trainer import GRPOTrainer

    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(recipe.policy, padding_side="left")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the policy {recipe.policy!r}: {error}") from None
    if template is not None:
        set_chat_template(tokenizer, template)
    if tools:
        prepare_for_calls(tokenizer, own_template=template is None)
    if scorer and not tokenizer.chat_template:
        for row in rows + (eval_rows or []):
            row["prompt"] = "\n\n".join(message["content"] for message in row["prompt"])
    kind: Any = GRPOTrainer if scorer else trl.SFTTrainer  # type: ignore[attr-defined]
    # Arrow would otherwise pad each call with null for the arguments of every other.
    dataset = partial(datasets.Dataset.from_list, on_mixed_types="use_json")
    trainer = kind(
        model=recipe.policy,
        args=settings,
        train_dataset=dataset(rows),
        eval_dataset=eval_rows and dataset(eval_rows),
        processing_class=tokenizer,
        peft_config=lora,
        **({"reward_funcs": reward, "tools": list(tools)} if reward else {}),
    )
    if trainer.is_world_process_zero():
        start = Path(recipe.policy).resolve() if Path(recipe.policy).exists() else recipe.policy
        with replacing(recipe.output / STARTING_POLICY) as file:
            file.write(f"{start}\n".encode())
        subject.save()
    try:
        trainer.train(resume_from_checkpoint=checkpoint and str(checkpoint))
    finally:
        if trainer.state.global_step:
            trainer.save_state()
    trainer.save_model()
    if reward and reward.groups_seen and not reward.groups_with_signal:
        logging.getLogger("rubricate").warning(
            "The policy had nothing to learn from: in every group the rewards tied or failed. Try "
            "a higher grpo.temperature, or harder prompts if the rewards are high and easier ones "
            "if they are low. See rubricate/truncated, /failures and /reward in "
            f"{recipe.output / STATE}."
        )


def read_options(recipe: Recipe) -> Options:
    given = dict(recipe.options)
    if isinstance(given.get("rollouts"), bool):
        given["rollouts"] = recipe.output / "rollouts" if given["rollouts"] else None
    return Options.read(given)


def trainer_settings(recipe: Recipe) -> tuple[Any, Any]:
    """The recipe's settings as TRL's config object, and as PEFT's or None."""
    with needs_extra("train", "rubricate train"):
        import peft
        import trl

    def build(section: str, kind: Any, settings: dict[str, Any]) -> Any:
        try:
            return kind(**settings)
        except (TypeError, ValueError) as error:
            raise InputError(f"the recipe's `{section}`: {error}") from None

    section = "grpo" if recipe.sft is None else "sft"
    settings = (getattr(recipe, section) or {}) | {"output_dir": str(recipe.output)}
    config = build(section, getattr(trl, f"{section.upper()}Config"), settings)
    if recipe.lora is None:
        return config, None
    return config, build("lora", peft.LoraConfig, {"task_type": "CAUSAL_LM"} | recipe.lora)


def training_rows(
    data: Path, layout: Layout, scorer: Scorer | None, needs_held_out: bool = False
) -> list[dict[str, Any]]:
    if scorer is None:
        # As a prompt and a completion, so that only the answer is learnt.
        chats = (row["messages"] for row in export.sft_rows(data, layout=layout))
        return [{"prompt": chat[:-1], "completion": chat[-1:]} for chat in chats]
    rows, any_held_out = [], False
    for number, row, group in export.read(data, layout=layout):
        held_out = held_out_part(row, group)
        any_held_out |= held_out is not None
        scorer.check([trained_part(group).with_rollout("")])
        if held_out and needs_held_out:
            scorer.using("additive").check([held_out.with_rollout("")])
        control = control_column(group, scorer.reward.online_criteria)
        rows.append(control | export.for_trl(row, group, number))
    if needs_held_out and not any_held_out:
        raise InputError(f"`held_out_every` is set, but no row of {data} has `held_out` criteria")
    return rows


def _try_judge(scorer: Scorer, row: dict[str, Any]) -> None:
    """One request, so that a wrong address or key stops the run before the policy loads."""
    scorer.score([to_group(row).with_rollout("This tests the connection.")])
