"""An evaluation from start to end: check everything, get responses, grade them, sum up."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from rubricate.errors import InputError
from rubricate.evaluate import names, summary
from rubricate.evaluate.compare import compare
from rubricate.evaluate.gaps import worst_case
from rubricate.evaluate.grade import Keep, grade
from rubricate.evaluate.items import Attempt, Item, Progress
from rubricate.evaluate.models import files
from rubricate.evaluate.models.naming import refuse_repeats
from rubricate.evaluate.models.policy import Policy, Sampling
from rubricate.evaluate.models.sources import find_policies
from rubricate.evaluate.plan import Plan
from rubricate.evaluate.protocols.base import needs_reader
from rubricate.evaluate.result import BenchmarkResult, Evaluation
from rubricate.evaluate.suite import Suite, load_suites, needs_judge
from rubricate.rewards.guarded import Guarded
from rubricate.scorer import Scorer
from rubricate.text.patterns import find_spans


def evaluate(
    plan: Plan,
    scorer: Scorer,
    progress: Progress = lambda steps, *_: steps,
    keep: Keep | None = None,
) -> Evaluation:
    """Bad input raises InputError before any model is asked."""
    before = scorer.usage
    if plan.necessity and isinstance(scorer.reward, Guarded):  # It removes single sentences.
        scorer = scorer.using(scorer.reward.model_copy(update={"passages": False}))
    suites = load_suites(plan, scorer)
    attempts = _written(plan, suites, scorer)
    joined = list(attempts) if plan.responses else []
    policies = list(find_policies(plan, scorer.cache, scorer.reasoning))
    models = names.in_order([*attempts, *(name for name, _ in policies)])
    refuse_repeats(models)
    baselines = names.baselines(models, plan.baseline)
    _check(plan, suites, scorer, baselines)

    for name, policy in policies:
        attempts[name] = {s.name: _generate(name, policy, s, plan, progress) for s in suites}
        policy.release()

    evaluation = Evaluation(judge=scorer.judge.name if needs_judge(plan) else None, benchmarks=[])
    tallies, as_answered = [], []
    for suite in suites:
        answered = {name: attempts[name].get(suite.name, []) for name in models}
        answerable = {a.item.key for own in answered.values() for a in own if not a.error}
        graded = {}
        for name, own in answered.items():
            ids = {attempt.item.id for attempt in own}
            missing = [item for item in suite.items if name in joined and item.id not in ids]
            graded[name] = grade(
                name, own, missing, answerable, suite, plan.necessity, progress, keep
            )
        tallies.append({name: model.tally for name, model in graded.items()})
        as_answered.append({name: model.answered.tally for name, model in graded.items()})
        results = [model.result for model in graded.values()]
        gaps = partial(worst_case, suite.protocol, {n: m.answered for n, m in graded.items()})
        result = summary.summarize(
            suite.name, results, tallies[-1], as_answered[-1], baselines, gaps
        )
        caveats = [note for model in graded.values() for note in model.notes]
        result.notes = list(dict.fromkeys(suite.notes + caveats + result.notes))
        if (plan.compare or plan.equal_length) and suite.benchmark.protocol != "choice":
            _compare(result, answered, plan, scorer, progress)
        evaluation.benchmarks.append(result)
    if len(suites) > 1:
        evaluation.average = summary.average(tallies, as_answered, baselines)
    evaluation.notes += filter(None, [scorer.judge.caveat])
    evaluation.usage = asdict(scorer.usage - before)
    return evaluation


def _written(plan: Plan, suites: Sequence[Suite], scorer: Scorer) -> files.Attempts:
    """The responses in files. Those in the rows count only if no other model is given."""
    reasoning = scorer.reasoning
    if plan.responses or plan.policies:
        if scorer.judge.name == "recorded" and (plan.policies or len(plan.responses) > 1):
            raise InputError(
                "the rows' recorded verdicts are not about other responses: use another --judge, "
                "or pass each model's graded file as DATA"
            )
        return files.in_files(plan.responses, suites, plan.by, reasoning, plan.layout)
    return files.in_rows(suites, reasoning)


def _check(plan: Plan, suites: Sequence[Suite], scorer: Scorer, baselines: dict[str, str]) -> None:
    if plan.compare or plan.equal_length:
        needs_reader(scorer.judge, "--compare")
        if not baselines:
            raise InputError("--compare needs a second model to be the baseline")
    cuts = scorer.reward.has_precision and getattr(scorer.reward, "units", "") != "model"
    if plan.necessity and not cuts:
        raise InputError(
            "--necessity needs each sentence judged: use a reward with a precision, such as "
            "guarded, and a judge other than recorded"
        )
    for suite in suites:
        for item in suite.items:
            suite.protocol.check(item)
            if plan.policies and _rewards_a_call(item):
                raise InputError(
                    f"{item.where}: its rubric rewards a tool call, and --policy offers no tools: "
                    "pass its transcripts with --responses. A recipe with `eval_data` and "
                    "`rollouts` writes them: see Agents in docs/evaluation.md"
                )


def _rewards_a_call(item: Item) -> bool:
    """Only a pattern shows it. One that silence satisfies asks for no call."""
    patterns = (c.pattern or "" for c in (item.group.rubric if item.group else ()) if c.weight > 0)
    return any(r"\[call" in pattern and not find_spans(pattern, "") for pattern in patterns)


def _generate(
    name: str, policy: Policy, suite: Suite, plan: Plan, progress: Progress
) -> list[Attempt]:
    benchmark = suite.benchmark
    sampling = Sampling(
        benchmark.temperature if plan.temperature is None else plan.temperature,
        plan.max_tokens or benchmark.max_tokens,
        benchmark.by_likelihood,
    )
    # A file of several responses to each prompt holds the prompt several times.
    distinct: dict[object, Item] = {}
    for item in suite.items:
        distinct.setdefault((item.key, item.prompt), item)
    items = list(distinct.values())
    doing = f"{name} is answering"
    found = {id(a.item): a for a in progress(policy.answer(items, sampling), len(items), doing)}
    return [found[id(item)] for item in items]


def _compare(
    result: BenchmarkResult,
    answered: dict[str, list[Attempt]],
    plan: Plan,
    scorer: Scorer,
    progress: Progress,
) -> None:
    for model in result.models:
        if model.baseline:
            ours, theirs = answered[model.name], answered[model.baseline]
            model.comparisons = [
                compare(
                    scorer.judge, ours, theirs, plan.compare or "verdict", equal_length, progress
                )
                for equal_length in sorted({False, plan.equal_length})
            ]
