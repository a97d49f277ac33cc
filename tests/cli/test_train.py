import json

import pytest
from typer.testing import CliRunner

from rows import row
from rubricate import InputError
from rubricate.cli import app
from rubricate.trainers.trl import training


def test_the_recipe_sets_the_scorer_and_flags_override_it(cli, jsonl, tmp_path):
    recipe = f"policy: none\ndata: {jsonl([row()])}\noutput: out\n"
    (tmp_path / "bare.yaml").write_text(recipe)
    (tmp_path / "r.yaml").write_text("extends: bare.yaml\nscorer: {reward: protocol, judge: rules}")
    for arguments, message in [
        (["bare.yaml"], "chosen on purpose"),
        (["r.yaml"], "protocol reward needs `dimensions`"),
        (["r.yaml", "--reward", "additive"], "which the rules judge needs"),
        (["r.yaml", "--judge", "nobody"], "unknown judge"),
        (["r.yaml", "--set", "scorer.jugde=x"], "no option 'jugde'"),
    ]:
        run = cli("train", *arguments)
        assert run.returncode == 2
        assert message in run.stderr


@pytest.fixture
def scorer_of(monkeypatch, tmp_path):
    """The scorer that `train` makes of a recipe's settings and some flags."""
    made = []
    monkeypatch.setattr(training, "train", lambda recipe, scorer, **_: made.append(scorer))
    monkeypatch.chdir(tmp_path)

    def run(settings, *flags):
        recipe = {"policy": "none", "data": "none", "output": "out", "scorer": settings}
        (tmp_path / "r.yaml").write_text(json.dumps(recipe))
        CliRunner().invoke(app, ["train", "r.yaml", *flags], catch_exceptions=False)
        return made.pop()

    return run


def test_a_flag_that_equals_its_default_overrides_the_recipe(scorer_of, serve):
    settings = {"reward": "fork", "judge": f"{serve().url}#m", "timeout": 0}
    with pytest.raises(InputError, match="above zero"):
        scorer_of(settings)
    assert scorer_of(settings, "--timeout", "300").reward.name == "fork"
    assert scorer_of(settings, "--timeout", "300", "--reward", "guarded").reward.name == "guarded"


def test_the_cache_is_the_flags_else_the_recipes_else_none(scorer_of, monkeypatch, tmp_path):
    settings = {"judge": "rules", "cache": "recipe"}
    assert scorer_of(settings, "--no-cache").cache is None
    assert scorer_of(settings, "--cache", "flag").cache.directory.name == "flag"
    assert scorer_of(settings).cache.directory.name == "recipe"
    monkeypatch.delenv("RUBRICATE_CACHE")
    assert scorer_of({"judge": "rules"}).cache is None
