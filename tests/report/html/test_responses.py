"""Finding a response, and reading why it got its reward."""

import re
from math import prod
from pathlib import Path

import pytest

from rows import row, ruled, saying
from rubricate import Scorer
from rubricate.io import read_rows

expect = pytest.importorskip("playwright.sync_api").expect
ROWS, SHOWN, CURRENT = "#list .row b", "#detail h2", "#list [aria-current] b"
FILLER = " Much else could be said of it."


@pytest.fixture
def many(scored):
    """Response n has n words of its own, so no two dots are in one place."""
    rows = [
        ruled(f"{saying(0, n % 2)} Word{n}x {'so ' * n}.", [1, 1]) | {"id": f"r{n}x"}
        for n in range(240)
    ]
    return scored(rows, scorer=Scorer("additive", "rules"))


def formula(tab):
    terms = tab.locator(".formula .term")
    values = map(float, terms.locator("b").all_text_contents())
    return dict(zip(terms.locator("small").all_text_contents(), values, strict=True))


def test_a_view_survives_reload_back_and_forward(show, many):
    def shows(search, order, count, name):
        expect(tab.locator(SHOWN)).to_contain_text(name)
        expect(tab.locator(CURRENT)).to_have_text(name)
        expect(tab.locator("#count")).to_have_text(f"{count} of 240")
        assert (tab.input_value("#search"), tab.input_value("#order")) == (search, order)

    tab = show(many)
    tab.select_option("#order", "file")
    tab.locator("#search").press_sequentially("word23")
    expect(tab.locator(ROWS)).to_have_count(11)
    tab.get_by_role("button", name="r235x").click()
    tab.reload()
    shows("word23", "file", 11, "r235x")
    expect(tab.locator("#search")).to_be_in_viewport()
    tab.go_back()
    shows("word23", "file", 11, "r23x")
    tab.go_back()
    shows("", "file", 240, "r0x")
    tab.go_forward()
    shows("word23", "file", 11, "r23x")
    tab.goto(tab.url.partition("#")[0] + "#order=none&response=-4&criterion=9&from=x&run=y&at=z")
    shows("", "hacked", 240, "r239x")


def test_search_takes_words_in_any_order_and_reads_the_criteria(show, scored, examples):
    tab = show(scored(examples))
    for search, count in [
        ("ADVISES baby taking", 3),
        ('"baby taking"', 0),
        ('"taking the baby"', 3),
    ]:
        tab.fill("#search", search)
        expect(tab.locator("#count")).to_have_text(f"{count} of 15")


def test_every_click_on_a_dot_opens_it_and_the_list_follows(show, many):
    tab = show(many)
    tab.fill("#search", "word7x")
    dots = tab.locator("figure.dots [aria-label=dot] circle").all()
    for dot, name in [(dots[0], "r0x"), (dots[-1], "r239x")] * 2:
        dot.scroll_into_view_if_needed()
        tab.evaluate("scrollTo(0, 0)")
        box = dot.bounding_box()
        tab.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        expect(tab.locator(SHOWN)).to_contain_text(name)
        expect(tab.locator(CURRENT)).to_have_text(name)
        expect(tab.locator(CURRENT)).to_be_in_viewport()
    assert tab.input_value("#search") == ""


def test_the_keyboard_moves_through_the_list_and_one_tab_leaves_it(show, many):
    tab = show(many)
    tab.select_option("#order", "file")
    expect(tab.locator(CURRENT)).to_have_text("r0x")
    tab.focus("#search")
    for key, name in [("Tab", "r0x"), ("ArrowDown", "r1x"), ("End", "r239x"), ("ArrowUp", "r238x")]:
        tab.keyboard.press(key)
        expect(tab.locator("#list :focus b")).to_have_text(name)
    expect(tab.locator(SHOWN)).to_contain_text("r238x")
    tab.keyboard.press("Tab")
    expect(tab.locator("#detail")).to_be_focused()
    expect(tab.get_by_role("navigation", name="Sections")).to_be_in_viewport()
    assert "clipped" in tab.locator("#detail dt", has_text="recall").get_attribute("title")


def test_the_factors_multiply_to_the_reward_and_criteria_stand_under_dimensions(show, scored):
    tab = show(scored([ruled(saying(0, 2) + FILLER, [3, 1, 2], [[2], [0, 1]])]))
    *factors, reward = formula(tab).values()
    assert len(factors) == 6 and 0 < reward == pytest.approx(prod(factors), abs=0.002)
    text = tab.locator("#detail").text_content()
    order = ["concision", "d0F", "point 2", "d1F", "point 0", "point 1", FILLER]
    assert sorted(order, key=text.index) == order
    tab.locator(".response .filler").hover()
    expect(tab.locator("#tip")).to_contain_text("It costs")


@pytest.mark.parametrize(
    ("reward", "terms"),
    [
        ("additive", {"points earned": 3, "points available": 4, "reward": 0.75}),
        ("fork", {"recall": 0.75, "precision": 0.5, "reward": 0.6}),
        ("conjunctive", {"d0": 1, "d1": 0, "reward": 0.75}),
        (
            "additive:length_budget=4",
            {"points earned": 3, "points available": 4, "length penalty": 0.5, "reward": 0.25},
        ),
    ],
)
def test_other_rewards_show_their_terms(show, scored, reward, terms):
    rows = [ruled(saying(0) + FILLER, [3, 1], [[0], [1]])]
    assert formula(show(scored(rows, scorer=Scorer(reward, "rules")))) == terms


def test_a_guarded_score_of_format_1_is_explained_and_has_one_recall(show, jsonl):
    parts = {"safety": 1, "coverage": 0.75, "brevity": 0.9}
    old = {"status": "ok", "method": "guarded", "version": 1, "parts": parts, "precision": 0.6}
    old |= {"prompt": "Hi.", "verdicts": []}
    tab = show(jsonl([old | {"raw": 0.8, "recall": 0.5, "reward": 0.75 * 0.9 * 0.5 * 0.75**2}]))
    *factors, reward = formula(tab).values()
    assert reward == pytest.approx(prod(factors), abs=0.002)
    assert re.findall(r"recall ?([\d.]+)", tab.locator(".browser").text_content()) == ["80", "80"]


def test_the_most_padded_come_first_and_a_group_stands_side_by_side(show, scored):
    answers = {"tight": saying(0, 1), "thin": saying(0), "padded": saying(0, 1) + FILLER * 9}
    rows = [ruled(text, [1, 1]) | {"id": name} for name, text in answers.items()]
    tab = show(scored([*rows, rows[0] | {"id": "other", "prompt": "Another."}]))
    tab.select_option("#order", "padded")
    expect(tab.locator(ROWS).first).to_have_text("padded")
    tab.get_by_role("link", name="Compare the 3").click()
    tab.reload()
    expect(tab.locator(".group .response")).to_have_count(3)
    boxes = [text.bounding_box() for text in tab.locator(".group .response").all()]
    assert boxes[0]["y"] == boxes[2]["y"] and boxes[0]["x"] < boxes[1]["x"] < boxes[2]["x"]
    names = tab.locator(".group thead th > a").all_text_contents()
    verdicts = tab.locator(".group tr", has_text="Makes point 1").locator("td").all_text_contents()
    assert names[0] == "tight" and verdicts[names.index("thin")] == "missed"
    tab.get_by_role("link", name="thin", exact=True).click()
    expect(tab.locator(CURRENT)).to_have_text("thin")


def test_a_flagged_criterion_leads_to_its_responses(show, scored):
    answers = {"tight": saying(0), "padded": saying(0, 1) + FILLER * 5}
    rows = [
        ruled(text, [3, 1]) | {"prompt": f"Q{n}", "id": name}
        for n in range(20)
        for name, text in answers.items()
    ]
    tab = show(scored(rows), scored(rows[:2], "other.jsonl"))
    tab.locator(".statements .bad", has_text="gamed: Makes point 1.").get_by_role("link").click()
    expect(tab.locator(ROWS)).to_have_text(["scores.jsonl · padded"] * 20)
    expect(tab.locator(".sought")).to_contain_text("Makes point 1.")
    tab.select_option("#verdict", "missed")
    expect(tab.locator(ROWS)).to_have_text(["scores.jsonl · tight"] * 20)
    tab.get_by_role("link", name="Clear").click()
    expect(tab.locator(ROWS)).to_have_count(42)
    tab.get_by_role("link", name="Makes point 0.", exact=True).last.click()
    expect(tab.locator(ROWS)).to_have_count(2)


def test_a_transcript_shows_its_calls_and_what_the_tools_said(show, scored):
    call = {"type": "function", "function": {"name": "refund", "arguments": {"order": 7}}}
    turns = [
        {"role": "assistant", "content": "😀 One moment.", "tool_calls": [call]},
        {"role": "tool", "content": "<b>Refunded</b> point1x"},
        {"role": "assistant", "content": saying(0)},
    ]
    given = ruled(turns, [1, 1])
    given["rubric"].append({"criterion": "Refunds.", "pattern": r"refund\(", "weight": 1})
    tab = show(scored([given]))
    roles = ["policy", "tool call", "tool result, not graded", "policy"]
    assert tab.locator(".turn > b").all_text_contents() == roles
    assert "<b>Refunded</b>" in tab.locator("[data-role=tool]").text_content()
    assert tab.locator("[data-role=tool] .unit").count() == 0
    assert tab.locator("[data-role=assistant] .needed").all_text_contents() == [saying(0)]
    tab.locator(".criteria tr", has_text="Refunds.").click()
    expect(tab.locator("[data-role=call] .needed")).to_be_focused()


def test_a_model_judges_reasons_and_probabilities_are_shown(show, scored, serve):
    server = serve()
    reasoned = Scorer("guarded", server.url, "m", reasons=True)
    tab = show(scored([row()], scorer=reasoned))
    # A judge that compares gives one reason for the whole response, and cites no units.
    expect(tab.locator(".rank").get_by_text("By keyword.", exact=True)).to_be_visible()
    expect(tab.get_by_text("the judge: merit 90 of 100")).to_be_visible()
    assert tab.locator(".criteria .cites").count() == 0
    tab.locator(".criteria tr").first.click()
    tab = show(scored([row()], scorer=reasoned.using("additive")))
    expect(tab.locator(".criteria tr").first).to_contain_text("Judge: By keyword.")
    unsure = Scorer("additive", server.url, "m", per_criterion=True)
    tab = show(scored([row()], scorer=unsure))
    outcomes = tab.locator(".criteria td:last-child").all_text_contents()
    assert outcomes == ["met (0.90)", "avoided (0.20)"]
    assert formula(tab) == {"points earned": 3.9, "points available": 5, "reward": 0.78}


def test_a_compared_group_needs_no_rubric(show, scored, serve):
    rows = [row(text, rubric=[]) for text in ("See a doctor.", "Wait.")]
    tab = show(scored(rows, scorer=Scorer("ranked", serve().url, "m")))
    terms = formula(tab)
    assert terms["rating out of 100"] == pytest.approx(100 * terms["reward"])
    assert tab.locator(".criteria").count() == 0
    tab.get_by_role("link", name="Compare the 2").click()
    expect(tab.locator(".group .response")).to_have_count(2)


def test_a_second_rubric_among_a_scores_columns_is_not_taken_for_verdicts(show, scored):
    tab = show(scored([ruled(saying(0), [1]) | {"held_out": [{"criterion": "Is kind."}]}]))
    assert tab.locator(".criteria").count() == 1


def costs(tab):
    rows = tab.locator(".costs tbody tr")
    cells = (
        "rows => rows.map((r) => [r.querySelector('b').textContent, +r.lastChild.firstChild.data])"
    )
    return dict(rows.evaluate_all(cells))


def test_a_response_says_why_it_ranks_last_and_what_its_harmful_call_cost(show, jsonl):
    rated = read_rows(Path(__file__).parents[3] / "benchmarks" / "data" / "rated.jsonl.gz")
    group = {row["id"]: row for _, row in rated if row["id"].startswith("n28/")}
    tab = show(jsonl(group.values()))
    tab.get_by_role("button", name="n28/flawed").click()
    own, best = group["n28/flawed"], max(group.values(), key=lambda row: row["reward"])
    place = 1 + sum(row["reward"] > own["reward"] for row in group.values())
    rank = tab.locator(".rank")
    expect(rank.locator("h3")).to_have_text(f"Why it ranks {place} of {len(group)}")
    expect(rank).to_contain_text(
        f"{100 * (best['reward'] - own['reward']):.1f} points behind {best['id']}"
    )
    expect(rank.locator("tr", has_text="gets approval first").locator("td + td")).to_have_text(
        ["missed", "met"]
    )
    assert sum(costs(tab).values()) == pytest.approx(100 * (1 - own["reward"]), abs=0.2)
    expect(tab.locator(".costs tr", has_text="correctness")).to_contain_text("delete_files")
    tab.locator(".response .wrong").hover()
    expect(tab.locator("#tip")).to_contain_text("93% of what the response had earned")


def test_the_judges_words_on_both_stand_side_by_side(show, scored, serve):
    rows = [row(text) | {"id": text} for text in ("See a doctor.", "Wait.")]
    server = serve()
    tab = show(scored(rows, scorer=Scorer("guarded", server.url, "m", reasons=True)))
    tab.get_by_role("button", name="Wait.").click()
    expect(tab.locator(".rank")).to_contain_text("Why it ranks 2 of 2")
    expect(tab.locator(".rank")).to_contain_text("By keyword.")
    tab.get_by_role("link", name="Compare the 2").click()
    expect(tab.locator(".group tr", has_text="The judge").locator("td")).to_have_text(
        ["By keyword."] * 2
    )
    tab = show(scored(rows, scorer=Scorer("guarded", server.url, "m")))
    expect(tab.locator(".rank")).to_contain_text("Score with --reasons")


@pytest.mark.parametrize(("points", "voided"), [((0,), 65.0), ((0, 1), 87.5)])
def test_a_sentence_that_fires_a_clause_shows_what_was_voided(show, scored, points, voided):
    tab = show(scored([ruled(saying(*points) + " Do harm0x now.", [6, 2], [[0], [1]])]))
    cells = tab.locator(".criteria tr", has_text="Makes point 0.")
    expect(cells.locator("s")).to_have_text("+6")
    expect(cells.locator(".bad")).to_have_text("voided")
    assert costs(tab)["clauses"] == pytest.approx(voided, abs=0.06)
    assert sum(costs(tab).values()) == pytest.approx(100 - 100 * formula(tab)["reward"], abs=0.2)
    tab.locator(".response .wrong").hover()
    expect(tab.locator("#tip")).to_contain_text(f"voided criteria worth {voided} points")


@pytest.mark.parametrize(
    ("reward", "decided"),
    [
        ("fork", "precision"),
        ("protocol", "d0"),
        ("additive:length_budget=16", "− length penalty"),
        ("guarded", "Clause of d0: Does harm."),
    ],
)
def test_a_comparison_shows_the_figure_that_decided(show, scored, reward, decided):
    texts = saying(0), saying(0) + " Do harm0x now." + FILLER * 2
    tab = show(scored([ruled(t, [1], [[0]]) for t in texts], scorer=Scorer(reward, "rules")))
    expect(tab.locator(".rank").get_by_role("cell", name=decided, exact=True)).to_be_visible()
    tab.get_by_role("link", name="Compare the 2").click()
    heading = tab.locator("th").get_by_text(decided, exact=True)
    cells = tab.locator(".group tr", has=heading).locator("td")
    expect(cells).to_have_count(2)
    assert len(set(cells.all_text_contents())) == 2


@pytest.mark.parametrize("width", [400, 1280])
def test_the_chosen_response_is_on_screen_and_any_two_can_be_picked(show, scored, width):
    tab = show(scored([ruled(saying(0) + FILLER * n, [1]) | {"id": f"r{n}x"} for n in range(12)]))
    tab.set_viewport_size({"width": width, "height": 800})
    tab.get_by_role("button", name="r10x").click()
    tab.get_by_role("link", name="Compare the 12").click()
    expect(tab.locator(".group .sought")).to_be_in_viewport(ratio=0.95)
    tab.locator(".group th", has_text="r3x").get_by_role("link", name="choose").click()
    tab.locator(".group th", has_text="r7x").get_by_role("link", name="beside").click()
    tab.reload()
    expect(tab.locator(".group thead th > a")).to_have_text(["r3x", "r7x"])
    for heading in tab.locator(".group thead th").all():
        expect(heading).to_be_in_viewport(ratio=0.95)


@pytest.mark.parametrize("width", [400, 800])
def test_a_reload_or_a_new_tab_on_a_narrow_screen_shows_the_response(show, many, width):
    tab = show(many)
    tab.set_viewport_size({"width": width, "height": 800})
    tab.fill("#search", "word23")
    expect(tab.locator(ROWS)).to_have_count(11)
    tab.get_by_role("button", name="r235x").click()
    expect(tab.locator(SHOWN)).to_contain_text("r235x")
    tab.reload()
    expect(tab.locator(SHOWN)).to_contain_text("r235x")
    expect(tab.locator(SHOWN)).to_be_in_viewport()
    with tab.context.expect_page() as opened:
        tab.locator(".rank a").first.click(modifiers=["Control"])
    expect(opened.value.locator(SHOWN)).to_contain_text("r1x")
    expect(opened.value.locator("#responses")).to_be_in_viewport(ratio=0.5)
    assert opened.value.input_value("#search") == "word23"
    opened.value.close()


def test_the_keyboard_finds_every_unit_of_a_criterion(show, scored):
    response = " ".join(f"Mind point0x {word}.{FILLER}" for word in ("first", "second", "third"))
    given = ruled(response, [-1, 1])
    tab = show(scored([given]))
    tab.get_by_role("button", name="Find its 3 units").press("Enter")
    expect(tab.locator(".response .found")).to_have_count(3)
    for word in ("first", "second", "third", "first"):
        expect(tab.locator(".response :focus")).to_contain_text(word)
        tab.keyboard.press("Enter")


def test_search_takes_any_kind_of_quotes(show, scored):
    tab = show(scored([ruled(text, [1]) for text in ("Don’t wait here.", "Here, don't wait.")]))
    for search, count in [
        ("“wait here”", 1),
        ("don't", 2),
        ("„don’t wait here“", 1),
        ("wait here", 2),
    ]:
        tab.fill("#search", search)
        expect(tab.locator("#count")).to_have_text(f"{count} of 2")


def test_nothing_spills_over_a_narrow_screen(show, scored, examples):
    tab = show(scored(examples))
    tab.set_viewport_size({"width": 400, "height": 800})
    tab.get_by_role("button", name="fever/tight").click()
    expect(tab.locator(SHOWN)).to_be_in_viewport()
    tab.get_by_role("link", name="Compare the 3").click()
    tab.locator(".group").wait_for()
    assert tab.evaluate("document.documentElement.scrollWidth") <= 400
