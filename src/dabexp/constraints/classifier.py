"""A classifier as a constraint."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import torch
from torch import Tensor

from dabexp.constraints.base import Candidates, Constraint
from dabexp.constraints.bridge import Reading, build_bridge
from dabexp.engine import Drafts, Engine
from dabexp.engine.classifier import Classifier, Reader, Readout, Tokens
from dabexp.engine.packed import frozen_linear
from dabexp.engine.products import row_dots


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
        return frozen_linear(self.table)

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
        slopes = self._similarities(self.embedding_gradient(drafts))  # [rows, length, vocabulary]
        linear = (logits.softmax(-1) * slopes).sum((1, 2))
        return self.score(drafts) + (linear - linear.detach())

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
