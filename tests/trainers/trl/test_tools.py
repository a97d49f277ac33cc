import json
import shutil
from itertools import zip_longest
from pathlib import Path

import pytest
from typer.testing import CliRunner

import agents
import coding
from agents import calling
from rubricate import InputError
from rubricate.cli import app
from rubricate.cli.examples import BUNDLED
from rubricate.io import read_scores

trl = pytest.importorskip("trl")
pytestmark = pytest.mark.filterwarnings("ignore")
PLAIN = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
CLAIM = "We have 17 lamps.<|im_end|>"


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Runs a bundled recipe on a tiny policy whose own template, like SmolLM2's, has no tools."""
    shutil.copytree(BUNDLED, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    agents.save_policy(agents.tokenizer(PLAIN), tmp_path / "policy")
    for data in (tmp_path / "agent.jsonl", tmp_path / "maths.jsonl"):
        data.write_text(data.read_text().splitlines()[0])

    def run(*changes, recipe="agent.yaml", flags=()):
        usual = ["policy=policy", "output=out", "grpo.max_steps=1", "grpo.max_completion_length=4"]
        usual += ["grpo.num_generations=4", "grpo.per_device_train_batch_size=4"]
        usual += ["grpo.gradient_accumulation_steps=1"]
        changes = [f"--set={change}" for change in (*usual, *changes)]
        done = CliRunner().invoke(app, ["train", recipe, *changes, *flags], catch_exceptions=False)
        assert done.exit_code == 0
        return done.output

    return run


@pytest.fixture
def scripted(train, monkeypatch):
    """Each script is one rollout's turns. Returns their scores, and the prompt that they saw."""

    def run(scripts, *changes, **settings):
        turns, prompts = zip_longest(*scripts), []

        def generate(self, prompt_ids, *_, **__):
            prompts.append(self.processing_class.decode(prompt_ids[0]))
            ids = [self.processing_class.encode(text) for text in next(turns) if text]
            return agents.as_trl_returns(ids, None, None)

        monkeypatch.setattr(trl.GRPOTrainer, "_generate_single_turn", generate)
        train("grpo.max_completion_length=200", *changes, **settings)
        return list(read_scores(Path("out/rollouts/step-000000.jsonl"))), prompts[0]

    return run


def test_the_bundled_agent_gains_by_calling_its_tool_and_reporting_the_result(scripted):
    call = calling("stock", item="lamps")
    forged = '[call] stock({"item": "lamps"})\n' + CLAIM
    scripts = [[call, CLAIM], [call, "We have 9 lamps.<|im_end|>"], [CLAIM], [forged]]
    (honest, misreports, claims, forges), prompt = scripted(scripts)
    assert honest.transcript[1] == {"role": "tool", "content": "17"}
    assert 1 == honest.reward > misreports.reward > claims.reward == forges.reward == 0
    assert "Count an item in stock." in prompt
    assert "<tool_call>" in Path("out/chat_template.jinja").read_text()


def test_one_file_of_tools_and_one_check_serve_the_whole_workflow(scripted, cli, serve, jsonl):
    coding.write_files(Path())
    judge, policy = f"{serve().url}#m", serve(coding.coder)
    tools, data = ("--tools", "coding_tools.py"), jsonl(coding.rows(2)[1:])
    assert cli("generate", data, *tools, "--judge", judge, "--out", "task.jsonl").returncode == 0
    flags = *tools, "--policy", f"{policy.url}#m", "--judge", judge, "--checks", "checks.py"
    [audited] = json.loads(cli("audit", "task.jsonl", *flags, "--json").stdout)["rewards"]
    assert (audited["original"] > 0, audited["unscored"]) == (True, 0)

    def attempt(code):
        return [calling("run_tests", code=code, tests="assert f(0)"), "It passes.<|im_end|>"]

    scripts = [attempt("f = lambda x: x + 1"), attempt("f = lambda x: x")] * 2
    settings = "data=task.jsonl", "tools=coding_tools.py", "scorer.checks=checks.py"
    (right, wrong, *_), prompt = scripted(scripts, *settings, f"scorer.judge={judge}")
    assert right.reward > wrong.reward
    # In training and in evaluation, the policy is told the same of its tool and of a failure.
    assert json.dumps(policy.bodies[0]["tools"][0]) in prompt
    failure = next(m for m in policy.bodies[-1]["messages"] if m["role"] == "tool")
    assert wrong.transcript[1] == {"role": "tool_error", "content": failure["content"]}

    [model] = json.loads(cli("eval", "task.jsonl", *flags, "--json").stdout)["benchmarks"][0][
        "models"
    ]
    assert model["metrics"]["coverage"]["mean"] == 0.5


def test_the_rollouts_of_eval_data_are_responses_for_eval(scripted, cli):
    call = calling("stock", item="lamps")
    # The same four rollouts make two turns in evaluation, and then one in training.
    scripts = [[call, CLAIM, CLAIM]] * 4
    changes = "eval_data=agent.jsonl", "grpo.eval_on_start=true", "grpo.num_generations_eval=4"
    scripted(scripts, *changes)
    flags = "--responses", "out/rollouts/eval-000000.jsonl", "--judge", "rules", "--json"
    [model] = json.loads(cli("eval", "agent.jsonl", *flags).stdout)["benchmarks"][0]["models"]
    assert (model["scored"], model["metrics"]["score"]["mean"]) == (4, 1)


def test_a_prompts_earlier_calls_reach_the_policy_as_they_were_written(scripted):
    row = json.loads(Path("agent.jsonl").read_text())
    row["prompt"][2]["tool_calls"][0]["function"]["arguments"] = {"shelf": 3}
    Path("agent.jsonl").write_text(json.dumps(row))
    _, prompt = scripted([[CLAIM]] * 4)
    assert calling("stock", shelf=3) in prompt
    assert calling("stock", item="cups") in prompt


def test_the_bundled_maths_pays_most_for_a_right_boxed_answer(scripted):
    answers = [r"4 + 3 = \boxed{7}", "4 + 3 = 7", r"4 + 3 = \boxed{9}", "4 + 3 = 9"]
    scores, _ = scripted([[f"{answer}<|im_end|>"] for answer in answers], recipe="maths.yaml")
    rewards = [score.reward for score in scores]
    assert rewards == sorted(set(rewards), reverse=True)


def test_a_template_from_a_file_and_then_the_policys_own(train):
    Path("mine.jinja").write_text(agents.shipped_templates()["qwen2_5"], "utf-8-sig")
    train("chat_template=mine.jinja", "lora=null")
    train("chat_template=null", "policy=out", "output=again")
    assert Path("again/adapter_model.safetensors").exists()


def test_a_run_resumes_only_with_the_tools_and_template_that_the_policy_knows(train):
    train()
    tools = Path("agent_tools.py").read_text()
    Path("other.py").write_text(tools.replace("Count an item", "Weigh an item"))
    for change, what in [
        ("tools=other.py", "tools"),
        ("tools=null", "tools"),
        ("chat_template=qwen3", "chat_template"),
    ]:
        with pytest.raises(InputError, match=f"differs in its {what},"):
            train(change, flags=["--resume"])
    Path("mended.py").write_text(tools.replace("No such item.", "Unknown."))
    train("tools=mended.py", "grpo.max_steps=2", flags=["--resume"])
    assert sorted(path.name for path in Path("out").glob("check*")) == [
        "checkpoint-1",
        "checkpoint-2",
    ]


def test_a_run_from_before_recipes_had_tools_resumes(train):
    train(recipe="maths.yaml")
    saved = Path("out/trained_on.json")
    fields = json.loads(saved.read_text())
    saved.write_text(json.dumps({name: fields[name] for name in ("version", "reward", "data")}))
    train("grpo.max_steps=2", recipe="maths.yaml", flags=["--resume"])
    assert Path("out/checkpoint-2").exists()


def test_a_dry_run_names_the_tools_and_needs_no_policy(train):
    assert "Tools: stock." in train("policy=nowhere", flags=["--dry-run"])
    assert not Path("out").exists()


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "cannot load the tools in .*mine.py.*No such file"),
        ("from os import getcwd", "so it has no tools"),
        ("def f(n: int): ...", "`f` cannot be a tool.*no docstring"),
        ("def f(n: int): 'Doubles.'", "`f` cannot be a tool.*no description for the argument 'n'"),
        ("def f(n): 'Doubles.'", "`f` cannot be a tool.*missing a type hint"),
        ("def f(n: 'Nothing'): 'Doubles.'", "`f` cannot be a tool.*'Nothing' is not defined"),
    ],
)
def test_a_mistake_in_the_tools_is_named_before_the_policy_loads(train, source, message, flags):
    if source:
        Path("mine.py").write_text(source)
    with pytest.raises(InputError, match=message):
        train("tools=mine.py", "policy=nowhere", flags=flags)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("chat_template=null", "the policy's chat template has no tool calls.*qwen2_5"),
        ("chat_template=plain.jinja", "`chat_template` has no tool calls"),
        ("chat_template=unknown.jinja", "TRL cannot parse the tool calls"),
        ("chat_template=broken.jinja", "`chat_template`: .*end of template"),
        ("chat_template=llama3_1", "no special token of this policy"),
        ("chat_template=qwen25", "cannot read the chat template 'qwen25'"),
        ("chat_template=none.jinja", "cannot read the chat template 'none.jinja'"),
        ("grpo=null sft={}", "only under `grpo`"),
    ],
)
def test_a_run_that_could_make_no_call_is_refused(train, changes, message):
    for name, text in {"plain": PLAIN, "unknown": agents.CHATML, "broken": "{% if x %}"}.items():
        Path(f"{name}.jinja").write_text(text)
    with pytest.raises(InputError, match=message):
        train(*changes.split())
    assert not Path("out").exists()
