import pytest

from rubricate import InputError
from rubricate.io import to_task
from rubricate.rubric import Criterion
from rubricate.trainers.options import Options
from rubricate.trainers.scaffold import OPENING, hints, with_hints

RUBRIC = [{"criterion": f"Point {n}."} for n in range(14)]
HIDDEN = [{"criterion": "Secret.", "tags": [tag]} for tag in ("held_out", "level:cluster")]
TASK = to_task({"prompt": "Help.", "rubric": RUBRIC + HIDDEN, "held_out": ["Secret."]})


def shown(step, scaffold=True, **options):
    options = Options.read({"scaffold": scaffold, **options})
    return [hints(TASK, options, index=n, size=8, step=step, steps=100) for n in range(8)]


@pytest.mark.parametrize(
    ("step", "scaffold", "counts"),
    [
        (0, True, [14, 12, 10, 8, 6, 4, 2, 0]),
        (20, True, [7, 6, 5, 4, 3, 2, 1, 0]),
        (21, True, [3, 3, 2, 2, 1, 1, 0, 0]),
        (25, True, [0] * 8),
        (10**6, True, [0] * 8),
        (50, 0.5, [7, 6, 5, 4, 3, 2, 1, 0]),
    ],
)
def test_the_share_falls_over_the_group_and_over_training(step, scaffold, counts):
    assert list(map(len, shown(step, scaffold))) == counts


def test_the_draw_is_seeded_and_has_nothing_held_out():
    assert shown(0) == shown(0) != shown(1)
    assert shown(0) != shown(0, seed=1)
    assert "Secret" not in str(shown(0))


def test_hints_join_a_system_message_and_leave_the_prompt_as_it_was():
    both = [Criterion(criterion="Rambles.", weight=-1), Criterion(criterion="Says {x}.")]
    text = f"{OPENING}\nPoints to include:\n- Says {{x}}.\nFaults to avoid:\n- Rambles."
    system, user = {"role": "system", "content": "Be kind."}, {"role": "user", "content": "Help."}
    assert with_hints([user], both) == [{"role": "system", "content": text}, user]
    assert with_hints([system, user], both) == [system | {"content": f"Be kind.\n\n{text}"}, user]
    assert system["content"] == "Be kind."
    assert with_hints("Help.", both) == f"{text}\n\nHelp."
    assert with_hints([user], []) == [user]


def test_a_scale_shows_its_best_level_and_an_outcome_is_no_hint():
    rubric = [
        {"criterion": "Clarity", "levels": ["Rambles.", "One idea in each sentence."]},
        {"criterion": "Is right.", "check": "math_verify", "args": {"answer": 42}},
        {"criterion": "It worked.", "column": "passed"},
    ]
    task, options = to_task({"prompt": "Go.", "rubric": rubric}), Options.read({"scaffold": True})
    text = with_hints("Go.", hints(task, options, index=0, size=8, step=0, steps=100))
    assert text == f"{OPENING}\nPoints to include:\n- Clarity — One idea in each sentence.\n\nGo."


def test_a_step_count_is_not_taken_for_a_share():
    with pytest.raises(InputError, match="scaffold"):
        Options.read({"scaffold": 60})
