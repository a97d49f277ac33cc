import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import agents
import tiny_models
from rows import ruled, saying
from rubricate import InputError, Scorer
from rubricate.cli import app
from rubricate.io import read_rows, score_json, to_sample, write_rows
from rubricate.trainers.selection import Selection


def scores(*points, prompt="Help.", **columns):
    """Each response meets that many of four criteria."""
    rows = (ruled(saying(*range(n)) or "No.", [1] * 4) | {"prompt": prompt} for n in points)
    return Scorer("additive", "rules").score(row | columns for row in rows)


@pytest.fixture
def export(tmp_path):
    def run(scored, *flags, source="s.jsonl", out="out.jsonl"):
        write_rows(tmp_path / source, scored)
        arguments = ["export", tmp_path / source, "--out", tmp_path / out, "--for", *flags]
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return [row for _, row in read_rows(tmp_path / out)]

    return run


def test_the_floor_and_the_margin_are_met_exactly(export):
    scored = [*scores(1, 4, 2, prompt="A"), *scores(2, 1, prompt="B"), *scores(3, 3, prompt="C")]
    scored += scores(0, 0, prompt="D")

    def prompts(*flags):
        return "".join(
            (r.get("prompt") or r["messages"])[0]["content"] for r in export(scored, *flags)
        )

    assert [prompts("sft"), prompts("sft", "--floor", 0.75), prompts("dpo")] == ["ABC", "AC", "AB"]
    assert [prompts("dpo", "--margin", m) for m in (0.25, 0.26)] == ["AB", "A"]
    assert [prompts(kind, "--floor", 0.6, "--margin", 0.1) for kind in ("sft", "dpo")] == ["A", "A"]
    with pytest.raises(InputError, match="less than the margin"):
        export(scored, "dpo", "--margin", 0.9)


@given(
    st.lists(
        st.tuples(st.integers(0, 4), st.sampled_from(["ok", "unscored"])), min_size=1, max_size=6
    )
)
def test_a_pair_is_the_best_and_the_worst_of_those_that_were_scored(drawn):
    rows = [
        replace(s, status=status)
        for s, (_, status) in zip(scores(*(n for n, _ in drawn)), drawn, strict=True)
    ]
    rewards = {n / 4 for n, status in drawn if status == "ok"}
    if len(rewards) < 2:
        with pytest.raises(InputError, match="none of 1 groups"):
            Selection().picked(rows, "rows", pairs=True)
        return
    [(best, worst)] = Selection().picked(rows, "rows", pairs=True)
    assert (best.reward, worst.reward) == (max(rewards), min(rewards))
    assert best.status == worst.status == "ok"


@pytest.mark.parametrize("marked", [{"truncated": True}, {"finish_reason": "length"}])
def test_a_truncated_response_is_never_the_best(export, marked):
    scored = [*scores(4, **marked), *scores(3, 1)]
    assert export(scored, "dpo")[0]["reward_chosen"] == 0.75
    assert [row["messages"][-1]["content"] for row in export(scored, "sft")] == [saying(0, 1, 2)]
    # In a file of an earlier version, only the user's own column says so.
    earlier = [score_json(scores(4)[0]) | marked, *map(score_json, scores(3, 1))]
    assert export(earlier, "dpo")[0]["reward_chosen"] == 0.75
    unscored = [ruled("Stops in mid", [1]) | marked, ruled("Ends.", [1])]
    assert [row["messages"][-1]["content"] for row in export(unscored, "sft")] == ["Ends."]
    for only in (scored[:1], unscored[:1]):
        with pytest.raises(InputError, match=r"no finished response|every response is truncated"):
            export(only, "sft")


@pytest.mark.parametrize("kind", ["sft", "dpo"])
def test_a_floor_never_rests_on_a_relative_reward(export, serve, kind):
    rows = [
        {"prompt": "Help.", "rubric": ["Says point0x"], "response": r} for r in ("point0x", "No")
    ]
    judge = serve().url
    compared = Scorer("ranked", judge, "m").score(rows)
    with pytest.raises(InputError, match="--reward ranked:alone"):
        export(compared, kind, "--floor", 0.1)
    assert len(export(compared, kind, "--margin", 0.1)) == 1
    assert len(export(Scorer("ranked:alone", judge, "m").score(rows), kind, "--floor", 0.1)) == 1


def test_both_rows_keep_their_columns(export):
    scored = scores(3, id="a", model="new", topic=["x"], reward=9)
    scored += scores(1, id="b", model="old", topic=["x"], reward=8)
    [pair], [target] = export(scored, "dpo"), export(scored, "sft")
    own = {"id": "a", "model": "new", "topic": ["x"], "reward": 9}
    assert {name: target[name] for name in target.keys() - {"messages"}} == own
    assert {name: pair[name] for name in pair.keys() - {"prompt", "chosen", "rejected"}} == own | {
        "id_rejected": "b",
        "model_rejected": "old",
        "input_reward_rejected": 8,
        "reward_chosen": 0.75,
        "reward_rejected": 0.25,
    }


def test_what_cannot_be_picked_from_is_refused(export):
    plain = [ruled("point0x", [1])]
    for flags in (["dpo"], ["sft", "--floor", 0.5]):
        with pytest.raises(InputError, match="not a score"):
            export(plain, *flags)
    with pytest.raises(InputError, match="--for sft"):
        export(plain, "trl", "--margin", 0.5)
    mixed = scores(1, 2)
    mixed[0].method = "fork"
    with pytest.raises(InputError, match="cannot be compared"):
        export(mixed, "dpo")


ASKED = {"role": "user", "content": "Help."}
THOUGHT = {"type": "thinking", "thinking": "Plan."}
ANSWER = {"role": "assistant", "content": "point0x"}


@pytest.mark.parametrize("source", ["s.jsonl", "s.parquet", "s.csv"])
@pytest.mark.parametrize(
    ("fields", "reasoning"),
    [
        ({"response": "<think>Plan.</think>point0x"}, None),
        ({"response": "[THINK]Plan.[/THINK]point0x"}, None),
        ({"response": "Plan.\n</think>\n\npoint0x"}, "prefilled"),
        ({"response": [ANSWER | {"reasoning_content": "Plan."}]}, None),
        (
            {"response": [ANSWER | {"content": [THOUGHT, {"type": "text", "text": "point0x"}]}]},
            None,
        ),
        ({"response": [{"type": "reasoning", "summary": [{"text": "Plan."}]}, ANSWER]}, None),
        ({"response": None, "messages": [ASKED, ANSWER | {"thinking": "Plan."}]}, None),
    ],
)
def test_reasoning_is_not_graded_and_is_kept_through_two_scorings(
    export, fields, reasoning, source
):
    scorer = Scorer("additive", "rules", reasoning=reasoning)
    [score] = scorer.score([ruled("", [1]) | fields])
    [again] = scorer.score([score_json(score)])
    [target] = export([again], "sft", source=source)
    assert score.response == "point0x"
    assert target["messages"] == [
        ASKED,
        ANSWER | {"content": "<think>\nPlan.\n</think>\n\npoint0x"},
    ]


def agent(name, arguments, reply):
    call = {"function": {"name": name, "arguments": json.dumps(arguments)}}
    turns = [
        {"role": "assistant", "reasoning_content": "First.", "tool_calls": [call]},
        {"role": "tool", "content": "Done."},
        {"role": "assistant", "content": f"<think>Second.</think>{reply}"},
    ]
    return to_sample(agents.ROW | {"response": turns})


@pytest.mark.parametrize("kind", ["sft", "dpo"])
def test_trl_trains_on_plain_answers_and_transcripts_in_one_file(export, tmp_path, kind):
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    good, bad = agent("refund", {"order": 7}, "It is refunded."), agent("wipe", {"all": [1]}, "No.")
    other = agent("refund", {"id": "7"}, "Refunded.").replace(group="other")
    scored = [
        *scores(1, 2),
        *Scorer("additive", "rules").score([good, bad, other, bad.replace(group="other")]),
    ]
    with pytest.raises(InputError, match="tool call"):
        export(scored, kind, out="out.parquet")
    export(scored, kind)
    files = {"data_files": str(tmp_path / "out.jsonl"), "cache_dir": tmp_path / "hf"}
    tokenizer = agents.tokenizer(agents.shipped_templates()["qwen3"], "<|im_end|>")
    trainer = getattr(trl, f"{kind.upper()}Trainer")(
        tiny_models.causal(tmp_path / "policy", words=list(map(str, range(len(tokenizer))))),
        args=getattr(trl, f"{kind.upper()}Config")(tmp_path / "run", **agents.ONE_STEP),
        train_dataset=datasets.load_dataset("json", split="train", **files),
        processing_class=tokenizer,
    )
    column = "input_ids" if kind == "sft" else "chosen_ids"
    plain, first, second = map(tokenizer.decode, trainer.train_dataset[column])
    assert "point1x" in plain and '"arguments": {"id": "7"}' in second
    for part in ("First.", '"arguments": {"order": 7}', "Done.", "Second.", "It is refunded."):
        assert part in first
    assert trainer.train().training_loss > 0
