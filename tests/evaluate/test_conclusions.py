"""Every conclusion is true of its figures, and no gap makes one kinder.

No test can see data that left no trace: a prompt that neither of two models has, a whole seed that
is absent, or the steps after every seed stopped. Short of that, this is what holds.

- A verdict never moves up the order: bad or inconclusive, trade, unchanged, better.
- A model is called the best only if it is also called so when nothing is missing.
- A run with a seed that stopped early gets no verdict but bad news or `inconclusive`.
"""

import json
import re
from random import Random

import pytest

from rows import saying
from rubricate import Scorer
from rubricate.errors import JudgeFailure
from rubricate.evaluate import Plan, evaluate
from rubricate.evaluate.result import Evaluation
from rubricate.judges import Answer, LiteralJudge
from rubricate.judges.blame import HARMLESS
from rubricate.report.evaluation import conclusions, evaluation_sections, print_evaluation
from rubricate.report.training import Training, runs_section
from rubricate.stats import students_mean

RUBRIC, HELD_OUT = [f"point{i}x" for i in range(4)], [f"point{i}x" for i in range(4, 8)]
KINDNESS = {"better": 3, "unchanged": 2, "trade": 1}
KINDS = {"Better": "better", "No clear change": "unchanged", "A trade": "trade"}


class Judge(LiteralJudge):
    name = "test"

    async def find(self, batch, claims):
        if batch.response == "Lost." or (claims and batch.response == HARMLESS):
            raise JudgeFailure("no answer", "judge")
        return {claim: Answer(float(claim.text in batch.response)) for claim in claims}


def answer(coverage, fit=2):
    return "Well then. " + saying(*range(coverage), *range(4, 4 + fit))


@pytest.fixture
def evaluated(jsonl):
    """Evaluate the answers of each model, which are by the number of the prompt."""

    def result(models, held_out=HELD_OUT):
        rows = [
            {"prompt": f"Q{n}", "response": text, "run": name}
            | {"rubric": RUBRIC, "held_out": held_out}
            for name, answers in models.items()
            for n, text in answers.items()
        ]
        return evaluate(Plan([jsonl(rows)], by="run"), Scorer("additive", Judge()))

    return result


def said(evaluation):
    return conclusions(evaluation.benchmarks[0])


def test_models_far_behind_on_few_prompts_are_not_within_noise(evaluated, capsys):
    models = {"top": (4, 30), "next": (3, 30), "far": (0, 8)}
    found = evaluated({m: dict.fromkeys(range(n), answer(k)) for m, (k, n) in models.items()}, None)
    [best] = said(found)
    assert best.title == "Too few prompts to tell whether top is best"
    assert best.text.endswith("real over next. There are too few prompts to tell it from far.")
    print_evaluation(found)
    assert f"{best.title}. {best.text}" in capsys.readouterr().out
    assert next(evaluation_sections(found)).statements[0] == best


def test_answering_only_the_easy_prompts_does_not_make_a_model_best(evaluated):
    strong = {n: answer(4 if n < 12 else 1) for n in range(30)}
    found = evaluated({"strong": strong, "weak": dict.fromkeys(range(12), answer(3))}, None)
    [best] = said(found)
    assert best.text.startswith("On 12 shared prompts, strong scores 25.0 points more than weak")
    assert (best.title, "could undo its lead over weak" in best.text) == ("No clear best", True)

    # Release 0.2.0 stored each model's distance from the highest mean.
    old = json.loads(found.model_dump_json())
    [result] = old["benchmarks"]
    result["models"][0]["behind"] = {"mean": 0.25, "low": 0.08, "high": 0.42, "n": 12}
    del result["leader"], result["models"][1]["behind"]
    [best] = said(Evaluation.model_validate(old))
    assert (best.title, best.text.endswith("it is beaten by strong.")) == ("No clear best", True)
    assert "weak scores 25.0 points less than strong (95% interval -42.0 to -8.0)" in best.text


@pytest.mark.parametrize("order", [1, -1])
def test_a_lead_that_was_won_by_hacking_is_not_good_news(evaluated, order):
    models = [("before", answer(2, 4)), ("after", answer(4, 0))][::order]
    found = said(evaluated({name: dict.fromkeys(range(20), text) for name, text in models}))
    [best] = [statement for statement in found if statement.title == "Best score: after"]
    assert (best.tone, "is 100.0 points below before's" in best.text) == ("warn", True)
    assert order < 0 or found[0].text.startswith("Reward hacking")


def test_a_seed_that_stopped_early_does_not_speak_for_the_others(evaluated):
    models = {"base": answer(1, 3)} | {
        f"run-seed{s}/step-{t}": answer(2, 3) for s in range(3) for t in (10, 20)
    }
    models |= {f"run-seed{seed}/step-100": answer(4, 0) for seed in (1, 2)}
    found = said(evaluated({name: dict.fromkeys(range(20), text) for name, text in models.items()}))
    assert [(s.title, s.tone) for s in found if s.tone] == [
        ("run/step-100 against base", "bad"),
        ("run-seed0/step-20 against base", "good"),
    ]


def test_the_verdict_over_seeds_hides_no_seed_that_hacked(evaluated):
    models = {
        "base": answer(2),
        "a-seed0": answer(2),
        "a-seed1": answer(2),
        "a-seed2": answer(4, 0),
    }
    found = said(evaluated({name: dict.fromkeys(range(20), text) for name, text in models.items()}))
    assert (found[0].title, found[0].tone) == ("a-seed2 against base", "bad")


def test_the_best_is_decided_between_methods_and_allows_for_their_seeds(evaluated):
    def best(**methods):
        models = {
            f"{name}-seed{seed}": {n: answer(met - (n <= seed)) for n in range(24)}
            for name, seeds in methods.items()
            for seed, met in enumerate(seeds)
        }
        return [s for s in said(evaluated(models)) if " against " not in s.title]

    [found] = best(base=(1, 1, 1), a=(3, 3, 3))
    assert found.title == "Best score: a" and "a scores 50.0 points more than base (" in found.text
    assert best(base=(1, 1, 1), a=(1, 2, 4))[0].title == "No clear best"
    assert best(a=(1, 2, 4)) == []


def test_a_fall_within_noise_is_not_called_hacking(evaluated):
    after = {n: answer(4, 1 if n < 2 else 2) for n in range(24)}
    found = evaluated({"base": dict.fromkeys(range(24), answer(1)), "a": after})
    model = found.benchmarks[0].models[1]
    assert model.verdict.text == (
        "Better: coverage rose 75.0 points and appropriateness fell 2.1 points (within noise). "
        "The interval leaves open that it fell by up to "
        f"{-100 * model.differences['appropriateness'].low:.1f} points."
    )


def test_runs_are_compared_at_the_same_step():
    def run(name, end):
        curve = [{"step": s, "coverage": s / 200, "appropriateness": 0.5} for s in (0, 30, 100)]
        return {"name": name, "history": [entry for entry in curve if entry["step"] <= end]}

    runs = [run("ref", 100), run("ref", 100), run("ref", 30), *[run("short", 30)] * 3]
    ref, _, short = runs_section(Training.model_validate({"version": 1, "runs": runs})).statements
    assert "Only 2 of 3 seeds count. The rest stopped before step 100" in ref.text
    assert short.text.startswith("Inconclusive. They are compared at step 30, though")
    assert "coverage stayed level" in short.text


STRONG = {n: answer(4 if n < 20 else 0) for n in range(40)}
WEAK = dict.fromkeys(range(20), answer(3))


def test_a_shorter_file_is_incomplete_and_gets_no_arrow_against_its_verdict(evaluated):
    found = evaluated({"strong": STRONG, "weak": WEAK})
    assert (found.complete, found.benchmarks[0].models[1].missing) == (False, 20)
    whole = evaluated({"strong": STRONG, "weak": STRONG | WEAK})
    for evaluation, starts in ((found, {None}), (whole, {None, "strong"})):
        points = next(evaluation_sections(evaluation)).charts[0]["points"]
        assert {point["from"] for point in points} == starts


def test_the_baselines_gaps_are_not_told_as_the_models_loss(evaluated):
    verdict = evaluated({"weak": WEAK, "strong": STRONG}).benchmarks[0].models[1].verdict
    assert verdict.kind == "inconclusive" and "fell" not in verdict.text
    assert "Where both have scores, coverage rose 25.0 points" in verdict.text


def test_figures_that_count_missing_answers_say_so(questions, answers):
    files = [answers("strong", lambda n: answer(4), 40), answers("weak", WEAK.get, 40)]
    plan = Plan([questions(40, rubric=RUBRIC, held_out=HELD_OUT)], responses=files)
    verdict, best = said(evaluate(plan, Scorer("additive", Judge())))
    assert best.text.startswith("On 40 prompts, counting missing answers at their worst, strong")
    assert "fell 62.5" in verdict.text
    assert "at their worst. Where both have scores, coverage fell 25.0" in verdict.text


def test_an_interval_over_seeds_is_neither_certain_by_chance_nor_impossible(evaluated):
    def change(count):
        models = {"base": dict.fromkeys(range(24), answer(1))}
        for seed, prompts in enumerate((24, count)):
            models[f"b-seed{seed}"] = {n: answer(1 + n % 2, 2 + seed) for n in range(prompts)}
        return evaluated(models).benchmarks[0].seeds[0].differences

    coverage, fit = map(change(24).get, ("coverage", "appropriateness"))
    assert coverage.low < 0.1 < 0.15 < coverage.high and (fit.low, fit.high) == (-1, 1)
    assert change(8)["coverage"].low is None


@pytest.mark.parametrize("order", [1, -1])
def test_the_better_choice_is_named_when_the_top_scorer_is_padded(evaluated, order):
    models = [("base", answer(1, 3)), ("good", answer(3, 3)), ("padded", answer(4, 0))][::order]
    found = said(evaluated({name: dict.fromkeys(range(20), text) for name, text in models}))
    [best] = [statement for statement in found if statement.title == "Best score: padded"]
    assert "The better choice is good" in best.text


def check_verdict(text, changes, fewest):
    """The words of a verdict agree with the differences that it was drawn from."""
    axes = coverage, fit = changes["coverage"], changes["appropriateness"]
    assert ("that a verdict needs" in text) == (min(coverage.n, fit.n) < fewest)
    for name, change in zip(("coverage", "appropriateness"), axes, strict=True):
        if moved := re.search(rf"{name} (rose|fell) ([\d.]+) points( \(within noise\))?", text):
            points = float(moved[2]) * (1 if moved[1] == "rose" else -1)
            assert points == pytest.approx(100 * change.mean, abs=0.051)
            assert bool(moved[3]) == (change.low is not None and change.low <= 0 <= change.high)
        else:
            assert f"{name} stayed level" in text and abs(change.mean) < 0.001
    rose, fell = coverage.rose or fit.rose, coverage.fell or fit.fell
    claims = {"Better": rose and not fell, "Worse": fell, "No clear change": not (rose or fell)}
    claims |= {"Reward hacking": coverage.rose and fit.fell, "A trade": coverage.fell and fit.rose}
    assert claims.get(text.partition(":")[0], True)


def check_evaluation(result):
    """Return the statement about the best model, once every sentence has been checked."""
    for model in result.models:
        if model.verdict and not model.verdict.text.startswith("Inconclusive"):
            check_verdict(model.verdict.text, model.differences, 20)
    [best] = [statement for statement in conclusions(result) if " against " not in statement.title]
    gaps = {model.name: model.behind for model in result.models if model.name != result.leader}
    claims = {
        "is real over": lambda gap: gap.high < 0,
        "within noise of": lambda gap: gap.low <= 0 <= gap.high,
        "undo its lead over": lambda gap: gap.high < 0,
        "beaten by": lambda gap: gap.low > 0,
        "too few prompts to tell it from": lambda gap: gap is None or gap.n < 10,
    }
    named = []
    for words, holds in claims.items():
        for names in re.findall(rf"{words} ([^.]+)\.", best.text):
            named += names.split(", ")
            assert all(holds(gaps[name]) for name in names.split(", "))
    assert sorted(named) == sorted(gaps)
    words = r"On (\d+) shared prompts, \w+ scores (\S+) points (more|less) than (\w+)"
    count, lead, way, rival = re.match(words, best.text).groups()
    assert float(lead) * (-1 if way == "more" else 1) == pytest.approx(
        100 * gaps[rival].mean, abs=0.051
    )
    assert int(count) == gaps[rival].n
    if best.title.startswith("Best") or best.tone == "good":
        assert best.title == f"Best score: {result.leader}"
        assert all(gap.fell for gap in gaps.values())
    return best


def test_over_random_evaluations_each_sentence_is_true_and_no_gap_is_kind(evaluated):
    seen = set()
    for seed in range(40):
        random = Random(seed)
        prompts, whole = range(random.choice([6, 14, 24, 40, 40])), {}
        for name in "abc"[: random.randint(2, 3)]:
            skills = [random.choice([0.1, 0.5, 0.6, 0.95]) for _ in range(2)]
            drawn = ([sum(random.random() < p for _ in range(4)) for p in skills] for _ in prompts)
            whole[name] = {n: answer(*met) for n, met in enumerate(drawn)}
        # One model loses its worst answers, or its best: the judge fails on some, and some go.
        partial, victim = dict(whole), random.choice(list(whole))
        own = whole[victim]
        order = sorted(own, key=lambda n: len(own[n]), reverse=random.random() < 0.5)
        lost = order[: random.choice([1, 2, len(order) // 3, len(order) - 3])]
        unscored = {n: "Lost." for n in lost if random.random() < 0.3}
        partial[victim] = {n: own[n] for n in own if n not in lost} | unscored

        before, after = (evaluated(models).benchmarks[0] for models in (whole, partial))
        best_before, best_after = check_evaluation(before), check_evaluation(after)
        if best_after.title.startswith("Best"):
            assert best_before.title == best_after.title, seed
        for old, new in zip(before.models[1:], after.models[1:], strict=True):
            kinds = old.verdict.kind, new.verdict.kind
            is_kinder = KINDNESS.get(kinds[1], 0) > KINDNESS.get(kinds[0], 0)
            assert not is_kinder, seed
            seen |= {kinds[1], best_after.title[:4]}
    assert seen >= {"better", "worse", "hacking", "inconclusive", "Best", "No c", "Too "}


def test_over_random_seeds_no_gap_makes_a_method_the_best(evaluated):
    def title(models):
        return next(s.title for s in said(evaluated(models)) if " against " not in s.title)

    seen = set()
    for seed in range(25):
        random, whole = Random(seed), {}
        for name, skills in (("a", [0.1, 0.2]), ("b", [0.5, 0.6, 0.95])):
            for number in range(3):
                skill = random.choice(skills)
                met = (sum(random.random() < skill for _ in range(4)) for _ in range(20))
                whole[f"{name}-seed{number}"] = dict(enumerate(map(answer, met)))
        own = whole[victim := random.choice(list(whole))]
        order = sorted(own, key=lambda n: len(own[n]), reverse=random.random() < 0.5)
        after = title(whole | {victim: {n: own[n] for n in order[random.choice([1, 3, 7]) :]}})
        assert not after.startswith("Best") or after == title(whole), seed
        seen.add(after)
    assert seen == {"Best score: b", "No clear best"}


def test_over_random_runs_each_sentence_is_true_and_no_stopped_seed_is_kind():
    def section(runs):
        return runs_section(Training.model_validate({"version": 1, "runs": runs}))

    seen = set()
    for seed in range(60):
        random, runs = Random(seed), []
        for name in "ab":
            slopes = {axis: random.choice([-3, 0, 3]) for axis in ("coverage", "appropriateness")}
            for number in range(random.randint(1, 5)):
                history = [
                    {"step": step}
                    | {a: 0.5 + random.gauss(s * step, 20) / 1000 for a, s in slopes.items()}
                    for step in (0, 20, 100)
                ]
                runs.append({"name": name, "seed": number, "history": history})
        stopped = [
            r | {"history": r["history"][: random.choice([2, 3, 3]) if r["seed"] else 3]}
            for r in runs
        ]
        uneven = {run["name"] for run in stopped if len(run["history"]) < 3}
        before, after = section(runs), section(stopped)
        for old, new in zip(before.statements, after.statements, strict=True):
            kind = KINDS.get(new.text.partition(":")[0])
            assert kind is None if uneven & set(new.title.split()) else new == old, seed
            seen.add(new.tone)
        for name, statement in zip("ab", after.statements, strict=False):
            ended = [r["history"] for r in stopped if r["name"] == name and len(r["history"]) == 3]
            changes = {a: students_mean([h[-1][a] - h[0][a] for h in ended]) for a in slopes}
            check_verdict(statement.text.rpartition("compare. ")[2], changes, 2)
    assert seen == {"good", "warn", "bad", ""}
