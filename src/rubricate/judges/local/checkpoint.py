"""Find a model's files, and load them in the precision that suits this machine."""

import json
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rubricate.errors import InputError, JudgeUnavailable, needs_extra

if TYPE_CHECKING:
    import torch

_SAMPLED_BYTES = 2**20


@dataclass(frozen=True)
class Checkpoint:
    name: str
    """A name on the Hub, or a folder's absolute path."""
    revision: str
    """The Hub's commit, or a digest of the folder."""
    config: dict[str, Any]

    @property
    def entailment_label(self) -> int | None:
        labels = self.config.get("id2label") or {}
        found = [int(i) for i, label in labels.items() if label.lower().startswith("entail")]
        return found[0] if found else None

    @property
    def is_causal(self) -> bool:
        endings = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
        names = self.config.get("architectures") or ()
        return not self.config.get("is_encoder_decoder") and any(n.endswith(endings) for n in names)

    def load(self, auto_class: str) -> tuple[Any, Any]:
        """The tokenizer and the model. Neither runs code or pickles from the model's files."""
        import transformers
        from huggingface_hub.utils.tqdm import enable_progress_bars

        device, dtype = placement()
        source = {"revision": self.revision, "trust_remote_code": False}
        # A download is worth a progress bar, and reading the weights from disk is not.
        showed_bars = transformers.logging.is_progress_bar_enabled()
        if showed_bars:
            transformers.logging.disable_progress_bar()  # type: ignore[no-untyped-call]
            enable_progress_bars()
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, **source)
            model, report = getattr(transformers, auto_class).from_pretrained(
                self.name, dtype=dtype, use_safetensors=True, output_loading_info=True, **source
            )
            if report["missing_keys"]:  # They would be filled in at random.
                raise ValueError(f"its files lack the weights {min(report['missing_keys'])}")
            return tokenizer, model.to(device).eval()
        except Exception as error:  # Each library on the way has error classes of its own.
            raise JudgeUnavailable(f"cannot load {self.name}: {_first_line(error)}") from error
        finally:
            if showed_bars:
                transformers.logging.enable_progress_bar()  # type: ignore[no-untyped-call]


def find_checkpoint(model: str, revision: str | None = None) -> Checkpoint:
    """Read the model's config, from the network only if it has never been downloaded."""
    with needs_extra("local", "a local judge or policy"):
        for package in ("torch", "transformers"):
            if not find_spec(package):
                raise ModuleNotFoundError(name=package)
    folder = Path(model).expanduser()
    try:
        if folder.is_dir():
            config = json.loads((folder / "config.json").read_bytes())
            found = Checkpoint(str(folder.resolve()), _digest(folder), config)
        else:
            path = _config_from_hub(model, revision)
            found = Checkpoint(model, path.parent.name, json.loads(path.read_bytes()))
    except Exception as error:  # The Hub's client has error classes of its own.
        raise InputError(
            f"cannot find the model {model}: give its name on the Hugging Face Hub, or a folder "
            f"that has its config.json ({_first_line(error)})"
        ) from None
    if revision not in (None, found.revision):
        raise InputError(f"{model} has changed since this judge was fitted: distill it again")
    return found


def _config_from_hub(model: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(model, "config.json", revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    return Path(hf_hub_download(model, "config.json", revision=revision))


@cache
def placement() -> tuple[str, "torch.dtype"]:
    """The device, and bfloat16 wherever the hardware has it: emulated, it is the slower one.

    Torch's dynamic int8 is not used: it was slower than bfloat16 for one model, and ruined another.
    """
    import torch

    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "cuda", torch.bfloat16 if native else torch.float32
    return "cpu", torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def _digest(folder: Path) -> str:
    """Changes when the model does. Weights are sampled, as reading gigabytes would take long."""
    digest = sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".json", ".jinja", ".model", ".safetensors"):
            with path.open("rb") as file:
                size = path.stat().st_size
                for position in range(0, size, max(_SAMPLED_BYTES, size // 64)):
                    file.seek(position)
                    digest.update(file.read(_SAMPLED_BYTES))
    return digest.hexdigest()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
