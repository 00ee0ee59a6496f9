"""The state of a batch of rows while they are written, token by token."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

from dabexp.engine.chains import Chains
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.prefix_tree import PADDING, PrefixTree

Steer = Callable[[Tensor], Tensor]  # changes final hidden states before the head reads them


class Decoder(Protocol):
    """Decoding without gradients. `Engine.decode` drives one; a beam or particle method can drive its own.

    A decoder owns its rows: any number can be alive at once.
    """

    def logits(self) -> tuple[Tensor, Tensor]:
        """The next token's logits for each distinct prefix [distinct, vocabulary], and each row's [rows]."""

    def advance(self, tokens: Tensor) -> None:
        """Appends one token to each row."""

    def select(self, rows: Tensor) -> None:
        """Keeps these row numbers: one left out is dropped, one repeated is copied."""


class TreeDecoder:
    def __init__(self, tree: PrefixTree, chains: Chains, length: int, centred: bool, steer: Steer | None) -> None:
        self._tree, self._length, self._centred, self._steer = tree, length, centred, steer
        contexts = [chain.context for chain in chains]
        tree.reserve(len(chains) * length)
        tree.held[self] = tree.start(contexts)
        self._prefixes: list[tuple[int, ...]] = [(tree.roots[context][-1],) for context in contexts]

    def logits(self) -> tuple[Tensor, Tensor]:
        slots, row = self._tree.held[self][:, -1].unique(return_inverse=True)
        hidden = self._tree.hidden(slots)
        return self._tree.lm.logits(self._steer(hidden) if self._steer else hidden, self._centred), row

    def advance(self, tokens: Tensor) -> None:
        self._prefixes = [(*prefix, token) for prefix, token in zip(self._prefixes, tokens.tolist(), strict=True)]
        self._tree.reserve(len(self._prefixes) * self._length)
        self._tree.held[self] = self._tree.extend(self._tree.held[self], self._prefixes)

    def select(self, rows: Tensor) -> None:
        self._tree.held[self] = self._tree.held[self][rows]
        self._prefixes = [self._prefixes[row] for row in rows.tolist()]


class UncachedDecoder:
    """Rereads each row for each token: slow, and right for any causal model."""

    def __init__(self, lm: LanguageModel, chains: Chains, centred: bool, count: Callable[[int], None]) -> None:
        self._lm, self._centred, self._count = lm, centred, count
        self._rows = [chain.context for chain in chains]

    @torch.no_grad()
    def logits(self) -> tuple[Tensor, Tensor]:
        distinct = {row: index for index, row in enumerate(dict.fromkeys(self._rows))}
        self._count(sum(map(len, distinct)))
        device = self._lm.device
        logits = torch.stack([self._lm.plain_logits(torch.tensor([row], device=device))[0, -1] for row in distinct])
        if self._centred:
            logits -= logits.mean(-1, keepdim=True)
        return logits, torch.tensor([distinct[row] for row in self._rows], device=device)

    def advance(self, tokens: Tensor) -> None:
        self._rows = [(*row, token) for row, token in zip(self._rows, tokens.tolist(), strict=True)]

    def select(self, rows: Tensor) -> None:
        self._rows = [self._rows[row] for row in rows.tolist()]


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
