"""The example in a real Inspect evaluation, with its mock model and its own tool loop."""

import math

import pytest

from fake_server import text_of

inspect_ai = pytest.importorskip("inspect_ai")


@pytest.fixture
def evaluate(example, rubric):
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ModelOutput, ModelUsage, get_model
    from inspect_ai.solver import generate, use_tools
    from inspect_ai.tool import ToolError, tool

    @tool
    def refund_order():
        async def execute(order: int):
            """Refund an order.

            Args:
                order: Its number.
            """
            if order != 7:
                raise ToolError("No such order.")
            return "Paid back."

        return execute

    def run(*scripts):
        """In a script, a number is a call with that order."""
        turns = {str(n): iter(script) for n, script in enumerate(scripts)}

        def policy(messages, *_):
            turn = next(turns[messages[0].text])
            if isinstance(turn, int):
                output = ModelOutput.for_tool_call(
                    "mock", "refund_order", {"order": turn}, content=""
                )
            else:
                output = ModelOutput.from_content("mock", turn)
            output.usage = ModelUsage()  # Or the mock downloads a tokenizer to count with.
            return output

        task = inspect_ai.Task(
            [Sample(name, metadata={"rubric": rubric}) for name in turns],
            solver=[use_tools(refund_order()), generate()],
            scorer=example("inspect_scorer.py")["rubric"]("additive"),
        )
        model = get_model("mockllm/model", custom_outputs=policy, memoize=False)
        [log] = inspect_ai.eval(task, model, display="none", ctl_server=False)
        assert log.status == "success", log.error
        values = [sample.scores["rubric"].value for sample in log.samples]
        return values, log.results.scores[0].metrics["mean"].value

    return run


def test_the_judge_sees_calls_and_results_but_no_reasoning(evaluate, judge):
    from inspect_ai.model import ContentReasoning, ContentText

    thought = [ContentReasoning(reasoning="refund_order"), ContentText(text="It is done.")]
    values, _ = evaluate([7, "It is done."], [thought], [7, "Who knows."], [8, "Sorry."])
    assert values == [1, 0.5, 0.5, 0.5]
    shown = "".join(map(text_of, judge.bodies))
    for text in ('refund_order({"order": 7})', "Paid back", "No such order."):
        assert text in shown


def test_a_judge_failure_is_left_out_of_the_mean(evaluate):
    values, mean = evaluate([7, "It is done."], ["It is done."], ["odd"])
    assert math.isnan(values[2])
    assert mean == 0.75
