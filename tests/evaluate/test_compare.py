import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_server import error, section, text_of
from rubricate import InputError
from rubricate.evaluate.pairwise import shorten


def referee(decide):
    """A judge whose reply to a pair is `decide(a, b)`."""

    def script(body):
        if section(body, "response_a"):
            reply = decide(section(body, "response_a"), section(body, "response_b"))
            return json.dumps(dict(enumerate(reply, 1))) if isinstance(reply, list) else reply

    return script


@pytest.fixture
def compared(run, serve, questions, answers):
    def play(decide, theirs, ours, **plan):
        play.server = serve(referee(decide))
        files = [answers("untrained", theirs, 12), answers("tuned", ours, 12)]
        plan = {"compare": "verdict"} | plan
        return run(questions(12), responses=files, judge=play.server, **plan).models[1].comparisons

    return play


def likes_good(a, b):
    return ["tie" if ("good" in a) == ("good" in b) else "A" if "good" in a else "B"]


def test_the_win_rate_leaves_ties_out_and_the_judge_is_blind(compared):
    [found] = compared(
        likes_good,
        lambda n: "good" if n < 2 else "so-so",
        lambda n: "good!" if 2 <= n < 8 else "meh",
    )
    assert (found.wins, found.ties, found.losses) == (6, 4, 2)
    assert (found.win_rate.mean, found.first_preferred.mean, found.orders_agree.mean) == (
        0.75,
        0.5,
        1,
    )
    pairs = [text_of(body) for body in compared.server.bodies if section(body, "response_a")]
    assert len(pairs) == 24
    assert not any(word in text for text in pairs for word in ("untrained", "tuned", "point0x"))


def test_a_judge_that_always_picks_the_first_gives_only_ties(compared):
    [found] = compared(lambda a, b: ["A"], lambda n: "One.", lambda n: "Two.")
    assert (found.ties, found.win_rate) == (12, None)
    assert (found.first_preferred.mean, found.orders_agree.mean) == (1, 0)


def test_ratings_average_both_orders_and_overall_decides(compared):
    def rate(a, b):
        # The first gets a point for free. Ours is better overall, and less concise.
        scores = {"Ours.": [4, 4, 2, 4, 4, 5], "Theirs.": [4, 4, 5, 4, 4, 4]}
        return [
            str(x)
            for first, second in zip(scores[a], scores[b], strict=True)
            for x in (first + 1, second)
        ]

    [found] = compared(rate, lambda n: "Theirs.", lambda n: "Ours.", compare="ratings")
    leads = {aspect: figure.mean for aspect, figure in found.ratings.items() if figure.mean}
    assert (found.wins, len(found.ratings), leads) == (12, 6, {"conciseness": -3, "overall": 1})


def test_a_win_by_length_alone_goes_at_equal_length(compared):
    def longer(a, b):
        return ["tie" if abs(len(a) - len(b)) < 10 else "A" if len(a) > len(b) else "B"]

    whole, equal = compared(
        longer, lambda n: "Rest a while.", lambda n: "Get some rest. " * 9, equal_length=True
    )
    assert (whole.wins, equal.ties, equal.equal_length) == (12, 12, True)


def test_a_response_that_is_blank_or_breaks_the_judge_loses(compared):
    def decide(a, b):
        return error(400, "maximum context length") if a == "huge" else ["A"]

    [found] = compared(decide, lambda n: "Fine.", lambda n: "" if n else "huge")
    assert (found.unscored, found.losses, found.wins, found.ties) == (1, 12, 0, 0)
    [found] = compared(decide, lambda n: "huge", lambda n: "Fine." if n else "")
    assert (found.unscored, found.losses, found.wins, found.ties) == (11, 1, 11, 0)


def test_a_literal_judge_cannot_compare(run, questions, answers):
    files = [answers(name, lambda n: "Hello.") for name in "ab"]
    with pytest.raises(InputError, match="follows instructions"):
        run(questions(), responses=files, compare="verdict")


@given(st.text("ab .\n", max_size=200), st.integers(1, 200))
def test_shortening_keeps_the_opening_and_most_of_the_budget(text, length):
    assert text.startswith(shorten(text, length))
    assert 0.8 * min(length, len(text)) <= len(shorten(text, length)) <= length


@pytest.mark.parametrize("mode", ["verdict", "ratings"])
@pytest.mark.parametrize("nothing", [None, "", "<think>Cut off in the"])
def test_a_prompt_with_no_answer_is_lost_by_either_side(compared, mode, nothing):
    def decide(a, b):
        ratings = ["5" if "good" in text else "4" for text in (a, b)]
        return likes_good(a, b) if mode == "verdict" else ratings * 6

    def skipping(n):
        return "good" if n < 3 else nothing

    def steady(n):
        return "so-so" if n < 11 else nothing

    [ours] = compared(decide, steady, skipping, compare=mode)
    [theirs] = compared(decide, skipping, steady, compare=mode)
    assert (ours.wins, ours.losses) == (theirs.losses, theirs.wins) == (3, 8)
    if mode == "ratings":
        assert ours.ratings["overall"].mean == -theirs.ratings["overall"].mean < 0


def test_a_prompt_that_is_not_among_a_models_rows_is_lost(run, serve, jsonl):
    rows = [
        {"prompt": f"Q{n}", "rubric": ["Helps."], "response": response, "run": model}
        for model, response, count in (("a", "so-so", 5), ("b", "good", 2))
        for n in range(count)
    ]
    result = run(jsonl(rows), by="run", judge=serve(referee(likes_good)), compare="verdict")
    [found] = result.models[1].comparisons
    assert (found.wins, found.losses, found.unscored) == (2, 3, 3)


@pytest.mark.parametrize(
    ("reply", "losses", "prompts"),
    [(error(400, "maximum context length"), 1, 3), (error(422, "bad gateway rule"), 0, 2)],
)
def test_a_policy_loses_by_its_own_failure_and_not_by_its_servers(
    run, serve, questions, answers, jsonl, reply, losses, prompts
):
    def policy(body):
        return error(reply.status, reply.text) if "Question 2" in text_of(body) else "good"

    plan = {"judge": serve(referee(likes_good)), "compare": "verdict"}
    base = answers("base", lambda n: "so-so", 3)
    live = run(questions(3), responses=[base], policies=[f"{serve(policy).url}#m"], **plan)
    saved = run(questions(3), responses=[str(jsonl(run.rows))], by="model", **plan)
    for model in (live.models[1], saved.models[1]):
        [found] = model.comparisons
        assert (found.wins, found.losses, found.unscored) == (2, losses, 1)
        assert model.metrics["score"].n == prompts


def episode(result, reply="It is fixed."):
    turns = [("call", "run_tests({})"), ("tool", result), ("assistant", reply)]
    return [{"role": role, "content": content} for role, content in turns]


def test_episodes_are_compared_whole_even_if_the_agents_wrote_the_same(compared):
    [found] = compared(likes_good, lambda n: episode("2 failed"), lambda n: episode("All good"))
    assert (found.wins, found.first_preferred.mean) == (12, 0.5)
    body = compared.server.bodies[-1]
    assert all("<turn>call: run_tests({})</turn>" in section(body, f"response_{x}") for x in "ab")


def test_a_long_result_on_either_side_is_shortened_and_loses_nothing(compared):
    def small(a, b):
        return likes_good(a, b) if len(a + b) < 5000 else error(400, "maximum context length is 8")

    log = "".join(f"Line {n} of the log.\n" for n in range(1000))
    [found] = compared(small, lambda n: "Fixed.", lambda n: episode(log, "All good."))
    assert (found.wins, found.unscored) == (12, 0)


def test_equal_length_shortens_only_an_episodes_last_reply(compared):
    compared(
        likes_good,
        lambda n: episode("ok", "Done."),
        lambda n: episode("good", "Fine. And more."),
        equal_length=True,
    )
    shown = text_of(compared.server.bodies[-1])
    assert ("Fine." in shown, "And more" in shown, shown.count("run_tests({})")) == (True, False, 2)
