"""Squared distances between token embeddings, which turn a bias token into a bias on every logit."""

import torch
from torch import Tensor

from dabexp.engine.borrowed import kept_with_argument
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.products import row_dots

_NORMS_AT_ONCE = 512  # tokens: each takes four fp64 rows of the model's width, outside the batch's budget


class Distances:
    def __init__(self, lm: LanguageModel) -> None:
        self._lm, self._mean = lm, lm.table.mean(0)
        width = len(self._mean)
        # A row of distances is A q, with A = [M, |M|^2, 1] and q = [-2b, 1, |b|^2]. So its norm needs only A'A.
        self._fp64_device = torch.device("cpu") if lm.device.type == "mps" else lm.device  # MPS has no fp64
        self._gram = torch.zeros(width + 2, width + 2, dtype=torch.float64, device=self._fp64_device)
        squares = []
        for block in lm.table.split(4096):
            centred = (block - self._mean).to(self._fp64_device).double()
            square = centred.square().sum(1, keepdim=True)
            columns = torch.cat([centred, square, torch.ones_like(square)], dim=1)
            self._gram.addmm_(columns.T, columns)
            squares.append(square[:, 0].float())
        self._squares = torch.cat(squares).to(lm.device)  # [vocabulary]

    def between(self, first: Tensor, second: Tensor) -> Tensor:  # ids [pairs] each -> [pairs]
        return (self._lm.table[first] - self._lm.table[second]).square_().sum(-1)

    def to_some(self, tokens: Tensor, others: Tensor, counts: Tensor) -> Tensor:  # [rows], [pairs], [rows] -> [pairs]
        """From each token to its share of `others`, which is a flat list: token i has the next counts[i] entries."""
        centred = self._lm.table[tokens] - self._mean
        offsets = (self._squares[tokens] + 2 * (centred * self._mean).sum(-1)).repeat_interleave(counts)
        return (
            offsets + self._squares[others] - 2 * row_dots(self._lm.table, others, centred, counts.cumsum(0) - counts)
        )

    def to_all(self, tokens: Tensor) -> Tensor:  # [rows] -> [rows, vocabulary]
        distances = self._lm.similarities(-2 * (self._lm.table[tokens] - self._mean))
        distances.add_(self._squares).add_(self._squares[tokens, None])
        return distances.scatter_(1, tokens[:, None], 0.0)

    def closeness(self, vectors: Tensor) -> Tensor:  # [..., width] -> [..., vocabulary]
        """Minus the squared distance to each token, but for a constant in each row. Differentiable."""
        return self._lm.similarities(2 * (vectors - self._mean)) - self._squares

    def norms(self, tokens: Tensor) -> Tensor:  # [...] -> the same
        """The Euclidean norm of `to_all`, without computing it."""
        if tokens.device.type == "cpu":  # on a GPU, finding the repeats would make the host wait
            distinct, places = tokens.unique(return_inverse=True)
            return self._norms(distinct)[places]
        return torch.cat([self._norms(part) for part in tokens.flatten().split(_NORMS_AT_ONCE)]).view_as(tokens)

    def _norms(self, tokens: Tensor) -> Tensor:
        centred = (self._lm.table[tokens] - self._mean).to(self._fp64_device).double()
        square = centred.square().sum(-1, keepdim=True)
        query = torch.cat([-2 * centred, torch.ones_like(square), square], dim=-1)
        return ((query @ self._gram) * query).sum(-1).sqrt().float().to(tokens.device)


@kept_with_argument
def distances_of(lm: LanguageModel) -> Distances:
    return Distances(lm)
