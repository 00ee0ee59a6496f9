"""Tiny random models of the families in use now. Each has more embedding rows than its tokenizer has tokens."""

import torch
import transformers as tf
from tiny import DECODER, tokenizers
from tokenizers.processors import TemplateProcessing

SHARED = DECODER | {"hidden_size": 32, "tie_word_embeddings": True}
WINDOWED = {"head_dim": 16, "sliding_window": 4}
LLAMA3_ROPE = {
    **{"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0},
    "original_max_position_embeddings": 16,
}
FAMILIES = {
    "llama3": (tf.LlamaConfig, {"rope_parameters": LLAMA3_ROPE}),
    "qwen2": (tf.Qwen2Config, {}),
    "qwen3": (tf.Qwen3Config, {"head_dim": 8}),
    "gemma2": (tf.Gemma2Config, WINDOWED | {"final_logit_softcapping": 3.0}),
    "gemma3": (tf.Gemma3TextConfig, WINDOWED | {"layer_types": ["sliding_attention", "full_attention"]}),
    "mistral": (tf.MistralConfig, {"sliding_window": 4}),
    "phi3": (tf.Phi3Config, {}),
    "smollm3": (tf.SmolLM3Config, {"no_rope_layer_interval": 2}),
    "granite": (tf.GraniteConfig, {"logits_scaling": 4.0, "embedding_multiplier": 3.0, "attention_multiplier": 0.2}),
    "granite4": (
        tf.GraniteMoeHybridConfig,
        {"layer_types": ["attention"] * 2, "num_local_experts": 0, "num_experts_per_tok": 0, "mamba_n_heads": 4}
        | {"shared_intermediate_size": 32, "position_embedding_type": "rope", "attention_multiplier": 0.2},
    ),
    "cohere": (tf.CohereConfig, {"logit_scale": 0.25}),
    "olmo2": (tf.Olmo2Config, {}),
    "mixtral": (tf.MixtralConfig, {"num_local_experts": 4, "num_experts_per_tok": 2}),
    "jamba": (
        tf.JambaConfig,
        {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1, "use_mamba_kernels": False},
    ),
}
HYBRID = "jamba"
PADDING_ROWS = 150


def build(name, folder, auto_class=tf.AutoModelForCausalLM, **changes):
    """Like Llama's and Gemma's, its tokenizer puts a start token before every text."""
    kind, settings = FAMILIES[name]
    tokenizer = tokenizers()[0]
    tf.PreTrainedTokenizerFast(
        tokenizer_object=_with_start(tokenizer), bos_token=tokenizer.eos_token, eos_token=tokenizer.eos_token
    ).save_pretrained(folder)
    torch.manual_seed(0)
    config = kind(vocab_size=len(tokenizer) + PADDING_ROWS, **SHARED | settings | changes)
    auto_class.from_config(config).save_pretrained(folder)
    return str(folder)


def _with_start(tokenizer):
    backend = tokenizer.backend_tokenizer
    backend.post_processor = TemplateProcessing(single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)])
    return backend
