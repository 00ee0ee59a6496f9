"""The state of a batch of rows while they are written, token by token."""

from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from dabexp.engine.chains import Chains
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.prefix_tree import PADDING, PrefixTree
from dabexp.engine.prefixes import Prefix

Steer = Callable[[Tensor], Tensor]  # changes final hidden states before the head reads them


class Decoder(Protocol):
    """Decoding without gradients. `Engine.decode` drives one; a beam or particle method can drive its own.

    Decoders do not share rows, so several can be in use at once.
    """

    def logits(self) -> tuple[Tensor, Tensor]:
        """The next token's logits for each distinct prefix [distinct, vocabulary], and each row's [rows]."""

    def advance(self, tokens: Tensor) -> None:
        """Appends one token to each row."""

    def select(self, rows: Tensor) -> None:
        """Keeps these row numbers: one left out is dropped, one repeated is copied."""


class Rereader:
    """A back end that rereads each text for each token: slow, and right for any causal model."""

    def __init__(self, lm: LanguageModel, computed: Callable[[int], None]) -> None:
        self._lm, self._count = lm, computed

    @torch.no_grad()
    def predict(self, prefixes: Sequence[Prefix], centred: bool) -> Tensor:
        rows = [[*prefix.context, *prefix.tokens()] for prefix in prefixes]
        self._count(sum(map(len, rows)))
        logits = torch.cat([self._lm.plain_logits(torch.tensor([row], device=self._lm.device), 1)[0] for row in rows])
        return logits - logits.mean(-1, keepdim=True) if centred else logits


class EmbeddingDecoder:
    """Continues the prompts with embeddings, one at a time or all at once. Gradients pass through its cache."""

    def __init__(self, tree: PrefixTree, chains: Chains, count: Callable[[int, bool], None]) -> None:
        paths = tree.start([chain.context for chain in chains])
        self._lm, self._count = tree.lm, count
        self._cache, self._mask = tree.plain_cache(paths), (paths != PADDING).long()
        self.first = tree.hidden(paths[:, -1])  # [rows, width], the state that predicts the first token

    def feed(self, embeddings: Tensor) -> Tensor:  # [rows, new, width] -> final states, the same shape
        self._mask = torch.cat([self._mask, self._mask.new_ones(embeddings.shape[:2])], dim=1)
        self._count(embeddings.shape[0] * embeddings.shape[1], embeddings.requires_grad)
        return self._lm.hidden(embeddings, self._mask, self._cache)
