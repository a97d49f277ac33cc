import pytest

from fake_server import error, section

WORDS = ["<pad>", "<end>", "<unk>", "<think>", "</think>", "Help.", "um", "odd", "doctor."]
WORDS += [f"point{i}x" for i in range(10)]
TEMPLATE = "{% for m in messages %}{{ m.content }} {% endfor %}"


@pytest.fixture
def flaky(serve):
    """A judge whose context `huge` overflows, and that leaves out its answers on the word `odd`,
    which is its own fault."""

    def script(body):
        if "huge" in section(body, "response"):
            return error(400, "This model's maximum context length is 8 tokens.")
        return "{}" if "odd" in section(body, "response") else None

    return serve(script)


@pytest.fixture
def make_tokenizer():
    transformers = pytest.importorskip("transformers")
    from tokenizers import Tokenizer, models, pre_tokenizers

    def make(opening="", **settings):
        words = Tokenizer(models.WordLevel({w: n for n, w in enumerate(WORDS)}, "<unk>"))
        words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        return transformers.PreTrainedTokenizerFast(
            tokenizer_object=words,
            pad_token="<pad>",
            eos_token="<end>",
            chat_template=TEMPLATE + opening,
            **settings,
        )

    return make


@pytest.fixture
def tiny_policy(make_tokenizer, tmp_path):
    """The folder of a one-layer model with random weights."""
    from transformers import LlamaConfig, LlamaForCausalLM, set_seed

    set_seed(0)
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = LlamaConfig(vocab_size=len(WORDS), num_attention_heads=2, eos_token_id=1, **shape)
    LlamaForCausalLM(config).save_pretrained(tmp_path / "policy")
    make_tokenizer().save_pretrained(tmp_path / "policy")
    return tmp_path / "policy"


@pytest.fixture
def tenths():
    """A rubric on which `worth(n)` scores n / 10 under the additive reward."""
    return [{"criterion": f"Says point{i}x"} for i in range(10)]


@pytest.fixture
def worth():
    return lambda n: " ".join(f"point{i}x" for i in range(n))
