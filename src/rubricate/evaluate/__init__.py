"""Evaluate models so that reward hacking shows.

`evaluate` runs from start to end: it checks everything, gets responses, grades them and sums up.
"""

from dataclasses import asdict

from rubricate.errors import InputError
from rubricate.evaluate import names, summary
from rubricate.evaluate.grading import grade
from rubricate.evaluate.pairwise import compare
from rubricate.evaluate.plan import Plan, load_suites
from rubricate.evaluate.protocols import needs_reader
from rubricate.evaluate.responses import add_written, find_policies, generated_samples
from rubricate.evaluate.result import Evaluation, Keep
from rubricate.scorer import Scorer

__all__ = ["Plan", "evaluate"]


def evaluate(plan: Plan, scorer: Scorer, keep: Keep | None = None) -> Evaluation:
    """Run the plan. Bad input raises InputError before any model is asked."""
    before, judge = scorer.usage, scorer.judge
    suites = load_suites(plan, scorer)
    written = add_written(plan, suites, scorer)
    policies = list(find_policies(plan, scorer))
    models = names.in_order([*written, *(policy.name for policy in policies)])
    names.refuse_repeats(models)
    baselines = names.baselines(models, plan.baseline)
    if compares := plan.compare or plan.equal_length:
        needs_reader(judge, "--compare")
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

    for policy in policies:
        for suite in suites:
            suite.answers[policy.name] = generated_samples(policy, suite, plan)
        policy.release()

    results, by_suite = [], []
    for suite in suites:
        suite.answers = {name: suite.answers[name] for name in models}
        joined = written if plan.responses else []
        graded = {name: grade(name, suite, plan, keep, name in joined) for name in models}
        by_suite.append(graded)
        results.append(summary.summarize(suite.name, graded, baselines, suite.notes))
        if compares and suite.benchmark.protocol != "choice":
            for name, baseline in baselines.items():
                ours, theirs = suite.answers[name], suite.answers[baseline]
                graded[name].result.comparisons = [
                    compare(judge, ours, theirs, plan.compare or "verdict", equal, plan.progress)
                    for equal in sorted({False, plan.equal_length})
                ]
    return Evaluation(
        judge=judge.name if plan.needs_judge else None,
        benchmarks=results,
        average=summary.average(by_suite, baselines) if len(suites) > 1 else None,
        notes=[judge.caveat] if judge.caveat else [],
        usage=asdict(scorer.usage - before),
    )
