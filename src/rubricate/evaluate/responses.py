"""Get each model's samples: from the rows themselves, from a second file, or from a policy."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from rubricate.errors import InputError, JudgeUnavailable, logger
from rubricate.evaluate.benchmarks import prompt_key
from rubricate.evaluate.checkpoint import CheckpointPolicy, models_in
from rubricate.evaluate.names import model_name, named
from rubricate.evaluate.plan import Plan, Suite
from rubricate.evaluate.policies import AgentPolicy, Policy, Sampling, ServerPolicy
from rubricate.evaluate.protocols import NO_RESPONSE, Progress, failure_of, unanswered
from rubricate.io.dataset import Key, Response, answered_by, join, key_of, response_of
from rubricate.judges import is_server
from rubricate.scorer import Scorer
from rubricate.types import Sample, Task


def add_written(plan: Plan, suites: Sequence[Suite], scorer: Scorer) -> list[str]:
    """Add the responses that are in files to the suites, and return their models' names.

    Those in the rows count only if no other model is given.
    """
    if scorer.judge.replays and (plan.policies or len(plan.responses) > 1):
        raise InputError(
            "the rows' recorded verdicts are not about other responses: use another --judge, "
            "or pass each model's graded file as DATA"
        )
    if not plan.rows_are_models:
        files = named(plan.responses)
        return [model for file in files for model in _add_file(*file, plan, suites, scorer)]
    for suite in suites:
        for task, (model, rollout) in zip(suite.tasks, suite.written, strict=True):
            if rollout is None:
                raise InputError(
                    f"{task.where}: no response: pass --responses FILE or --policy MODEL"
                )
            suite.answers[model].append(Sample(task, rollout, prompt_key(task)))
    return list({model: None for suite in suites for model in suite.answers})


def _add_file(
    file: str, path: str, plan: Plan, suites: Sequence[Suite], scorer: Scorer
) -> Iterable[str]:
    """Join the responses in a second file to the tasks by id, and return their models' names."""
    models: dict[str, None] = {}

    def responses() -> Iterator[tuple[Key, tuple[str, str, Response]]]:
        for where, row in plan.layout.responses(path):
            key, response = response_of(where, row, scorer.reasoning)
            benchmark = str(row.get("benchmark") or "")
            if benchmark in ("", *(suite.name for suite in suites)):
                model = model_name(file, plan.by, where, row, len(plan.responses))
                models.setdefault(model)  # The file's order decides the baseline.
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
            other, its_row = first_use.setdefault(where, (suite.name, row))
            if its_row.prompt != row.prompt:
                problem = f"{other} and {suite.name} both have this id"
                raise InputError(f"{where}: {problem}: name one in a field `benchmark`")
            sample = answered_by(row, response)
            suite.answers[model].append(sample.replace(group=prompt_key(sample.task)))
    if not models:
        raise InputError(
            f"{path}: no response has the id, and any `benchmark`, of a row of the data"
        )
    return models


def _prompts(suites: Sequence[Suite]) -> Iterator[tuple[Key, tuple[Suite, Sample | Task | None]]]:
    """A row that holds a response comes as a sample, for the verdicts that are recorded on it."""
    for suite in suites:
        for task, (_, rollout) in zip(suite.tasks, suite.written, strict=True):
            key = key_of(task, suite.name)
            yield key, (suite, Sample(task, rollout) if rollout and rollout.turns else task)
        for key in suite.past_limit:
            yield key, (suite, None)


def find_policies(plan: Plan, scorer: Scorer) -> Iterator[Policy]:
    """The models that the plan's policies stand for."""
    for name, source in named(plan.policies):
        if is_server(source):
            yield (AgentPolicy if plan.tools else ServerPolicy)(name, source, scorer, plan)
        elif plan.tools:
            raise InputError(f"--tools needs a server: serve {source}, and pass --policy URL#MODEL")
        else:
            for suffix, model in models_in(source):
                yield CheckpointPolicy((name or source) + suffix, model, scorer, plan)


def generated_samples(policy: Policy, suite: Suite, plan: Plan) -> list[Sample]:
    """One sample for each of the suite's prompts."""
    benchmark = suite.benchmark
    temperature = benchmark.temperature if plan.temperature is None else plan.temperature
    max_tokens = plan.max_tokens or benchmark.max_tokens
    sampling = Sampling(temperature, max_tokens, benchmark.by_likelihood)
    # A file of several responses to each prompt holds the prompt several times.
    distinct: dict[object, Task] = {}
    for task in suite.tasks:
        distinct.setdefault((prompt_key(task), task.prompt, str(task.tools)), task)
    samples = policy.samples(list(distinct.values()), [sampling])
    return [sample.replace(group=prompt_key(sample.task)) for sample in samples]


def sample_policy(
    tasks: Iterable[Task], plan: Plan, scorer: Scorer, count: int, progress: Progress
) -> list[Sample]:
    """`count` samples for each distinct task, from the last of the plan's policies.

    A generation that fails is left out, with a warning.
    """
    distinct = list({task.key: plan.for_policy(task) for task in tasks}.values())
    scorer.check(distinct)
    *_, policy = find_policies(replace(plan, progress=progress), scorer)
    samplings = [Sampling(1.0, plan.max_tokens or 4096, sample=n) for n in range(count)]
    samples = policy.samples(distinct, samplings)
    policy.release()
    if errors := [f"{s.task.where}: {failure}" for s in samples if (failure := failure_of(s))]:
        times = f"{len(errors):,} of {len(samples):,} times"
        problem = f"{policy.name} gave no response {times}. {errors[0].replace(NO_RESPONSE, '')}"
        if len(errors) == len(samples):
            raise JudgeUnavailable(problem)
        logger.warning(problem)
    return [sample for sample in samples if not failure_of(sample)]
