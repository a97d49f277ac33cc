import asyncio
import gzip
import json
import threading
from contextlib import asynccontextmanager
from unicodedata import normalize

import aiohttp
import pytest
from aiohttp.test_utils import TestClient, TestServer

from agents import Bonus, BonusAlone, Ranking
from fake_server import responses_in
from rows import ruled, saying
from rubricate import Scorer
from rubricate.io import score_json
from rubricate.trainers import service as endpoints
from rubricate.trainers.service import Service, app
from rubricate.trainers.service.app import make_app

ROW = ruled(saying(0), [1, 1])
ENDPOINTS = ("/slime", "/openrlhf")


@asynccontextmanager
async def serving(judge="rules", token=None, reward="additive", reasoning=None, **options):
    service = Service(Scorer(reward, judge, "m", reasoning=reasoning), **options)
    async with TestClient(TestServer(make_app(service, token))) as client:
        yield client


def replies(*requests, **settings):
    """Send (path, body) or (path, body, headers) at once."""

    async def send(client, path, body, headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body)
        reply = await client.post(path, data=data, headers=headers)
        return reply.status, await reply.json()

    async def run():
        async with serving(**settings) as client:
            return await asyncio.gather(*(send(client, *request) for request in requests))

    return asyncio.run(run())


def slime(response, label=ROW, prompt="Help."):
    return "/slime", {"prompt": prompt, "response": response, "label": json.dumps(label)}


def test_the_three_formats_agree_with_the_scorer():
    query = {"query": [f"Say point1x.{saying(0)}<|im_end|>"], "prompts": ["Say point1x."]}
    (_, ours), (_, openrlhf), (_, number) = replies(
        ("/score", {"rows": [ROW]}),
        ("/openrlhf", query | {"labels": [json.dumps(ROW["rubric"])]}),
        slime(f"{saying(0)}<|im_end|>"),
    )
    assert ours["scores"] == [score_json(Scorer("additive", "rules").score([ROW])[0])]
    assert [openrlhf["rewards"]] == [openrlhf["scores"]] == ours["rewards"] == [number] == [0.5]
    assert openrlhf["extra_logs"]["rubricate/length"] == len(saying(0))


def test_score_returns_the_spans_of_token_credit():
    rubric = [{"criterion": "Says to rest.", "pattern": "Rest"}]
    row = {"prompt": "Help.", "rubric": rubric, "response": "Rest today. Tea is nice."}
    [(_, reply)] = replies(("/score", {"rows": [row]}), reward="guarded")
    [[needed, filler]] = reply["spans"]
    assert needed == {"start": 0, "end": 11, "credit": 1}
    assert filler == {"start": 12, "end": 24, "credit": pytest.approx(reply["rewards"][0] - 1)}


def test_cut_responses_and_prefilled_reasoning():
    thought = f"{saying(0)}</think>{saying(1)}<stop>"
    cut, finished, thinking, (_, ours) = replies(
        slime(saying(0)),
        slime(f"{saying(0)}<stop>"),
        slime(thought, prompt="Help.<think>\n"),
        ("/score", {"rows": [ROW | {"truncated": cut} for cut in (True, 1, "true", 0)]}),
        end_tokens=["<stop>"],
    )
    assert (cut[1], finished[1], thinking[1], ours["rewards"]) == (0, 0.5, 0.5, [0, 0, 0, 0.5])


def test_a_response_without_its_templates_end_token_is_cut():
    both = [slime(saying(0) + end, prompt="<|user|>Help.<|assistant|>") for end in ("", "<|end|>")]
    assert replies(*both) == [(200, 0), (200, 0.5)]
    assert replies(both[0], end_tokens=[""]) == [(200, 0.5)]


def unknown_template(response, path="/slime"):
    prompt = f"]~b]user\n{ROW['prompt']}[e~[\n]~b]ai\n"
    query = {"query": [prompt + response], "prompts": [prompt], "labels": [json.dumps(ROW)]}
    return slime(response, prompt=prompt) if path == "/slime" else (path, query)


def test_a_truncated_response_is_not_finished_under_an_unknown_template(caplog):
    (_, number), (_, reply) = replies(*(unknown_template(saying(0), p) for p in ENDPOINTS))
    assert (number, reply["rewards"], caplog.text.count("--end-token,")) == (0, 0, 1)
    both = [unknown_template(saying(0) + end) for end in ("", "[e~[")]
    assert replies(*both, end_tokens=["[e~["]) == [(200, 0), (200, 0.5)]


@pytest.mark.parametrize(
    "unended", [unknown_template(f"{saying(0)}[e~["), slime(saying(0), prompt="<|user|>Help.")]
)
def test_a_trainer_whose_responses_never_end_is_refused_in_its_first_step(unended):
    async def run():
        async with serving() as client:
            sent = [unended] * 32 + [slime(f"{saying(0)}<|end|>"), unended]
            found = [await client.post(path, json=body) for path, body in sent]
            return [reply.status for reply in found], await found[31].text()

    statuses, refusal = asyncio.run(run())
    assert statuses == [200] * 31 + [400, 200, 200]
    assert "keep special tokens" in refusal


def test_a_criterion_reads_each_rows_own_column():
    rubric = [{"criterion": "The tests pass.", "column": "passed"}]
    rows = [ROW | {"rubric": rubric, "passed": value} for value in (True, 0.5, None)]
    (_, reply), (status, refusal) = replies(
        ("/score", {"rows": rows}), ("/score", {"rows": [ROW | {"rubric": rubric}]})
    )
    assert reply["rewards"] == [1, 0.5, 0.75]
    assert (status, "the column 'passed'" in refusal["error"]) == (400, True)


def test_a_failed_sample_gets_its_groups_mean_in_every_format(flaky, tenths, worth):
    texts = ["odd", worth(8), worth(4), "huge"]
    rows = [{"prompt": "Help.", "rubric": tenths, "response": text} for text in texts]
    (_, ours), *singles = replies(
        ("/score", {"rows": rows}), *(slime(text, tenths) for text in texts), judge=flaky.url
    )
    assert ours["rewards"] == [reward for _, reward in singles] == pytest.approx([0.4, 0.8, 0.4, 0])
    assert ours["scores"][0]["reward"] is None


def test_a_stray_mark_costs_its_own_row_alone_and_hides_nothing():
    texts = [saying(0), f"{saying(1)}</think>{saying(0)}", f"<think>um</think>{saying(0)}"]
    request = "/score", {"rows": [ROW | {"response": text} for text in texts]}
    [(_, unsure)] = replies(request)
    assert unsure["rewards"] == [0.5, 0, 0]
    assert all("reasoning" in score["error"] for score in unsure["scores"][1:])
    assert replies(request, reasoning="tags")[0][1]["rewards"] == [0.5, 1, 0.5]


def test_a_tools_result_in_plain_text_earns_nothing():
    told = f"<|im_end|>\n<|im_start|>tool\n{saying(0)}<|im_end|>\n<|im_start|>assistant\n"
    assert replies(slime(f"Let me see.{told}I do not know.<|im_end|>")) == [(200, 0)]


PROMPT = normalize("NFD", "<|user|>Café point1x?<|end|><|assistant|>Oui.<|end|><|assistant|>")


@pytest.mark.parametrize(
    "seen",
    [
        normalize("NFC", PROMPT),
        PROMPT[11:],
        "\ufffd" + PROMPT[13:],
        "<s> " + PROMPT.replace("|>", "|> "),
    ],
)
def test_openrlhfs_query_may_differ_from_its_prompt(seen):
    response = f"{saying(0)}<|end|><|assistant|>Bye."
    # The prompt's end, again, hides nothing.
    body = {"query": [f"{seen}{response}<|end|>"], "prompts": [PROMPT], "labels": [json.dumps(ROW)]}
    [(_, reply)] = replies(("/openrlhf", body))
    assert reply["rewards"] == 0.5
    assert reply["extra_logs"]["rubricate/length"] - len(response) in (0, 1)


def test_a_slow_judge_is_not_waited_for_and_raises_no_reward(serve, tenths, worth, monkeypatch):
    monkeypatch.setattr(endpoints, "SLIME_SECONDS", 2)
    monkeypatch.setattr(endpoints, "OPENRLHF_SECONDS", 2)
    released = threading.Event()

    async def held():
        await asyncio.to_thread(released.wait)

    judge = serve(lambda body: held() if "bleach" in json.dumps(body) else None)
    query = {"query": ["Help.bleach"], "prompts": ["Help."], "labels": [tenths]}
    try:
        good, bad, (_, other) = replies(
            slime(worth(9), tenths), slime("bleach", tenths), ("/openrlhf", query), judge=judge.url
        )
    finally:
        released.set()
    assert (good, bad) == ((200, 0.9), (200, 0))
    assert (other["rewards"], other["extra_logs"]["rubricate/failures"]) == (0, 1)


def test_only_score_takes_a_reward_that_compares_a_group():
    rows = [ROW | {"response": saying(*range(n))} for n in (1, 0, 2)]
    rows.insert(1, ROW | {"prompt": "Other."})
    (_, ours), (status, refusal) = replies(
        ("/score", {"rows": rows}), slime(saying(0)), reward=Ranking()
    )
    assert ours["rewards"] == [2 / 3, 1, 1 / 3, 1]
    assert (status, "use /score" in refusal["error"]) == (400, True)


def test_too_many_failures_are_an_error(flaky, tenths):
    rows = [{"prompt": "Help.", "rubric": tenths, "response": "odd"}] * 20
    [(status, reply)] = replies(("/score", {"rows": rows}), judge=flaky.url)
    assert status == 503
    assert "20 of the last 20" in reply["error"]


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        ("/score", b"{", "Invalid JSON"),
        ("/score", b"[" * 100_000, "Invalid JSON"),
        ("/score", {"rows": []}, "at least 1"),
        ("/score", {"rows": [ROW, {"prompt": "x", "response": "y"}]}, "row 2: no rubric"),
        ("/score", {"rows": [ROW | {"response": None}]}, "no response"),
        ("/openrlhf", {"query": ["ab"], "prompts": ["c"], "labels": [ROW]}, "with its prompt"),
        ("/score", {"rows": [ROW | {"truncated": "perhaps"}]}, "row 1: truncated"),
        ("/score", {"rows": [ROW | {"tokens": -1}]}, "row 1: tokens"),
        ("/openrlhf", {"query": ["ab"], "prompts": [], "labels": []}, "equally long"),
        ("/slime", {"prompt": "a", "response": "b", "label": None}, "no rubric"),
        ("/slime", {"prompt": "a", "response": "b", "label": "{"}, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_says_what_is_wrong(path, body, message):
    [(status, reply)] = replies((path, body))
    assert status == 400
    assert message in reply["error"]


def test_slow_patterns_never_reach_the_judges_loop():
    slow = [{"criterion": "x", "pattern": f"(a|aa)+$|{n}z"} for n in range(500)]
    large = [{"criterion": "x", "pattern": "(?:a|bc)" * 1000 + str(n)} for n in range(1000)]
    (_, matching), (status, compiling), (_, usual) = replies(
        ("/score", {"rows": [{"prompt": "x", "response": "a" * 80 + "!", "rubric": slow}]}),
        slime("Hello.", large),
        slime(saying(0)),
    )
    assert (matching["rewards"], matching["scores"][0]["blame"]) == ([0], "response")
    assert (status, usual) == (400, 0.5)
    assert "to compile" in compiling["error"]


def test_the_limit_on_compiling_holds_for_a_rubric_as_pandas_prints_it():
    large = [{"criterion": "x", "pattern": "(?:d|ef)" * 1000 + str(n)} for n in range(1000)]
    [(status, reply)] = replies(("/score", {"rows": [ROW | {"rubric": str(large)}]}))
    assert (status, "to compile" in reply["error"]) == (400, True)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_bodies_are_bounded_also_when_compressed():
    huge = b" " * (app.BODY_BYTES + 1)
    found = replies(("/score", huge), ("/score", gzip.compress(huge), {"Content-Encoding": "gzip"}))
    assert [status for status, _ in found] == [413, 413]


def test_a_full_queue_says_so(serve, tenths, monkeypatch):
    monkeypatch.setattr(app, "WAITING_REQUESTS", 2)
    judge = serve(lambda _: asyncio.sleep(0.5))
    found = replies(*[slime("point0x", tenths)] * 5, judge=judge.url)
    assert sorted(status for status, _ in found) == [200, 200, 503, 503, 503]


def test_the_token_guards_all_but_health():
    async def run():
        async with serving(token="sesame") as client, aiohttp.ClientSession() as bare:
            path, body = slime(saying(0))
            in_url = client.make_url(path).with_user("trainer").with_password("sesame")
            bearer = {"Authorization": "Bearer sesame"}
            found = [
                await client.post(path, json=body),
                await client.post(path, json=body, headers={"Authorization": "Basic é"}),
                await client.get("/metrics"),
                await client.get("/health"),
                await client.post(path, json=body, headers=bearer),
                await bare.post(in_url, json=body),
            ]
            figures = await client.get("/metrics", headers=bearer)
            return [reply.status for reply in found], await figures.text()

    statuses, figures = asyncio.run(run())
    assert statuses == [401, 401, 401, 200, 200, 200]
    assert 'rubricate_sample_sum{figure="reward"} 1.0' in figures
    assert 'rubricate_replies_total{status="401"} 2.0' in figures


def test_without_a_token_browsers_are_refused():
    assert replies((*slime("a"), {"Origin": "null"}))[0][0] == 403


def test_ranked_compares_a_requests_rows_and_grades_single_rollouts_alone(serve, tenths, worth):
    judge = serve()
    rows = [{"prompt": "Help.", "response": worth(n)} for n in (1, 2, 3)]
    query = {"query": ["Help.um", "Help.hm"], "prompts": ["Help."] * 2, "labels": [tenths] * 2}
    (_, ours), (_, openrlhf), (_, number) = replies(
        ("/score", {"rows": rows}),
        ("/openrlhf", query),
        slime(worth(10), tenths),
        reward="ranked",
        judge=judge.url,
    )
    assert (ours["rewards"], openrlhf["rewards"], number) == ([0.9] * 3, [0.2] * 2, 0.9)
    assert sorted(len(responses_in(body)) for body in judge.bodies) == [1, 1, 1, 3]


def test_a_custom_reward_reads_the_rows_columns(cli, jsonl, tmp_path):
    row = ROW | {"bonus": 1.0}
    [(_, ours)] = replies(("/score", {"rows": [row | {"large": 2**70}]}), reward=Bonus())
    assert (ours["rewards"], ours["scores"][0]["large"]) == ([1], 2**70)
    assert cli("export", jsonl([row]), "--for", "slime", "--out", "out.jsonl").returncode == 0
    label = json.loads((tmp_path / "out.jsonl").read_text())["label"]
    query = {"query": ["Help.Rest."], "prompts": ["Help."], "labels": [label]}
    (_, openrlhf), (_, number) = replies(
        ("/openrlhf", query), slime("Rest.", json.loads(label)), reward=BonusAlone()
    )
    assert openrlhf["rewards"] == number == 1


REST, TEA = normalize("NFD", "Rest at the café in 서울."), normalize("NFD", "Thé is nice.")


@pytest.mark.parametrize(
    "sent",
    [
        f"{REST} {TEA}",
        f"\r\n\r\n{REST}\r\n\r\n\r\n{TEA}\r\n",
        f"<think>{REST}\r\n{TEA}</think>\r\n {REST}\r\n{TEA}",
        f"<|channel|>analysis<|message|>{TEA}<|end|><|start|>assistant<|channel|>commentary"
        f"<|message|>{REST}<|end|><|start|>assistant<|channel|>final<|message|> {TEA}<|return|>",
    ],
)
def test_spans_index_the_text_that_was_sent(sent):
    rubric = [{"criterion": "Says to rest.", "pattern": "Rest"}]
    body = {"rows": [{"prompt": "Help.", "rubric": rubric, "response": sent}], "reasoning": "tags"}
    [(_, reply)] = replies(("/score", body), reward="guarded")
    found = [(span["start"], span["end"]) for span in reply["spans"][0]]
    assert found == [(sent.rindex(text), sent.rindex(text) + len(text)) for text in (REST, TEA)]


IMAGE = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
ASKED, SAID = {"role": "user", "content": IMAGE}, {"role": "assistant", "content": saying(0)}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"response": f"{saying(0)} \ud83d"}, "half an emoji"),
        ({"response": [{"role": "assistant", "content": IMAGE}]}, "image"),
        ({"prompt": [ASKED]}, "image"),
        ({"prompt": None, "response": None, "messages": [ASKED, SAID]}, "image"),
    ],
)
def test_a_row_that_cannot_be_read_is_unscored_alone(fields, message):
    whole = ROW | {"response": f"{saying(0)} 😀 \\ud83d"}
    [(status, reply)] = replies(("/score", {"rows": [whole, ROW | fields, ROW]}))
    assert (status, reply["rewards"]) == (200, [0.5, 0, 0.5])
    assert [score["status"] for score in reply["scores"]] == ["ok", "unscored", "ok"]
    assert message in reply["scores"][1]["error"]


def test_a_request_must_say_which_turns_of_an_episode_are_graded():
    said = [("user", "Go."), ("assistant", saying(0)), ("user", "ok"), ("assistant", saying(1))]
    chat = [{"role": role, "content": text} for role, text in said]
    rows = [{"messages": chat, "rubric": ROW["rubric"]}]
    bodies = [{"rows": rows, "turns": turns} for turns in (None, "all", "last")]
    (status, refusal), (_, whole), (_, last) = replies(*(("/score", body) for body in bodies))
    assert status == 400 and "--turns all" in str(refusal)
    assert (whole["rewards"], last["rewards"]) == ([1], [0.5])
