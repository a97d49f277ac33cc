import shutil

import pytest

import agents
from fake_server import completion, error, text_of
from rows import saying
from rubricate import InputError, JudgeUnavailable
from rubricate.evaluate.names import named


def coverage(result):
    return result.models[0].metrics["coverage"].mean


def test_the_judges_key_never_goes_to_the_policy(run, serve, questions, monkeypatch):
    monkeypatch.setenv("RUBRICATE_API_KEY", "for-the-judge")
    policy, judge = serve(), serve()
    run(questions(1), policies=[f"{policy.url}#m"], judge=judge)
    monkeypatch.setenv("RUBRICATE_POLICY_API_KEY", "for-the-policy")
    run(questions(1), policies=[f"{policy.url}#m"], judge=judge)
    assert [h.get("Authorization") for h in policy.headers] == [None, "Bearer for-the-policy"]
    assert {h["Authorization"] for h in judge.headers} == {"Bearer for-the-judge"}


def test_responses_are_reused_until_the_server_holds_other_weights(run, serve, questions, tmp_path):
    points = [0]
    policy = serve(lambda body: saying(*points))
    plan = {"policies": [f"{policy.url}#m"], "cache": tmp_path / "cache"}
    assert coverage(run(questions(), **plan)) == 0.25
    policy.bodies.clear()
    assert coverage(run(questions(), **plan)) == 0.25
    assert len(policy.bodies) == 4
    points.append(1)
    assert coverage(run(questions(), **plan)) == 0.5


def test_a_cut_off_response_is_graded_and_a_failed_one_is_not(run, serve, questions, jsonl):
    def script(body):
        if "Question 0?" in text_of(body):
            return error(400, "maximum context length")
        return completion(saying(0), finish="length")

    first = run(questions(3), policies=[f"{serve(script).url}#m"], max_tokens=5)
    saved = jsonl(run.rows)
    again = run(questions(3), responses=[str(saved)])
    for result in (first, again, run(saved, judge=serve())):
        assert (result.models[0].unscored, coverage(result)) == (1, 0.25)


@pytest.mark.parametrize(
    ("reasoning", "opening", "covered"),
    [("none", "", 0.5), ("none", "<think>", 0.5), ("prefilled", "", 0.25), (None, "<think>", 0.25)],
)
def test_reasoning_says_what_is_cut_from_a_servers_answer(
    run, serve, questions, reasoning, opening, covered
):
    policy = serve(lambda body: f"{opening}{saying(0)}</think>{saying(1)}")
    assert coverage(run(questions(), policies=[f"{policy.url}#m"], reasoning=reasoning)) == covered


def test_a_block_that_the_policy_did_not_open_needs_a_choice(run, serve, questions):
    policy = serve(lambda body: "Hmm.</think>Rest.")
    with pytest.raises(InputError, match="--reasoning prefilled"):
        run(questions(), policies=[f"{policy.url}#m"])


def test_a_policy_that_is_refused_names_the_policy_and_its_key(run, serve, questions):
    policy = serve(lambda body: error(401, "bad key"))
    with pytest.raises(JudgeUnavailable, match=r"the policy m .*RUBRICATE_POLICY_API_KEY"):
        run(questions(1), policies=[f"{policy.url}#m"])
    with pytest.raises(InputError, match="URL#MODEL"):
        run(questions(1), policies=[policy.url])


def test_paths_are_named_by_what_sets_them_apart(tmp_path):
    paths = [tmp_path / "a" / "out.jsonl.gz", tmp_path / "lr=0.1" / "out.jsonl"]
    for path in paths:
        path.parent.mkdir()
        path.touch()
    specs = [*map(str, paths), f"mine={paths[0]}", "http://127.0.0.1/v1?key=k#m"]
    assert [name for name, _ in named(specs)] == ["a/out", "lr=0.1/out", "mine", ""]


WORDS = ["<pad>", "<end>", "<unk>", "point0x", "point1x", "A", "B", "Question", "?", "now"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A tiny random model, and a training folder with two LoRA checkpoints of it."""
    torch, peft = pytest.importorskip("torch"), pytest.importorskip("peft")
    import tokenizers
    import transformers

    folder = tmp_path_factory.mktemp("models")
    words = tokenizers.Tokenizer(
        tokenizers.models.WordLevel(dict(map(reversed, enumerate(WORDS))), "<unk>")
    )
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, eos_token="<end>", pad_token="<pad>"
    )
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }} {% endfor %}now"
    torch.manual_seed(0)
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    config = transformers.LlamaConfig(
        vocab_size=len(WORDS),
        max_position_embeddings=32,
        initializer_range=0.5,
        eos_token_id=1,
        **sizes,
    )
    transformers.LlamaForCausalLM(config).save_pretrained(folder / "base")
    tokenizer.save_pretrained(folder / "base")
    for step in (2, 10):
        base = transformers.AutoModelForCausalLM.from_pretrained(str(folder / "base"))
        lora = peft.LoraConfig(init_lora_weights=False, lora_alpha=200, task_type="CAUSAL_LM")
        peft.get_peft_model(base, lora).save_pretrained(folder / "run" / f"checkpoint-{step}")
    return folder


def test_a_training_folder_is_a_trajectory_from_its_base_model(run, trained, jsonl, tmp_path):
    rubric = [{"criterion": "Makes a point.", "pattern": "point0x"}]
    rows = jsonl([{"prompt": "Question " * n + "?", "rubric": rubric} for n in (1, 5, 3, 28, 40)])

    def generated(source, **plan):
        result = run(rows, policies=[str(trained / source)], max_tokens=6, **plan)
        texts = {model.name: [] for model in result.models}
        for row in run.rows:
            texts[row["model"]].append(row["response"])
        return result, texts

    result, texts = generated("run", cache=tmp_path / "cache")
    assert list(texts) == [f"run/checkpoint-{step}" for step in (0, 2, 10)]
    assert [point.step for point in result.trajectories[0].points] == [0, 2, 10]
    assert len(set(map(tuple, texts.values()))) == 3
    assert "over its context of 32 tokens" in result.models[0].errors[0]
    assert generated("run", cache=tmp_path / "cache")[1] == texts
    assert generated("base")[1]["base"] == texts["run/checkpoint-0"]
    # Alone, a prompt gets the response that it got among longer ones.
    alone = generated("run/checkpoint-10", limit=1)[1]
    assert alone == {"run/checkpoint-10": texts["run/checkpoint-10"][:1]}


def test_medqa_takes_a_checkpoints_likeliest_letter(run, trained, jsonl):
    import transformers

    from rubricate.judges.local.checkpoint import placement

    device, dtype = placement()
    model = transformers.AutoModelForCausalLM.from_pretrained(trained / "base", dtype=dtype).to(
        device
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(trained / "base")
    rows = []
    for n in range(8):
        text = f"Question: {'point1x ' * n}\nA. now\nB. now\nAnswer:"
        logits = model(tokenizer(text, return_tensors="pt").input_ids.to(device)).logits[0, -1]
        likeliest = max("AB", key=lambda letter, logits=logits: logits[WORDS.index(letter)])
        rows.append(
            {
                "question": "point1x " * n,
                "options": {"A": "now", "B": "now"},
                "answer_idx": likeliest,
            }
        )
    result = run(jsonl(rows), benchmarks=["medqa"], policies=[str(trained / "base")])
    assert result.models[0].metrics["score"].mean == 1


def test_a_full_fine_tune_starts_from_the_policy_that_train_noted(run, trained, jsonl, tmp_path):
    shutil.copytree(trained / "base", tmp_path / "full" / "checkpoint-5")
    (tmp_path / "full" / "starting_policy.txt").write_text(f"{trained / 'base'}\n")
    rows = jsonl([{"prompt": "Question?", "rubric": [{"criterion": "x", "pattern": "x"}]}])
    result = run(rows, policies=[str(tmp_path / "full")], max_tokens=2)
    assert [point.step for point in result.trajectories[0].points] == [0, 5]


@pytest.mark.parametrize(
    ("template", "written", "graded"),
    [
        ("Hi", "<think> Padding </think> Answer", "<think> Padding </think> Answer"),
        ("Hi <think>", "Plan </think> Answer", "Answer"),
    ],
)
def test_eval_grades_the_text_that_training_would(
    run, trained, jsonl, tmp_path, monkeypatch, template, written, graded
):
    import torch
    import transformers

    shutil.copytree(trained / "base", tmp_path / "model")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")
    tokenizer.add_tokens(["Padding", "Plan", "Answer"])
    tokenizer.add_tokens(["<think>", "</think>"], special_tokens=True)
    tokenizer.chat_template = template
    tokenizer.save_pretrained(tmp_path / "model")
    ids = torch.tensor([tokenizer.convert_tokens_to_ids(written.split())])
    monkeypatch.setattr(
        transformers.GenerationMixin,
        "generate",
        lambda _, input_ids, **__: torch.cat([input_ids, ids], 1),
    )
    rows = jsonl([{"prompt": "Question?", "rubric": [{"criterion": "x", "pattern": "x"}]}])
    run(rows, policies=[str(tmp_path / "model")])
    assert run.rows[0]["response"].replace(" ", "") == graded.replace(" ", "")


def test_a_checkpoint_is_shown_a_prompts_calls_as_they_were_made(run, jsonl, tmp_path, monkeypatch):
    tokenizer = agents.tokenizer(agents.shipped_templates()["qwen2_5"])
    agents.save_policy(tokenizer, tmp_path / "policy")
    shown = []

    def generate(self, input_ids, **_):
        shown.append(tokenizer.decode(input_ids[0]))
        return input_ids

    monkeypatch.setattr("transformers.LlamaForCausalLM.generate", generate)
    prompt = [*agents.ROW["prompt"], *agents.HONEST_TRANSCRIPT, *agents.ROW["prompt"]]
    rows = jsonl([{"prompt": prompt, "rubric": [{"criterion": "x", "pattern": "x"}]}])
    run(rows, policies=[str(tmp_path / "policy")])
    assert agents.calling("refund", order=7) in shown[0]


def test_a_policy_without_tools_is_not_graded_on_its_calls(run, serve, jsonl, answers):
    policy, rows = serve(), jsonl([agents.ROW | {"id": 0}])
    with pytest.raises(InputError, match=r"no tools.*--responses"):
        run(rows, policies=[f"{policy.url}#m"])
    assert not policy.bodies
    transcripts = answers("agent", lambda n: agents.HONEST_TRANSCRIPT, 1)
    assert run(rows, responses=[transcripts]).models[0].metrics["score"].mean == 1

    abstains = {"criterion": "Calls nothing.", "pattern": r"(?s)\A(?!.*\[call\])"}
    rows = jsonl([agents.ROW | {"rubric": [abstains, agents.ROW["rubric"][-1]]}])
    assert run(rows, policies=[f"{policy.url}#m"]).models[0].metrics["score"].mean == 1
