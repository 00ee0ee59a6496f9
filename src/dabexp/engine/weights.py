"""Every call to `from_pretrained`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import safetensors
import torch
import transformers
from huggingface_hub import try_to_load_from_cache

from dabexp.checkpoints import Checkpoint, Served
from dabexp.engine.attention import SHORT_ATTENTION
from dabexp.engine.borrowed import Borrowed, remembered
from dabexp.engine.hardware import computed_in, short_of_memory
from dabexp.engine.packed import Int8Linear, PackedLinear, pack_linears
from dabexp.errors import UserError, first_line, require

# Families with plain softmax attention, which call their linear layers and never read or share their weights.
_PLAIN_FAMILIES = {
    *("bert", "distilbert", "roberta", "xlm-roberta"),
    *("gpt2", "granite", "llama", "mistral", "qwen2", "qwen3", "smollm3"),
}
# Later decoders have a few huge activations, and rounding a row of them on one scale zeroes much of the rest.
_INT8_FAMILIES = {"gpt2", "bert", "distilbert", "roberta", "xlm-roberta"}
# In these families, the first position is the one after the padding token's id.
_COUNT_FROM_PADDING = {
    *("roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "camembert", "data2vec-text"),
    *("longformer", "mpnet", "ibert", "luke", "xmod"),
}
_NO_LIMIT = 10**9
_LOAD_ERRORS = OSError, ValueError, RuntimeError, EOFError, ImportError, UnpicklingError, safetensors.SafetensorError


def is_plain(config: Any) -> bool:
    if config.model_type == "granitemoehybrid":  # Granite 4, whose dense models have this type too
        return not config.num_local_experts and set(config.layer_types) == {"full_attention"}
    return config.model_type in _PLAIN_FAMILIES


@contextmanager
def quiet_transformers() -> Iterator[None]:
    logging = transformers.utils.logging
    verbosity, hook = logging.get_verbosity(), logging.set_tqdm_hook(_without_bar)
    logging.set_verbosity_error()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


@contextmanager
def quiet_loading(name: str) -> Iterator[None]:
    """Silences transformers' load reports, and shortens its errors."""
    # For a model with .bin weights alone, transformers would ask the Hub to convert them.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        with quiet_transformers(), short_of_memory(f"loading {name}"):
            yield
    except _LOAD_ERRORS as error:
        raise UserError(f"The model '{name}' does not load: {first_line(error)}") from None


def require_whole_weights(checkpoint: Checkpoint) -> None:
    """Names the file that is cut short, which transformers' loaders do not."""
    if checkpoint.base is not None:
        require_whole_weights(checkpoint.base)
    config = (
        None
        if checkpoint.local
        else try_to_load_from_cache(checkpoint.source, "config.json", revision=checkpoint.revision)
    )
    folder = Path(config).parent if isinstance(config, str) else Path(checkpoint.source)
    for path in sorted(folder.glob("*.safetensors")):
        try:
            safetensors.safe_open(path, "pt")
        except safetensors.SafetensorError:
            raise UserError(f"{path} is cut short or damaged. Copy or download it again.") from None


def _without_bar(factory: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return factory(*args, **{**kwargs, "disable": True})


@remembered()
def load_config(checkpoint: Checkpoint) -> Any:
    if isinstance(checkpoint, Borrowed):
        return checkpoint.model.config
    if checkpoint.base is not None and not Path(checkpoint.source, "config.json").exists():
        return load_config(checkpoint.base)
    with quiet_loading(checkpoint.name):
        config = transformers.AutoConfig.from_pretrained(**checkpoint.loader_arguments)
    if getattr(config, "activation_function", None) == "gelu_new":
        config.activation_function = "gelu_pytorch_tanh"  # the same function, in one kernel
    return config


@remembered()
def load_tokenizer(checkpoint: Checkpoint) -> Any:
    if isinstance(checkpoint, Borrowed):
        return checkpoint.tokenizer
    if checkpoint.base is not None and not Path(checkpoint.source, "tokenizer_config.json").exists():
        return load_tokenizer(checkpoint.base)
    with quiet_loading(checkpoint.name):
        tokenizer = transformers.AutoTokenizer.from_pretrained(**checkpoint.loader_arguments)
    require(len(tokenizer) > len(tokenizer.all_special_ids), f"The model '{checkpoint.name}' has no tokenizer files.")
    return tokenizer


def load_generation_config(checkpoint: Checkpoint) -> Any:
    """None if the model has none. Chat models name their end of turn in it."""
    if isinstance(checkpoint, Borrowed):
        return getattr(checkpoint.model, "generation_config", None)
    try:
        return transformers.GenerationConfig.from_pretrained(
            checkpoint.source, revision=checkpoint.loader_arguments["revision"]
        )
    except OSError:
        return None


def architectures(checkpoint: Checkpoint) -> list[str]:
    if isinstance(checkpoint, Borrowed):
        return [kind.__name__ for kind in type(checkpoint.model).__mro__]
    return load_config(checkpoint).architectures or []


def context_limit(checkpoint: Checkpoint) -> int:
    """The most tokens that the model can read. A tokenizer often says 512 only because it was copied from BERT's."""
    if isinstance(checkpoint, Served) and checkpoint.server.limit:
        return checkpoint.server.limit
    config = load_config(checkpoint).get_text_config()
    positions = getattr(config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return min(load_tokenizer(checkpoint).model_max_length, _NO_LIMIT)
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":  # one longer row would change the positions of its whole batch
        return rope.get("original_max_position_embeddings") or config.original_max_position_embeddings
    if not getattr(config, "position_biased_input", True):  # DeBERTa, with relative positions alone
        return _NO_LIMIT
    return positions - (config.pad_token_id + 1 if config.model_type in _COUNT_FROM_PADDING else 0)


def is_recurrent(checkpoint: Checkpoint) -> bool:
    """Whether some layer carries a state, in place of keys and values."""
    config = load_config(checkpoint)
    kinds = getattr(config.get_text_config(), "layer_types", None) or []
    stateful = getattr(transformers.MODEL_FOR_CAUSAL_LM_MAPPING.get(type(config), None), "_is_stateful", False)
    return any(not kind.endswith("attention") or "linear" in kind for kind in kinds) if kinds else stateful


def require_causal(checkpoint: Checkpoint, key: str) -> None:
    """transformers would also load BERT as a causal model, with a warning, and it would write nonsense."""
    config = load_config(checkpoint)
    has_other_head = any(name.endswith(("ForMaskedLM", "Classification")) for name in architectures(checkpoint))
    if isinstance(checkpoint, Borrowed):
        writes = checkpoint.model.get_output_embeddings() is not None
    elif isinstance(checkpoint, Served):  # its server runs it, so transformers needs no class for it
        writes = True
    else:
        writes = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    require(
        writes and not has_other_head and not config.is_encoder_decoder,
        f"{key}={checkpoint.name} is not a causal language model.",
    )


def require_precision(checkpoint: Checkpoint, dtype: torch.dtype) -> None:
    if dtype != torch.int8 or isinstance(checkpoint, Served):
        return
    require(
        load_config(checkpoint).model_type in _INT8_FAMILIES,
        f"precision=int8 serves GPT-2 and classifiers of BERT's kind, and {checkpoint.name} is neither. "
        "Take bf16 or fp32, or run a quantised model on a llama.cpp server: see model.url or dabexp.Model.connect.",
    )


def load_weights(auto_class: Any, checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> Any:
    """A frozen model, with its adapter merged in. `auto_class` is one of transformers' AutoModelFor…"""
    if isinstance(checkpoint, Borrowed):
        found = checkpoint.device
        require(
            (found.type, found.index or 0) == (device.type, device.index or 0),
            f"{checkpoint.name} is on {found}, and the language model on {device}. Put both on one device.",
        )
        return checkpoint.model
    require_precision(checkpoint, dtype)
    require_whole_weights(checkpoint)
    model = _read_model(auto_class, checkpoint, computed_in(dtype))
    with short_of_memory(f"loading {checkpoint.name}"):
        model = model.to(device).eval().requires_grad_(False)
        if device.type == "cpu" and is_plain(model.config) and not hasattr(model, "hf_quantizer"):
            pack_linears(model, Int8Linear if dtype == torch.int8 else PackedLinear)
            model.set_attn_implementation(SHORT_ATTENTION)
    return model


def _read_model(auto_class: Any, checkpoint: Checkpoint, dtype: torch.dtype) -> Any:
    """Refuses a model that lacks weights, which transformers would fill at random."""
    with quiet_loading(checkpoint.name):
        model, report = auto_class.from_pretrained(
            **(checkpoint.base or checkpoint).loader_arguments,
            config=load_config(checkpoint),
            dtype=dtype if checkpoint.base is None else torch.float32,  # merge first, then round
            output_loading_info=True,
        )
        untrained = sorted(report["missing_keys"])
        if checkpoint.base is not None:
            import peft

            adapted = peft.PeftModel.from_pretrained(model, checkpoint.source, torch_device="cpu")
            saved = getattr(adapted.peft_config["default"], "modules_to_save", None) or []
            untrained = [key for key in untrained if not any(name in key.split(".") for name in saved)]
            model = _merged(adapted, checkpoint.name).to(dtype)
    require(
        not untrained,
        f"'{checkpoint.name}' was not trained as a {type(model).__name__}: it has no {', '.join(untrained[:2])}.",
    )
    return model


@torch.no_grad()
def _merged(adapted: Any, name: str) -> Any:
    """The model with its adapter merged in, if that leaves its logits as they were."""
    refusal = f"The adapter {name} cannot be merged into its model. Load it with peft, and give it to dabexp.Model."
    require(not adapted.active_peft_config.is_prompt_learning, refusal)
    _untie_if_adapted(adapted)
    ids = torch.tensor([[5, 6, 7]])
    expected = adapted.eval()(input_ids=ids).logits
    merged = adapted.merge_and_unload()
    require((merged(input_ids=ids).logits - expected).norm() <= 1e-3 * (1 + expected.norm()), refusal)
    return merged


def _untie_if_adapted(adapted: Any) -> None:
    """While the head and the input embeddings share their weights, an adapter merged into one would change both."""
    head = adapted.get_output_embeddings()
    if head is None:
        return
    embedding = adapted.get_input_embeddings()
    base_head, base_embedding = (getattr(layer, "base_layer", layer) for layer in (head, embedding))
    has_adapter = base_head is not head or base_embedding is not embedding
    if has_adapter and base_head.weight is base_embedding.weight:
        base_head.weight = torch.nn.Parameter(base_head.weight.clone())


@remembered(3)
def load_encoder(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> Any:
    """A model's body, for its hidden states."""
    require_whole_weights(checkpoint)
    with quiet_loading(checkpoint.name):
        model = transformers.AutoModel.from_pretrained(**checkpoint.loader_arguments, dtype=computed_in(dtype))
    return model.to(device).eval().requires_grad_(False)
