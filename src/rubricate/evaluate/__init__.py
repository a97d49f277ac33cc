"""Evaluate models so that reward hacking shows.

`evaluate` runs from start to end: it checks everything, gets responses, grades them and sums up.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from rubricate.errors import InputError
from rubricate.evaluate import names, summary
from rubricate.evaluate.benchmarks import prompt_key
from rubricate.evaluate.grading import grade
from rubricate.evaluate.pairwise import compare, needs_reader
from rubricate.evaluate.plan import Plan, Suite, load_suites
from rubricate.evaluate.policies import Progress
from rubricate.evaluate.responses import find_policies, generated_samples, written_samples
from rubricate.evaluate.result import Evaluation, Keep
from rubricate.scorer import Scorer
from rubricate.types import Rollout, Sample

__all__ = ["Plan", "evaluate"]


def evaluate(
    plan: Plan,
    scorer: Scorer,
    progress: Progress = lambda steps, *_: steps,
    keep: Keep | None = None,
) -> Evaluation:
    """Run the plan. Bad input raises InputError before any model is asked."""
    before, judge = scorer.usage, scorer.judge
    suites = load_suites(plan, scorer)
    samples = written_samples(plan, suites, scorer)
    joined = list(samples) if plan.responses else []
    policies = list(find_policies(plan, scorer))
    models = names.in_order([*samples, *(policy.name for policy in policies)])
    names.refuse_repeats(models)
    baselines = names.baselines(models, plan.baseline)
    _check(plan, suites, scorer, baselines)

    for policy in policies:
        samples[policy.name] = {
            s.name: generated_samples(policy, s, plan, progress) for s in suites
        }
        policy.release()

    evaluation = Evaluation(judge=judge.name if plan.needs_judge else None, benchmarks=[])
    by_suite = []
    for suite in suites:
        answers = {name: samples[name].get(suite.name, []) for name in models}
        graded = {}
        for name, own in answers.items():
            missing = _missing(suite, own) if name in joined else []
            graded[name] = grade(name, answers, missing, suite, plan.necessity, progress, keep)
        by_suite.append(graded)
        result = summary.summarize(suite.name, graded, baselines)
        result.notes = suite.notes + result.notes
        if plan.compares and suite.benchmark.protocol != "choice":
            for name, baseline in baselines.items():
                ours, theirs, mode = answers[name], answers[baseline], plan.compare or "verdict"
                graded[name].result.comparisons = [
                    compare(judge, ours, theirs, mode, equal_length, progress)
                    for equal_length in sorted({False, plan.equal_length})
                ]
        evaluation.benchmarks.append(result)
    if len(suites) > 1:
        evaluation.average = summary.average(by_suite, baselines)
    evaluation.notes += filter(None, [judge.caveat])
    evaluation.usage = asdict(scorer.usage - before)
    return evaluation


def _missing(suite: Suite, samples: Sequence[Sample]) -> list[Sample]:
    """An empty sample for each task that a file of responses leaves out."""
    ids = {sample.id for sample in samples}
    return [Sample(t, Rollout(()), prompt_key(t)) for t in suite.tasks if t.id not in ids]


def _check(
    plan: Plan, suites: Sequence[Suite], scorer: Scorer, baselines: Mapping[str, str]
) -> None:
    if plan.compares:
        needs_reader(scorer.judge, "--compare")
        if not baselines:
            raise InputError("--compare needs a second model to be the baseline")
    labels_units = scorer.reward.has_precision and getattr(scorer.reward, "units", "") != "model"
    if plan.necessity and not labels_units:
        raise InputError(
            "--necessity needs each sentence judged: use a reward with a precision, such as "
            "guarded, and a judge other than recorded"
        )
    for suite in suites:
        for task in suite.tasks:
            suite.protocol.check(task)
