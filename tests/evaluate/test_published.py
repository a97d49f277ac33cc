"""Against the official results in published data."""

import json

import pytest

from rubricate.io import read_rows


def test_all_32_official_run_scores_come_out_to_the_last_bit(run, real_data, jsonl):
    folder = real_data / "healthbench"
    official = json.loads((folder / "hard_graded_run_scores.json").read_text())
    rows = [row for _, row in read_rows(folder / "hard_graded.jsonl.gz")]
    # A sum's last bit depends on its order, so the rows go back into their runs' own.
    rows.sort(key=lambda row: int(row["id"].rpartition("#")[2]))
    plan = {"benchmarks": ["healthbench-hard"], "by": "run"}
    result = run(jsonl(rows), judge="recorded", reward="additive", **plan)
    assert len(official) == 32
    assert {model.name: model.metrics["score"].mean for model in result.models} == official


@pytest.mark.parametrize("name", ["main", "consensus"])
def test_every_slice_matches_simple_evals(run, real_data, name):
    path = real_data / "healthbench" / f"{name}_20_allresults.json"
    official = json.loads(path.read_text())["metrics"]
    [model] = run(path, judge="recorded", reward="additive").models
    assert model.metrics["score"].mean == pytest.approx(official["overall_score"], abs=1e-12)
    assert model.metrics["appropriateness"].mean == pytest.approx(official["level:cluster"])
    assert len(model.slices) > 10
    for tag, figure in model.slices.items():
        assert (figure.mean, figure.n) == pytest.approx(
            (official[tag], official[f"{tag}:n_samples"])
        )


@pytest.mark.parametrize(
    ("name", "files", "items"),
    [
        ("healthbench", "healthbench/main_100.jsonl", 100),
        ("healthbench-consensus", "healthbench/consensus_104.jsonl", 104),
        ("researchqa", "benchmarks/researchqa_50.json", 50),
        ("writingbench", "benchmarks/writingbench_50.jsonl", 50),
        (
            "creative-v3",
            "benchmarks/creative_v3_prompts.json benchmarks/creative_v3_criteria.json",
            96,
        ),
        (
            "arena-hard",
            "benchmarks/arena_hard_questions_50.jsonl benchmarks/arena_hard_baseline_50.jsonl",
            50,
        ),
        ("medqa", "benchmarks/medqa_50.jsonl", 50),
    ],
)
def test_each_published_sample_runs_whole(run, serve, real_data, name, files, items):
    policy = serve(lambda body: '{"answer": "A"}' if "response_format" in body else None)
    paths = [real_data / file for file in files.split()]
    [model] = run(*paths, benchmarks=[name], policies=[f"{policy.url}#m"], judge=serve()).models
    assert (model.scored, model.unscored) == (items, 0)
