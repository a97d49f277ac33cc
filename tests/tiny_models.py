"""Models with random weights, small enough to build in a test."""

import string

CHAT = (
    "{% for m in messages %}<|turn|>{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>{% endif %}"
)
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "max_position_embeddings": 2048,
    "initializer_range": 0.15,  # Large enough that a leak between questions shows.
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
ARCHITECTURES = {
    "llama": {},
    "qwen3": {},
    "mistral": {"sliding_window": 24},
    "gemma3_text": {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": {
        "layer_types": ["linear_attention", "full_attention"],
        "linear_key_head_dim": 8,
        "linear_value_head_dim": 8,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 2,
    },
}


def _tokenizer(words):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    tokens = ["<pad>", "<|turn|>", "<|end|>", "<unk>", *words]
    core = Tokenizer(models.WordLevel({token: i for i, token in enumerate(tokens)}, "<unk>"))
    core.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Whitespace(), pre_tokenizers.Digits(individual_digits=True)]
    )
    core.post_processor = processors.TemplateProcessing(
        single="<|turn|> $A <|end|>",
        pair="<|turn|> $A <|end|> $B <|end|>",
        special_tokens=[("<|turn|>", 1), ("<|end|>", 2)],
    )
    names = {"pad_token": 0, "bos_token": 1, "eos_token": 2, "unk_token": 3}
    return PreTrainedTokenizerFast(
        tokenizer_object=core, chat_template=CHAT, **{name: tokens[i] for name, i in names.items()}
    )


def causal(folder, architecture="llama", words=("Yes", "No", "yes", "no", *"0123ab"), **changes):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    tokenizer = _tokenizer(words)
    settings = SIZES | ARCHITECTURES[architecture] | changes
    config = AutoConfig.for_model(architecture, vocab_size=len(tokenizer), **settings)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def entailment(folder, labels=("contradiction", "entailment")):
    import torch
    from transformers import BertConfig, BertForSequenceClassification

    torch.manual_seed(0)
    tokenizer = _tokenizer(string.ascii_lowercase)
    sizes = SIZES | {"max_position_embeddings": 128}
    config = BertConfig(vocab_size=len(tokenizer), id2label=dict(enumerate(labels)), **sizes)
    BertForSequenceClassification(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)
