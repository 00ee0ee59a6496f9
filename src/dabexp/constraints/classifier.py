"""A classifier as a constraint."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from dabexp.constraints.base import Candidates, Constraint
from dabexp.constraints.bridge import Reading, build_bridge
from dabexp.engine import Chains, Drafts, Engine
from dabexp.engine.classifier import Classifier, Reader, Readout, Tokens
from dabexp.engine.packed import frozen_linear
from dabexp.engine.products import row_dots

_RANDOM_TEXTS = (192, 6)  # texts, tokens
_COMMON_TOKENS = 8000  # byte-pair vocabularies list their frequent tokens first


@dataclass(frozen=True)
class _Known:
    value: Tensor  # []
    gradient: Tensor | None = None  # [classifier tokens, width]


class ClassifierConstraint(Constraint):
    """It remembers its last texts: a repeated one is free, and so is `score` after `gradient`."""

    def __init__(
        self, engine: Engine, classifier: Classifier, reader: Reader, readout: Readout, threshold: float | None = None
    ) -> None:
        self.engine, self.classifier, self.readout, self.threshold = engine, classifier, readout, threshold
        self.bridge = build_bridge(reader, engine.vocabulary)
        self.width: int = classifier.embedding.weight.shape[1]
        self._known: dict[Tokens, _Known] = {}
        self._last: tuple[Drafts, list[Reading]] | None = None

    @cached_property
    def table(self) -> Tensor:  # [model's vocabulary, width]
        """Each of the language model's tokens, as the classifier embeds it."""
        table = self.bridge.embeddings(self.classifier)
        return torch.nn.functional.pad(table, (0, 0, 0, self.engine.lm.vocabulary_size - len(table)))

    @cached_property
    def _similarities(self) -> torch.nn.Module:
        return frozen_linear(self.table.to(self.engine.lm.dtype))

    @cached_property
    def leaning(self) -> Tensor:
        """The gradient, averaged over the positions of random texts. Its noise cancels, and its linear part remains."""
        common = min(_COMMON_TOKENS, len(self.engine.vocabulary.tokenizer))
        tokens = torch.randint(common, _RANDOM_TEXTS, generator=torch.Generator().manual_seed(0))
        chains = Chains(self.engine.chains("", len(tokens)), self.engine.device)
        slopes = self.table @ self.embedding_gradient(Drafts(chains, tokens.to(chains.device))).sum((0, 1))
        return (slopes - slopes.mean()) / slopes.std().clamp_min(1e-12)

    def score(self, drafts: Drafts) -> Tensor:
        readings = self._read(drafts)
        new = list(dict.fromkeys(reading.ids for reading in readings if reading.ids not in self._known))
        self._known.update(zip(new, map(_Known, self.classifier.values(new, self.readout)), strict=True))
        self._count(new, backward=False)
        return torch.stack([known.value for known in self._recall(readings)])

    def satisfied(self, drafts: Drafts) -> Tensor:
        if self.threshold is None:
            return torch.zeros_like(drafts.tokens[:, 0], dtype=torch.bool)
        return self.score(drafts) >= self.threshold

    def gradient(self, drafts: Drafts, candidates: Candidates, step: int) -> Tensor:
        slopes = self.embedding_gradient(drafts).flatten(0, 1)
        return row_dots(self.table, candidates.ids.flatten(0, 1), slopes).view(candidates.ids.shape)

    def surrogate(self, drafts: Drafts, logits: Tensor, step: int) -> Tensor:
        """Straight through: the score of the drafts, with the gradient that softmax(logits) would get."""
        slopes = self._similarities(self.embedding_gradient(drafts).to(self.engine.lm.dtype)).float()
        return _ThroughSoftmax.apply(logits, self.score(drafts), slopes)

    def score_embeddings(self, drafts: Drafts, embeddings: Tensor) -> Tensor:  # [rows, length, width] -> [rows]
        """The score with these in place of the drafts' own, differentiably. It needs the token table."""
        readings = self._read(drafts)
        shifts, scores = embeddings - self.table[drafts.tokens], embeddings.new_empty(len(readings))
        for rows, ids in self.classifier.batches([reading.ids for reading in readings]):
            offset = embeddings.new_zeros(*ids.shape, self.width)
            for at, row in enumerate(rows):
                links = readings[row].links
                offset[at, [place for _, place in links]] = shifts[row, [position for position, _ in links]]
            values, slopes = self.differentiate(ids, offset)
            scores[rows] = values + (slopes * (offset - offset.detach())).sum((1, 2))
        self._count([reading.ids for reading in readings], backward=True)
        return scores

    def embedding_gradient(self, drafts: Drafts) -> Tensor:  # -> [rows, length, width]
        """The gradient of the score in each token's row of `table`."""
        readings = self._read(drafts)
        texts = dict.fromkeys(reading.ids for reading in readings)
        new = [ids for ids in texts if ids not in self._known or self._known[ids].gradient is None]
        for rows, ids in self.classifier.batches(new):
            values, gradients = self.differentiate(ids, torch.zeros(*ids.shape, self.width, device=ids.device))
            self._known.update(zip((new[row] for row in rows), map(_Known, values, gradients), strict=True))
        self._count(new, backward=True)
        slopes = torch.cat([known.gradient for known in self._recall(readings) if known.gradient is not None])
        starts, length = accumulate((len(reading.ids) for reading in readings), initial=0), drafts.tokens.shape[1]
        links = [
            (row * length + position, start + place)
            for row, (reading, start) in enumerate(zip(readings, starts, strict=False))
            for position, place in reading.links
        ]
        targets, sources = torch.tensor(links, dtype=torch.long, device=slopes.device).view(-1, 2).T
        gathered = slopes.new_zeros(drafts.tokens.numel(), self.width)
        return gathered.index_put_((targets,), slopes[sources], accumulate=True).view(-1, length, self.width)

    @torch.enable_grad()
    def differentiate(self, ids: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
        """The score [rows] with `offset` added to the embeddings, and its gradient in them."""
        offset = offset.detach().requires_grad_()
        values = self.readout(self.classifier.logits(ids, offset))
        return values.detach(), torch.autograd.grad(values.sum(), offset)[0]

    def _read(self, drafts: Drafts) -> list[Reading]:
        if self._last is None or self._last[0] is not drafts:
            pairs = zip(drafts.chains, self.engine.written(drafts.tokens), strict=True)
            self._last = drafts, [self.bridge.read(chain.prompt, tokens) for chain, tokens in pairs]
        return self._last[1]

    def _recall(self, readings: list[Reading]) -> list[_Known]:
        """What is known of these texts. All others are forgotten."""
        self._known = {reading.ids: self._known[reading.ids] for reading in readings}
        return [self._known[reading.ids] for reading in readings]

    def _count(self, texts: list[Tokens], backward: bool) -> None:
        cost = self.engine.cost
        cost.constraint_passes += len(texts)
        cost.constraint_backward_passes += len(texts) * backward
        cost.constraint_tokens += sum(map(len, texts))


class _ThroughSoftmax(torch.autograd.Function):
    """`values` [rows], whose gradient in softmax(logits) is `slopes`. Autograd would take twice the passes."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, values: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(logits, slopes)
        return values.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        logits, slopes = ctx.saved_tensors
        probabilities = logits.softmax(-1)
        weighted = probabilities * slopes
        weighted.addcmul_(probabilities, weighted.sum(-1, keepdim=True), value=-1)
        return weighted.mul_(gradients[0][:, None, None]), None, None
