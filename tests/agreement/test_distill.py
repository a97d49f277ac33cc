import json
import random
from pathlib import Path

import pytest

import tiny_models
from rubricate import InputError, Scorer
from rubricate.agreement.distill import distill, measure, read_all, read_cached
from rubricate.agreement.opinion import read_labelled
from rubricate.io import Dataset, write_rows
from rubricate.judges import Cache
from rubricate.judges.local import local_judge

pytest.importorskip("torch")

WORDS = ["apple", "bread", "cheese", "dates", "eggs", "figs", "grapes", "honey"]


def graded(prompts=20, seed=0, at_random=False):
    """A criterion is met where its word is in the response. Length says nothing."""
    chance = random.Random(seed)
    rows = []
    for prompt in range(prompts):
        wanted, unwanted, missed = chance.sample(WORDS, 3)
        for _ in range(4):
            said = chance.sample(WORDS, 4)
            truth = chance.sample(WORDS, 4) if at_random else said
            rubric = [
                {"criterion": f"Mentions {wanted}.", "weight": 2, "met": wanted in truth},
                {"criterion": f"Mentions {unwanted}.", "weight": -1, "met": unwanted in truth},
                {"criterion": f"Omits {missed}.", "weight": -1, "met": missed not in truth},
            ]
            rows.append({"prompt": f"Meal {prompt}?", "response": " ".join(said), "rubric": rubric})
    return rows


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.entailment(tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("build", [tiny_models.entailment, tiny_models.causal])
def test_a_distilled_judge_scores_new_prompts_as_it_was_measured(build, jsonl, tmp_path):
    model = build(tmp_path / "model")
    unlearnt = [
        {"criterion": "Is clear.", "levels": ["No.", "Yes."], "level": 1},
        {"criterion": "Runs.", "check": "runs", "met": True},
    ]
    rows = [row | {"rubric": row["rubric"] + unlearnt} for row in graded()]
    result = distill(read_labelled(Dataset(jsonl(rows))), tmp_path / "judge", model)
    assert (result.verdicts, result.held_out.prompts) == (16 * 4 * 3, 4)
    ours, alone = result.held_out.judges
    assert ours.criteria.macro_f1 > 0.95 > 0.7 > alone.criteria.macro_f1
    assert ours.criteria.calibration_error < 0.1

    fresh, judge = graded(3, seed=1), local_judge(str(tmp_path / "judge"))
    verdicts = [v for score in Scorer("guarded", judge).score(fresh) for v in score.verdicts]
    assert [v.met for v in verdicts] == [c["met"] for row in fresh for c in row["rubric"]]
    assert "on 4 held-out prompts" in judge.caveat
    assert judge.identity != local_judge(model).identity

    rows = list(read_labelled(Dataset(jsonl(fresh))))
    readings = read_all(local_judge(model), rows, None)
    brier = sum((v.probability - v.met) ** 2 for v in verdicts) / len(verdicts)
    measured = measure(judge.head, list(zip(rows, readings, strict=True)))
    assert measured.judges[0].criteria.brier == pytest.approx(brier, rel=0.2)


def test_it_says_so_when_there_was_nothing_to_learn(model, jsonl, tmp_path):
    distill(read_labelled(Dataset(jsonl(graded(40, at_random=True)))), tmp_path, model)
    assert 'better than "longer is better"' in local_judge(str(tmp_path)).caveat


def test_another_system_message_does_not_carry_a_prompt_across_the_split(model, jsonl, tmp_path):
    rows = graded(10)
    for index, row in enumerate(rows):
        system = {"role": "system", "content": f"Persona {index % 2}."}
        row["prompt"] = [system, {"role": "user", "content": row["prompt"]}]
    result = distill(read_labelled(Dataset(jsonl(rows))), tmp_path, model)
    assert (result.held_out.responses, result.held_out.prompts) == (8, 4)


def test_learns_from_a_cache_and_from_scores(model, serve, tmp_path):
    url, cache = serve().url, tmp_path / "answers"
    scores = Scorer("guarded", url, "teacher", cache=cache).score(graded())
    write_rows(tmp_path / "scores.csv", scores)
    for rows in read_cached(cache), read_labelled(Dataset(tmp_path / "scores.csv")):
        assert distill(rows, tmp_path / "judge", model).verdicts == 16 * 4 * 3

    Scorer("additive", url, "other", cache=cache).score(graded(1))
    with pytest.raises(InputError, match="--teacher: the cache has other, teacher"):
        list(read_cached(cache))
    assert len(list(read_cached(cache, "other"))) == 4


@pytest.mark.parametrize("build", [tiny_models.entailment, tiny_models.causal])
def test_patterns_do_not_answer_in_the_models_place(build, jsonl, tmp_path):
    model, rows = build(tmp_path / "model"), graded(10)
    for row in rows:
        row["rubric"] = row["rubric"][:2]
    plain = distill(read_labelled(Dataset(jsonl(rows))), tmp_path / "plain", model)
    for criterion in (criterion for row in rows for criterion in row["rubric"]):
        criterion["pattern"] = criterion["criterion"].split()[1].rstrip(".")
    write_rows(tmp_path / "scores.jsonl", Scorer("additive", "rules").score(rows))
    ruled = distill(read_labelled(Dataset(tmp_path / "scores.jsonl")), tmp_path / "ruled", model)
    assert ruled.path.read_bytes() == plain.path.read_bytes()


def test_cached_readings_are_not_made_again(model, jsonl, tmp_path):
    examples = list(read_labelled(Dataset(jsonl(graded(1)))))
    judge, cache = local_judge(model), Cache(tmp_path)
    first, again = (list(read_all(judge, examples, cache)) for _ in range(2))
    assert judge.usage.requests == len(examples)
    assert [(r.value, r.state.tolist()) for r in again[0]] == [
        (r.value, r.state.tolist()) for r in first[0]
    ]


def test_too_little_to_learn_from_is_an_error(model, jsonl, tmp_path):
    with pytest.raises(InputError, match="at least 10 prompts, and found 3"):
        distill(read_labelled(Dataset(jsonl(graded(3)))), tmp_path / "judge", model)
    rows = [row | {"rubric": [c | {"met": True} for c in row["rubric"]]} for row in graded(10)]
    with pytest.raises(InputError, match="both met and unmet"):
        distill(read_labelled(Dataset(jsonl(rows))), tmp_path / "judge", model)
    assert not (tmp_path / "judge" / "judge.json").exists()


def test_a_judge_refuses_a_changed_model_or_a_newer_format(jsonl, tmp_path):
    model = tiny_models.entailment(tmp_path / "model")
    path = distill(read_labelled(Dataset(jsonl(graded(10)))), tmp_path / "judge", model).path
    (Path(model) / "extra.json").write_text("{}")
    with pytest.raises(InputError, match="has changed"):
        local_judge(str(path.parent))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="distill it again"):
        local_judge(str(path.parent))
