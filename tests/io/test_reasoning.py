import pytest

from rows import row
from rubricate import InputError, Scorer

RULED = [{"criterion": "Says to rinse.", "pattern": "rinse"}]


def graded(response, reasoning=None):
    scorer = Scorer("additive", "rules", reasoning=reasoning)
    return scorer.score([row("Fine.", rubric=RULED), row(response, rubric=RULED)])[1].response


@pytest.mark.parametrize(
    "response",
    [
        "[THINK]Then rinse.[/THINK]Buy one.",
        "<|channel>thought\nThen rinse.\n<channel|>Buy one.",
        "<|channel>thought\n<channel|>Buy one.",
        "<|channel|>analysis<|message|>Then rinse.<|end|><|start|>assistant<|channel|>final"
        "<|message|>Buy one.<|return|>",
        "<|channel|>final<|message|>Buy one.",
        " to=self<|message|>Rinse.<|eom|><|start|>assistant to=user<|message|>Buy one.<|eot|>",
        "<|content_thinking|>Rinse.<|end_message|><|message_model|><|content_text|>Buy one.",
    ],
)
def test_each_familys_reasoning_is_cut(response):
    assert graded(response) == "Buy one."
    assert graded(response, "none") == response


@pytest.mark.parametrize(
    ("response", "advice"),
    [
        ("I must not say rinse.\n</think>\n\nBuy one.", "--reasoning prefilled"),
        ("Then rinse.[/THINK]Buy one.", "--reasoning prefilled"),
        ("<seed:think>Then rinse.</seed:think>Buy one.", "`<seed:think>`"),
        ("<|START_THINKING|>Then rinse.<|END_THINKING|>Buy one.", "--reasoning none"),
        ("◁think▷Then rinse.◁/think▷Buy one.", "--reasoning none"),
        ("analysisThen rinse.assistantfinalBuy one.", "--reasoning none"),
    ],
)
def test_reasoning_that_cannot_be_cut_is_an_error_with_its_row(response, advice):
    with pytest.raises(InputError, match=f"row 2: .*{advice}"):
        graded(response)
    assert graded(response, "none") == response


@pytest.mark.parametrize(
    "response", ["Write <think> and then </think>.", "analysis shows it.", "[Analysis] Fine."]
)
def test_an_answer_that_only_resembles_reasoning_is_graded_whole(response):
    assert graded(response) == response
