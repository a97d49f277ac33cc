"""Get each model's samples: from the rows themselves, from a second file, or from a policy.

In an evaluation, a sample's `group` is its prompt's key, by which figures are paired and resampled.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout

from rubricate.errors import InputError, JudgeUnavailable, logger
from rubricate.evaluate.benchmarks import prompt_key
from rubricate.evaluate.checkpoint import CheckpointPolicy, models_in
from rubricate.evaluate.episodes import AgentPolicy
from rubricate.evaluate.names import model_name, named, refuse_repeats
from rubricate.evaluate.plan import Plan, Suite
from rubricate.evaluate.policies import (
    NO_RESPONSE,
    Policy,
    Progress,
    Sampling,
    ServerPolicy,
    failure_of,
    unanswered,
)
from rubricate.io.dataset import Key, Response, answered_by, join, key_of, response_of
from rubricate.judges import is_server
from rubricate.scorer import Scorer
from rubricate.types import Sample, Task

Samples = dict[str, dict[str, list[Sample]]]
"""The samples by model, then by suite."""


def written_samples(plan: Plan, suites: Sequence[Suite], scorer: Scorer) -> Samples:
    """The responses that are in files. Those in the rows count only if no other model is given."""
    if scorer.judge.replays and (plan.policies or len(plan.responses) > 1):
        raise InputError(
            "the rows' recorded verdicts are not about other responses: use another --judge, "
            "or pass each model's graded file as DATA"
        )
    if plan.rows_are_models:
        return _in_rows(suites)
    samples: Samples = {}
    for file, path in named(plan.responses):
        own = _in_file(file, path, plan, suites, scorer)
        refuse_repeats([*samples, *own])
        samples |= own
    return samples


def _in_rows(suites: Sequence[Suite]) -> Samples:
    samples: Samples = {}
    for suite in suites:
        for task, (model, rollout) in zip(suite.tasks, suite.written, strict=True):
            if rollout is None:
                raise InputError(
                    f"{task.where}: no response: pass --responses FILE or --policy MODEL"
                )
            own = samples.setdefault(model, {}).setdefault(suite.name, [])
            own.append(Sample(task, rollout, prompt_key(task)))
    return samples


def _in_file(file: str, path: str, plan: Plan, suites: Sequence[Suite], scorer: Scorer) -> Samples:
    """The responses in a second file, joined to the tasks by id."""
    samples: Samples = {}

    def responses() -> Iterator[tuple[Key, tuple[str, str, Response]]]:
        for where, row in plan.layout.responses(path):
            key, response = response_of(where, row, scorer.reasoning)
            benchmark = str(row.get("benchmark") or "")
            if benchmark in ("", *(suite.name for suite in suites)):
                model = model_name(file, plan.by, where, row, len(plan.responses))
                samples.setdefault(model, {})  # The file's order decides the baseline.
                # A row of an earlier `--out` may record that generation failed.
                _, failed, why = str(row.get("error")).partition(NO_RESPONSE)
                if failed:
                    is_own = row.get("blame") == "response"
                    response = Response(unanswered(why, "response" if is_own else "judge"), {})
                yield key._replace(benchmark=benchmark), (where, model, response)

    first_use: dict[str, tuple[str, Sample | Task]] = {}
    for (suite, row), found in join(_prompts(suites), responses()):
        if row is None:
            continue
        for where, model, response in found:
            other, its_row = first_use.setdefault(where, (suite, row))
            if its_row.prompt != row.prompt:
                raise InputError(
                    f"{where}: {other} and {suite} both have this id: name one in a field "
                    "`benchmark`"
                )
            sample = answered_by(row, response)
            own = samples[model].setdefault(suite, [])
            own.append(sample.replace(group=prompt_key(sample.task)))
    if not samples:
        raise InputError(
            f"{path}: no response has the id, and any `benchmark`, of a row of the data"
        )
    return samples


def _prompts(suites: Sequence[Suite]) -> Iterator[tuple[Key, tuple[str, Sample | Task | None]]]:
    """A row that holds a response comes as a sample, for the verdicts that are recorded on it."""
    for suite in suites:
        for task, (_, rollout) in zip(suite.tasks, suite.written, strict=True):
            key = key_of(task, suite.name)
            yield key, (suite.name, Sample(task, rollout) if rollout and rollout.turns else task)
        for key in suite.past_limit:
            yield key, (suite.name, None)


def find_policies(plan: Plan, scorer: Scorer) -> Iterator[Policy]:
    """The models that the plan's policies stand for."""
    for name, source in named(plan.policies):
        if plan.tools and not is_server(source):
            raise InputError(f"--tools needs a server: serve {source}, and pass --policy URL#MODEL")
        if plan.tools:
            yield AgentPolicy(name, source, scorer, plan)
        elif is_server(source):
            yield ServerPolicy(name, source, scorer, plan.timeout)
        else:
            for suffix, model in models_in(source):
                yield CheckpointPolicy((name or source) + suffix, model, scorer)


def generated_samples(policy: Policy, suite: Suite, plan: Plan, progress: Progress) -> list[Sample]:
    """One sample for each of the suite's prompts."""
    benchmark = suite.benchmark
    temperature = benchmark.temperature if plan.temperature is None else plan.temperature
    sampling = Sampling(
        temperature, plan.max_tokens or benchmark.max_tokens, benchmark.by_likelihood
    )
    # A file of several responses to each prompt holds the prompt several times.
    distinct: dict[object, Task] = {}
    for task in suite.tasks:
        distinct.setdefault((prompt_key(task), task.prompt, str(task.tools)), task)
    samples = _generate(policy, list(distinct.values()), [sampling], plan, progress)
    return [sample.replace(group=prompt_key(sample.task)) for sample in samples]


def sample_policy(
    tasks: Iterable[Task], plan: Plan, scorer: Scorer, count: int, progress: Progress
) -> list[Sample]:
    """`count` samples for each distinct task, from the last of the plan's policies.

    A generation that fails is left out, with a warning.
    """
    distinct = list({task.key: plan.for_policy(task) for task in tasks}.values())
    scorer.check(distinct)
    *_, policy = find_policies(plan, scorer)
    samplings = [Sampling(1.0, plan.max_tokens or 4096, sample=n) for n in range(count)]
    samples = _generate(policy, distinct, samplings, plan, progress)
    policy.release()
    if errors := [f"{s.task.where}: {failure}" for s in samples if (failure := failure_of(s))]:
        times = f"{len(errors):,} of {len(samples):,} times"
        problem = f"{policy.name} gave no response {times}. {errors[0].replace(NO_RESPONSE, '')}"
        if len(errors) == len(samples):
            raise JudgeUnavailable(problem)
        logger.warning(problem)
    return [sample for sample in samples if not failure_of(sample)]


def _generate(
    policy: Policy, tasks: list[Task], samplings: list[Sampling], plan: Plan, progress: Progress
) -> list[Sample]:
    """A sample of each task under each sampling, in the order of the tasks."""
    answers = (s for sampling in samplings for s in policy.answer(tasks, sampling, plan.dry_run))
    doing = f"{policy.name} is answering"
    with redirect_stdout(sys.stderr):  # What a tool prints is no part of the result.
        samples = list(progress(answers, len(tasks) * len(samplings), doing))
    if plan.tools and plan.dry_run:
        plan.dry_run.note("No tool was called, so each episode counts as one turn.")
    if truncated := sum(sample.rollout.truncated for sample in samples):
        logger.warning(
            f"{truncated:,} of {policy.name}'s {len(samples):,} episodes ran into --max-turns, "
            "--max-tokens or the context, and are graded as they stand."
        )
    place = {id(task): number for number, task in enumerate(tasks)}
    return sorted(samples, key=lambda sample: place[id(sample.task)])
