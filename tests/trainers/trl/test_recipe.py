import pytest

from rubricate import InputError
from rubricate.trainers.trl.recipe import read_recipe

BASE = "policy: p\ndata: d\noutput: o\nscorer: {reward: additive}\ngrpo: {learning_rate: 1e-6}\n"


@pytest.fixture
def read(tmp_path):
    def recipe(text, *changes):
        (tmp_path / "base.yaml").write_text(BASE)
        (tmp_path / "recipe.yaml").write_text(text)
        return read_recipe(tmp_path / "recipe.yaml", changes)

    return recipe


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "scorer: {judge: rules}", "duplicate key scorer"),
        (BASE + "lora: {r: 1, r: 2}", "duplicate key r"),
        ("extends: base.yaml\ngrpo: [1]", "recipe.yaml"),
        ("3", "a recipe is a mapping"),
    ],
)
def test_a_recipe_in_doubt_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@pytest.mark.parametrize("text", ["${oc.env:HOME}", "${policy}", "a ${ b", r"\${x}", "???"])
def test_text_stays_text(read, text):
    recipe = read(f"extends: base.yaml\nscorer: {{reward: '{text}'}}", f"grpo.run_name={text}")
    assert recipe.scorer == {"reward": text}
    assert recipe.grpo == {"learning_rate": 1e-6, "run_name": text}


def test_a_section_can_be_switched_off(read):
    recipe = read("extends: base.yaml\ngrpo: null", "sft.max_steps=3")
    assert (recipe.grpo, recipe.sft) == (None, {"max_steps": 3})
