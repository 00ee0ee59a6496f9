"""A causal language model, split into its body and its output head."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from dabexp.checkpoints import Checkpoint, Served
from dabexp.engine.attention import SHORT_ATTENTION
from dabexp.engine.borrowed import Borrowed, hook_ids, remembered
from dabexp.engine.hardware import attention_kernels
from dabexp.engine.packed import Int8Linear, frozen_linear, multiplied_weights
from dabexp.engine.weights import load_tokenizer, load_weights
from dabexp.errors import UnsupportedError

_ROWS_AT_ONCE = 8192  # of a table, where a whole one in fp32 would take gigabytes


class LanguageModel:
    def __init__(self, model: Any, checkpoint: Checkpoint, precision: torch.dtype | None = None) -> None:
        self.model, self.checkpoint = model, checkpoint
        self.tokenizer = load_tokenizer(checkpoint)
        self.whole = checkpoint.whole if isinstance(checkpoint, Borrowed) else model
        self.device: torch.device = checkpoint.device if isinstance(checkpoint, Borrowed) else model.device
        self.dtype: torch.dtype = model.dtype
        self.precision = precision or self.dtype  # of its linear layers; the models that steer it take the same
        self.config = model.config.get_text_config()
        self.reads_pools: bool = self.config._attn_implementation == SHORT_ATTENTION
        head, embedding = model.get_output_embeddings(), model.get_input_embeddings()
        self.vocabulary_size: int = head.out_features
        self.width: int = head.in_features
        self.weights: int = multiplied_weights(model.base_model) + self.vocabulary_size * self.width
        # A head that is adapted, hooked, quantised or offloaded is more than its weights, and so must be called.
        self._plain_head = _is_plain(head, nn.Linear)
        self._head_is_table = False
        if self._plain_head:
            self._centre_head(head, embedding)
        self._cap: float | None = getattr(self.config, "final_logit_softcapping", None)
        # Cohere multiplies its logits by a constant, and Granite divides them by one.
        self._scale = (getattr(self.config, "logit_scale", None) or 1) / (
            getattr(self.config, "logits_scaling", None) or 1
        )
        # transformers is renaming this argument, family by family.
        arguments = inspect.signature(model.base_model.forward).parameters
        self._cache_argument = "cache" if "cache" in arguments else "past_key_values"

    def _centre_head(self, head: Any, embedding: Any) -> None:
        """Splits the head into its mean logit, in fp32, and the rest.

        GPT-2 small's logits sit near -94, where bf16 has steps of 0.5. Centred, they keep their differences.
        """
        self._mean_weight = head.weight.mean(0, dtype=torch.float32)
        self._mean_bias = 0.0 if head.bias is None else head.bias.float().mean()
        is_int8 = self.precision == torch.int8
        self._centred_head = self._centred(head.weight, head.bias, self._typical_state() if is_int8 else None)
        tied = _is_plain(embedding, nn.Embedding) and head.weight.data_ptr() == embedding.weight.data_ptr()
        self._head_is_table = tied and head.bias is None and not is_int8

    @cached_property
    def table(self) -> Tensor:  # [vocabulary, width], fp32
        """Each token's input embedding."""
        embed = self.model.get_input_embeddings()
        if _is_plain(embed, nn.Embedding):
            return embed.weight[: self.vocabulary_size].float()
        return embed(torch.arange(self.vocabulary_size, device=self.device)).float()

    @cached_property
    def _centred_table(self) -> Callable[[Tensor], Tensor]:
        return self._centred_head if self._head_is_table else self._centred(self.table, None)

    def _typical_state(self) -> Tensor:  # -> [width]
        """The size of each entry of a final state. In GPT-2 a few are hundreds of times the rest, whatever the text."""
        ids = torch.linspace(0, min(self.vocabulary_size - 1, 5000), 48, device=self.device).long()
        return self.model.base_model(input_ids=ids[None])[0][0, 1:].square().mean(0).sqrt()

    def _centred(
        self, weight: Tensor, bias: Tensor | None, typical: Tensor | None = None
    ) -> Callable[[Tensor], Tensor]:
        """The linear layer, less the mean of its outputs. A borrowed one is read in place, unless that would round."""
        if isinstance(self.checkpoint, Borrowed) and self.dtype.itemsize >= 4:
            return partial(_less_mean, weight.detach().to(self.dtype), None if bias is None else bias.detach())
        bias = None if bias is None else (bias.float() - bias.float().mean()).to(self.dtype)
        mean = weight.mean(0, dtype=torch.float32)
        weight = torch.cat([(rows - mean).to(self.dtype) for rows in weight.split(_ROWS_AT_ONCE)])
        return frozen_linear(weight, bias) if typical is None else Int8Linear(weight, bias, typical)

    def similarities(self, vectors: Tensor) -> Tensor:  # [..., width] -> [..., vocabulary]
        """Dot products with every row of `table`, less their mean."""
        return self._centred_table(vectors.to(self.dtype)).float()

    def hidden(self, inputs: Tensor, mask: Tensor, cache: Any = None, **extra: Any) -> Tensor:
        """Final states [rows, new, width] for new ids or embeddings. `mask` covers cached and new positions."""
        positions = (mask.cumsum(1) - 1).clamp_min(0)[:, -inputs.shape[1] :]
        return self.forward(inputs, mask, positions, cache, **extra)

    def forward(
        self, inputs: Tensor, mask: Tensor | dict[str, Tensor], positions: Tensor, cache: Any, **extra: Any
    ) -> Tensor:
        extra |= {"inputs_embeds": inputs.to(self.dtype)} if inputs.is_floating_point() else {"input_ids": inputs}
        extra |= {"use_cache": cache is not None, self._cache_argument: cache}
        with attention_kernels(self.device):
            return self.model.base_model(attention_mask=mask, position_ids=positions, **extra)[0].to(self.device)

    @cached_property
    def layers(self) -> nn.ModuleList:
        lists = (module for module in self.model.base_model.modules() if isinstance(module, nn.ModuleList))
        return next(modules for modules in lists if len(modules) == self.config.num_hidden_layers)

    def layer_states(self, ids: Tensor) -> list[Tensor]:  # [rows, length] -> [rows, length, width] each
        """What each layer puts out. transformers' `hidden_states` has the last one normalised."""
        states: list[Tensor] = []

        def record(module: Any, arguments: Any, output: Any) -> None:
            states.append(output[0] if isinstance(output, tuple) else output)

        with ExitStack() as hooks:
            for layer in self.layers:
                hooks.enter_context(layer.register_forward_hook(record))
            self.hidden(ids, torch.ones_like(ids))
        return states

    @contextmanager
    def shifted(self, layer: int, vector: Tensor) -> Iterator[None]:  # vector: [width]
        """For `Engine.shifted`. Position 0 is left alone: its state is far larger than the rest."""
        shift: list[Tensor] = []

        def mask_first_position(module: Any, arguments: Any, options: dict[str, Any]) -> None:
            shift[:] = [((options["position_ids"] > 0)[..., None] * vector).to(self.dtype)]

        def add(module: Any, arguments: Any, output: Any) -> Any:
            return (output[0] + shift[0], *output[1:]) if isinstance(output, tuple) else output + shift[0]

        with (
            self.model.base_model.register_forward_pre_hook(mask_first_position, with_kwargs=True),
            self.layers[layer].register_forward_hook(add),
        ):
            yield

    def logits(self, hidden: Tensor, centred: bool) -> Tensor:  # [..., width] -> [..., vocabulary], fp32
        if not self._plain_head:
            logits = self.called_head(hidden)
            return logits - logits.mean(-1, keepdim=True) if centred else logits
        logits = self._centred_head(hidden.to(self.dtype)).float()
        if self._cap or not centred:
            logits = logits + (hidden.float() @ self._mean_weight + self._mean_bias)[..., None]
        logits = self._scaled_and_capped(logits)
        return logits - logits.mean(-1, keepdim=True) if centred and self._cap else logits

    def called_head(self, hidden: Tensor) -> Tensor:  # [..., width] -> [..., vocabulary], fp32
        """The logits from calling the head's module, with its input shaped as `generate` shapes it."""
        logits = self.model.get_output_embeddings()(hidden.to(self.dtype).reshape(-1, 1, self.width))
        return self._scaled_and_capped(logits.to(self.device, torch.float32)).view(*hidden.shape[:-1], -1)

    def logit_of(self, hidden: Tensor, embeddings: Tensor, tokens: Tensor) -> Tensor:  # [..., width] twice -> [...]
        """With tied embeddings, each token's logit as a function of its row of `table`."""
        head = self.model.get_output_embeddings()
        products = (hidden.float() * embeddings).sum(-1) / self._table_scale
        return self._scaled_and_capped(products if head.bias is None else products + head.bias[tokens])

    @cached_property
    def _table_scale(self) -> Tensor:
        """Gemma scales the embeddings that it reads, and not those of its head."""
        head = self.model.get_output_embeddings()
        if not (self._plain_head and torch.equal(self.table[:64].sign(), head.weight[:64].float().sign())):
            raise UnsupportedError(f"This method needs a plain tied head, and {self.checkpoint.name}'s is not.")
        return self.table[:64].norm() / head.weight[:64].float().norm()

    def _scaled_and_capped(self, logits: Tensor) -> Tensor:
        logits = logits if self._scale == 1 else logits * self._scale
        return self._cap * torch.tanh(logits / self._cap) if self._cap else logits

    def plain_logits(self, ids: Tensor, last: int = 0) -> Tensor:  # [rows, length] -> [rows, last or all, vocabulary]
        """The logits of a plain forward pass with no cache, which every family supports. Pad on the right."""
        with attention_kernels(self.device):
            outputs = self.whole(
                input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False, logits_to_keep=last
            )
        return outputs.logits[:, -(last or ids.shape[1]) :].to(self.device, torch.float32)


def _is_plain(module: nn.Module, kind: type) -> bool:
    """Some libraries quantise a layer by giving its weight a class of their own."""
    weight: Any = module.weight if type(module) is kind and not hook_ids(module) else None
    return weight is not None and type(weight.detach()) is type(torch.empty(0, device=weight.device))


def _less_mean(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    outputs = nn.functional.linear(inputs, weight, bias)
    return outputs - outputs.mean(-1, keepdim=True)


@remembered(3)  # a generator, a judge and a right-to-left model
def load_language_model(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> LanguageModel:
    if isinstance(checkpoint, Served):
        return checkpoint.server.model(checkpoint, device, dtype)
    model = load_weights(transformers.AutoModelForCausalLM, checkpoint, device, dtype)
    return LanguageModel(model, checkpoint, dtype)
