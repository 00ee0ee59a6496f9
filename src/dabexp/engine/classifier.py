"""A sequence classifier, and how one number is read from its logits. Constraints and judges share it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor

from dabexp.checkpoints import Checkpoint
from dabexp.engine.borrowed import Borrowed, remembered
from dabexp.engine.chat import Rendered, Template, Turns
from dabexp.engine.hardware import attention_kernels
from dabexp.engine.packed import multiplied_weights
from dabexp.engine.shared_embeddings import share_embeddings
from dabexp.engine.weights import (
    architectures,
    context_limit,
    is_plain,
    load_config,
    load_tokenizer,
    load_weights,
)
from dabexp.errors import require, require_choice

Tokens = tuple[int, ...]
_TOKENS_AT_ONCE = {"cpu": 768, "mps": 4096, "cuda": 8192}  # bounds the memory of a backward pass
_PAD = -1  # in a batch of ids, after a short text


@dataclass(frozen=True)
class Readout:
    """Turns logits into a score. Higher is better, and its sigmoid is the probability of the wanted outcome."""

    index: int
    output: str
    avoid: bool = False

    def __call__(self, logits: Tensor) -> Tensor:  # [rows, labels] -> [rows]
        value = logits[:, self.index].float()
        if self.output == "margin":
            others = torch.cat([logits[:, : self.index], logits[:, self.index + 1 :]], dim=1)
            value = value - others.float().logsumexp(-1)
        return -value if self.avoid else value


def pick_readout(checkpoint: Checkpoint, key: str, label: str | int | None, output: str, avoid: bool) -> Readout:
    """`key` is the config node to name in an error."""
    config = load_config(checkpoint)
    require(
        checkpoint.base or any(name.endswith("SequenceClassification") for name in architectures(checkpoint)),
        f"{key}.name={checkpoint.name} is not a sequence classifier. `dabexp train` can make it one.",
    )
    names = [str(config.id2label[index]) for index in range(config.num_labels)]
    if output == "auto":
        multi_label = config.problem_type == "multi_label_classification"
        output = "sigmoid" if multi_label else "logit" if len(names) == 1 else "margin"
    require_choice(f"{key}.output", output, ["margin", "logit", "sigmoid"])
    require(output != "margin" or len(names) > 1, f"{checkpoint.name} has one output. Set {key}.output=logit.")
    if len(names) == 1 and label is None:
        return Readout(0, output, avoid)
    indices = {str(index): index for index in range(len(names))} | {
        name.casefold(): index for index, name in enumerate(names)
    }
    require(
        str(label).casefold() in indices,
        f"{key}.label={label} is not a label of {checkpoint.name}. Give one of {', '.join(names)}, or its index.",
    )
    return Readout(indices[str(label).casefold()], output, avoid)


class Reader:
    """Turns a prompt and a continuation into a classifier's input. It needs no weights."""

    def __init__(self, checkpoint: Checkpoint, reads: str, chat: bool = False) -> None:
        require_choice("input", reads, ["full", "continuation"])
        self.checkpoint, self.reads = checkpoint, reads
        self.tokenizer, self.limit = load_tokenizer(checkpoint), context_limit(checkpoint)
        self.templated = bool(chat and reads == "full" and self.tokenizer.chat_template)
        self._template = Template(self.tokenizer, checkpoint.name)

    def read(self, prompt: str, continuation: str, history: Turns = ()) -> tuple[Rendered, int]:
        """The input, and where in its text the continuation starts."""
        if self.templated:
            reply = continuation.strip()
            rendered = self._template.render((*history, ("user", prompt), ("assistant", reply)), reply_follows=False)
            return rendered, rendered.text.rfind(reply) - continuation.find(reply)
        # Training texts do not start with a space, and RoBERTa overlooks a first word that does.
        text = continuation.lstrip() if self.reads == "continuation" else prompt + continuation
        encoded = self.tokenizer(text, split_special_tokens=True, return_offsets_mapping=True, verbose=False)
        return Rendered(text, encoded.input_ids, encoded.offset_mapping), len(text) - len(continuation)

    def ids(self, prompt: str, continuation: str, history: Turns = ()) -> Tokens:
        return tuple(self.read(prompt, continuation, history)[0].ids)


def by_length(texts: Sequence[Tokens], device: torch.device) -> Iterator[tuple[list[int], Tensor]]:
    """Row numbers and ids [rows, length], of equal length: with no padding, no text affects another."""
    groups = defaultdict(list)
    for row, ids in enumerate(texts):
        groups[len(ids)].append(row)
    for length, rows in groups.items():
        size = _rows_at_once(length, device)
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            yield part, torch.tensor([texts[row] for row in part], device=device)


def _padded(texts: Sequence[Tokens], device: torch.device) -> Iterator[tuple[list[int], Tensor]]:
    """As `by_length`, in the fewest batches: the longest texts go first, and shorter ones are padded on the right."""
    waiting = sorted(range(len(texts)), key=lambda row: -len(texts[row]))
    while waiting:
        length = len(texts[waiting[0]])
        size = _rows_at_once(length, device)
        rows, waiting = waiting[:size], waiting[size:]
        yield rows, torch.tensor([[*texts[row], *[_PAD] * (length - len(texts[row]))] for row in rows], device=device)


def _rows_at_once(length: int, device: torch.device) -> int:
    return max(_TOKENS_AT_ONCE.get(device.type, _TOKENS_AT_ONCE["mps"]) // length, 1)


class Classifier:
    def __init__(self, model: Any, checkpoint: Checkpoint) -> None:
        self.model, self.name, self.limit = model, checkpoint.name, context_limit(checkpoint)
        self.device: torch.device = model.device
        self.weights = multiplied_weights(model.base_model)
        self.embedding = (model.get_encoder() if model.config.is_encoder_decoder else model).get_input_embeddings()
        self._pad_token = getattr(model.config, "pad_token_id", None)
        has_plain_head = is_plain(model.config) and type(model).__name__.endswith("Classification")
        # On a GPU a pass costs more than its padding. On a CPU it does not, and padding would change the rounding.
        self.pads = self.device.type != "cpu" and has_plain_head and self._pad_token is not None

    @property
    def table(self) -> Tensor:  # [its vocabulary, width], fp32
        """Each token's embedding as the model reads it, which Gemma scales."""
        return self.embedding(torch.arange(len(self.embedding.weight), device=self.device)).float()

    def batches(self, texts: Sequence[Tokens], may_pad: bool = False) -> Iterator[tuple[list[int], Tensor]]:
        """Row numbers, and their ids for `logits`. With `may_pad`, a row can be longer than its text."""
        for ids in texts:
            require(
                len(ids) <= self.limit,
                f"A text has {len(ids)} tokens, and {self.name} reads {self.limit}. Lower task.length.",
            )
        return _padded(texts, self.device) if may_pad and self.pads else by_length(texts, self.device)

    def logits(self, ids: Tensor, offset: Tensor | None = None) -> Tensor:
        """`offset` [rows, length, width] is added to the tokens' embeddings: it is the way in for gradients."""

        def shift(module: Any, inputs: Any, embeddings: Tensor) -> Tensor:
            return embeddings if offset is None else embeddings + offset.to(embeddings.dtype)

        mask = (ids != _PAD).long()
        ids = ids.masked_fill(ids == _PAD, self._pad_token or 0)
        hook = self.embedding.register_forward_hook(shift)
        with hook, _with_padding_id(self.model.config), attention_kernels(self.device):
            return self.read_out(self.model(input_ids=ids, attention_mask=mask))

    def read_out(self, outputs: Any) -> Tensor:  # -> [rows, labels]
        return outputs.logits

    @torch.no_grad()
    def values(self, texts: Sequence[Tokens], readout: Readout) -> Tensor:  # -> [texts]
        values = torch.empty(len(texts), device=self.device)
        for rows, ids in self.batches(texts, may_pad=True):
            values[rows] = readout(self.logits(ids))
        return values


@contextmanager
def _with_padding_id(config: Any) -> Iterator[None]:
    """Decoder families refuse a batch unless their config names a padding token, even where none is padded."""
    stated = getattr(config, "pad_token_id", None)
    config.pad_token_id = -1 if stated is None else stated
    try:
        yield
    finally:
        config.pad_token_id = stated


@remembered(10)
def load_classifier(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> Classifier:
    model = load_weights(transformers.AutoModelForSequenceClassification, checkpoint, device, dtype)
    share_embeddings(model, checkpoint)
    if isinstance(checkpoint, Borrowed) and checkpoint.whole is not model:
        ids = torch.tensor([[5, 6, 7]], device=device)
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        same = torch.allclose(model(**inputs).logits, checkpoint.whole(**inputs).logits, atol=1e-4)
        require(same, f"The adapter of {checkpoint.name} acts outside the model's layers. Take a LoRA, or merge it.")
    return Classifier(model, checkpoint)
