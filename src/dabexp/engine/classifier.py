"""A sequence classifier, and how one number is read from its logits. Constraints and judges share it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import transformers
from torch import Tensor

from dabexp.checkpoints import Checkpoint
from dabexp.engine.loading import context_limit, load_config, load_tokenizer, load_weights
from dabexp.errors import require, require_choice

Tokens = tuple[int, ...]
_TOKENS_AT_ONCE = {"cpu": 768, "mps": 4096, "cuda": 8192}  # bounds the memory of a backward pass


@dataclass(frozen=True)
class Readout:
    """f: higher is better, and sigmoid(f) is the probability of the wanted outcome."""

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
        checkpoint.base or any(name.endswith("SequenceClassification") for name in config.architectures or []),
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

    def frame(self, prompt: str, continuation: str) -> tuple[str, int]:
        """The text to read, and where in it the continuation starts."""
        if self.reads == "continuation":
            # No text that it learnt from starts with a space, and RoBERTa overlooks a first word that does.
            return continuation.lstrip(), len(continuation.lstrip()) - len(continuation)
        if not self.templated:
            return prompt + continuation, len(prompt)
        reply = continuation.strip()
        turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
        text = self.tokenizer.apply_chat_template(turns, tokenize=False)
        return text, text.rfind(reply) - continuation.find(reply)

    def encode(self, text: str) -> Any:
        plain = not self.templated
        return self.tokenizer(
            text, add_special_tokens=plain, split_special_tokens=plain, return_offsets_mapping=True, verbose=False
        )

    def ids(self, prompt: str, continuation: str) -> Tokens:
        return tuple(self.encode(self.frame(prompt, continuation)[0]).input_ids)


class Classifier:
    def __init__(self, model: Any, checkpoint: Checkpoint) -> None:
        self.model, self.name, self.limit = model, checkpoint.name, context_limit(checkpoint)
        self.device: torch.device = model.device
        self.embedding = (model.get_encoder() if model.config.is_encoder_decoder else model).get_input_embeddings()
        if getattr(model.config, "pad_token_id", None) is None:
            model.config.pad_token_id = -1  # decoder families insist on one, though nothing here is padded

    def batches(self, texts: Sequence[Tokens]) -> Iterator[tuple[list[int], Tensor]]:
        """Row numbers and ids [rows, length], of equal length: with no padding, no text affects another."""
        by_length = defaultdict(list)
        for row, ids in enumerate(texts):
            require(
                len(ids) <= self.limit,
                f"A text has {len(ids)} tokens, and {self.name} reads {self.limit}. Lower task.length.",
            )
            by_length[len(ids)].append(row)
        for length, rows in by_length.items():
            size = max(_TOKENS_AT_ONCE[self.device.type] // length, 1)
            for start in range(0, len(rows), size):
                part = rows[start : start + size]
                yield part, torch.tensor([texts[row] for row in part], device=self.device)

    def logits(self, ids: Tensor, offset: Tensor | None = None) -> Tensor:
        """`offset` [rows, length, width] is added to the tokens' embeddings: it is the way in for gradients."""

        def shift(module: Any, inputs: Any, embeddings: Tensor) -> Tensor:
            return embeddings if offset is None else embeddings + offset.to(embeddings.dtype)

        with self.embedding.register_forward_hook(shift):
            return self.model(input_ids=ids, attention_mask=torch.ones_like(ids)).logits

    @torch.no_grad()
    def values(self, texts: Sequence[Tokens], readout: Readout) -> Tensor:  # -> [texts]
        values = torch.empty(len(texts), device=self.device)
        for rows, ids in self.batches(texts):
            values[rows] = readout(self.logits(ids))
        return values


@lru_cache(maxsize=6)
def load_classifier(checkpoint: Checkpoint, device: torch.device, dtype: torch.dtype) -> Classifier:
    model = load_weights(transformers.AutoModelForSequenceClassification, checkpoint, device, dtype)
    return Classifier(model, checkpoint)
