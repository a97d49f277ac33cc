from itertools import takewhile

from inspect_ai.scorer import Score, mean, scorer, stderr

from rubricate import Scorer


@scorer(metrics=[mean(), stderr()])
def rubric(reward="guarded"):
    grader = Scorer(reward)

    async def score(state, target):
        chat = state.messages
        prompt = list(takewhile(lambda m: m.role != "assistant" or m.source == "input", chat))
        row = {"prompt": prompt, "response": chat[len(prompt) :]}
        [result] = await grader.ascore([row | {"rubric": state.metadata["rubric"]}])
        if result.blame == "judge":
            return Score.unscored(explanation=result.error)
        return Score(value=result.reward or 0.0, explanation=result.error)

    return score
