"""Perplexity under a judge language model."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from dabexp.checkpoints import Checkpoint, locate
from dabexp.engine.language_model import LanguageModel, load_language_model
from dabexp.engine.loading import require_causal
from dabexp.engine.prefix_tree import fits_prefix_tree
from dabexp.engine.vocabulary import Vocabulary
from dabexp.metrics.base import Offers, Text, TextMetric, Values
from dabexp.metrics.kind import Kind
from dabexp.metrics.scene import Hardware, Scene

_TOKENS_AT_ONCE = 512
Scored = tuple[tuple[int, ...], int]  # a text's tokens, and the first that counts


class Perplexity(TextMetric):
    """Of the continuation given the prompt."""

    kinds: ClassVar = {
        "perplexity": Kind("Perplexity", lower_is_better=True, digits=1, order=210, fluency=True),
        "perplexity_median": Kind("Median perplexity", lower_is_better=True, median=True, digits=1, order=220),
    }
    full: ClassVar = False

    def __init__(self, judge: Checkpoint, hardware: Hardware) -> None:
        require_causal(judge, "metrics.perplexity.name")
        super().__init__(judge, str(hardware[1]))
        self.vocabulary, self.hardware = Vocabulary(judge), hardware

    @classmethod
    def offers(cls, scene: Scene) -> Offers:
        if name := scene.judges.perplexity.name:
            yield lambda: cls(locate(name), scene.hardware)

    def tokens(self, prompt: str, continuation: str) -> int:
        return len(self.vocabulary.encode(prompt + continuation)) + (self.full or not prompt)

    def measure(self, texts: Sequence[Text]) -> Values:
        inputs = self.readable(
            [None if text.blank else self._tokenise(text) for text in texts], lambda scored: len(scored[0])
        )
        waiting = sorted({scored for scored in inputs if scored}, key=lambda scored: (len(scored[0]), scored))
        lm = load_language_model(self.vocabulary.checkpoint, *self.hardware)
        known: dict[Scored, float] = {}
        while waiting:
            batch = [waiting.pop() for _ in range(min(max(_TOKENS_AT_ONCE // len(waiting[-1][0]), 1), len(waiting)))]
            known.update(zip(batch, _mean_losses(lm, batch).cpu().double().exp().tolist(), strict=True))
        return {output: [known[scored] if scored else None for scored in inputs] for output in self.outputs}

    def _tokenise(self, text: Text) -> Scored | None:
        vocabulary = self.vocabulary
        encoded = vocabulary.tokenizer(
            text.prompt + text.continuation,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )
        # A token that straddles the join belongs to the continuation.
        first = 0 if self.full else sum(end <= len(text.prompt) for _, end in encoded.offset_mapping)
        ids = tuple(encoded.input_ids)
        if first == 0:
            has_start = vocabulary.tokenizer.bos_token_id is not None or vocabulary.end_tokens
            ids, first = (vocabulary.start_token, *ids) if has_start else ids, 1
        return (ids, first) if first < len(ids) else None


class FullPerplexity(Perplexity):
    """Of the whole text, after a start token."""

    kinds: ClassVar = {
        "perplexity_full": Kind("Full perplexity", lower_is_better=True, headline=False, digits=1, order=230)
    }
    full: ClassVar = True
    on_request: ClassVar = True


@torch.no_grad()
def _mean_losses(lm: LanguageModel, batch: Sequence[Scored]) -> Tensor:  # -> [texts]
    """Padding goes on the right, where a causal model never looks."""
    width = max(len(ids) for ids, _ in batch)
    ids = torch.tensor([[*ids, *ids[-1:] * (width - len(ids))] for ids, _ in batch], device=lm.device)
    counted = torch.tensor(
        [[first <= at < len(row) for at in range(1, width)] for row, first in batch], device=lm.device
    )
    if fits_prefix_tree(lm):
        logits = lm.logits(lm.hidden(ids[:, :-1], torch.ones_like(ids[:, :-1]))[counted], centred=True)
    else:
        logits = lm.plain_logits(ids[:, :-1])[counted]
    losses = torch.zeros(counted.shape, device=lm.device)
    losses[counted] = torch.nn.functional.cross_entropy(logits, ids[:, 1:][counted], reduction="none")
    return losses.sum(1) / counted.sum(1)
