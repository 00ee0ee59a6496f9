"""DAB's first draw: the response, given the bias tokens."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from dabexp.constraints import Candidates
from dabexp.engine import Chains, Drafts, Engine, NextLogits, products
from dabexp.errors import require_choice, require_positive, require_range
from dabexp.methods.common.distances import Distances, distances_of

SCHEDULES = ("constant", "increasing", "decreasing")


def check_bias(method: Any) -> None:
    for key, least in {"steps": 1, "weight": 0, "weight_growth": 0, "top_k": 1}.items():
        require_range(f"method.{key}", getattr(method, key), least)
    require_positive("method.temperature", method.temperature)
    require_choice("method.schedule", method.schedule, SCHEDULES)


def scheduled(weight: float, schedule: str, length: int) -> list[float]:
    """The weight at each position."""
    progress = [position / length for position in range(length)]
    factors = {"constant": [1.0] * length, "increasing": progress, "decreasing": [1 - done for done in progress]}
    return [weight * factor for factor in factors[schedule]]


def decode_with_bias(
    engine: Engine,
    chains: Chains,
    bias: Tensor | None,  # [rows, length]; without it, decoding is greedy
    weights: Sequence[float],  # [length]
    top_k: int,
    anchors: Sequence[int] = (),
) -> tuple[Drafts, Candidates]:
    """Each token maximises: logit - weight * |logits| / |distances| * its distance to the bias token."""
    distances = distances_of(engine.lm)
    norms = None if bias is None else distances.norms(bias)
    anchor_ids = torch.tensor(anchors, dtype=torch.long, device=engine.device).expand(len(chains), -1)
    ids, log_probabilities = [], []

    def choose(position: int, logits: NextLogits) -> Tensor:
        position_bias = None
        if bias is not None and norms is not None:
            scale = weights[position] * logits.norms[logits.row] / norms[:, position]
            position_bias = _Bias(distances, bias[:, position], scale)
        if not anchors:
            values, top = logits.top(top_k)
            ids.append(top)
            return top[:, 0] if position_bias is None else position_bias.winners(logits, values, top)
        scores = logits.per_chain() if position_bias is None else position_bias.scores(logits.per_chain())
        top = products.top_k(scores, top_k)[1]
        ids.append(torch.cat([top, anchor_ids], dim=1))
        log_probabilities.append(scores.log_softmax(-1).gather(1, ids[-1]))
        return top[:, 0]

    drafts = engine.decode(chains, choose)
    likelihoods = engine.by_position(drafts, log_probabilities) if anchors else None
    return drafts, Candidates(engine.by_position(drafts, ids), likelihoods)


class _Bias:
    """The bias at one position."""

    def __init__(self, distances: Distances, tokens: Tensor, scale: Tensor) -> None:  # [rows] each
        self.distances, self.tokens, self.scale = distances, tokens, scale

    def scores(self, logits: Tensor, rows: Tensor | slice = slice(None)) -> Tensor:  # [rows, vocabulary]
        return logits.addcmul_(self.distances.to_all(self.tokens[rows]), self.scale[rows, None], value=-1)

    def winners(self, logits: NextLogits, values: Tensor, top: Tensor) -> Tensor:  # the top k logits -> [rows]
        """The exact argmax of `scores`. No score exceeds its logit, so few tokens need a distance."""
        if top.device.type != "cpu":  # there the whole product is cheaper than ragged work
            return self.scores(logits.per_chain()).argmax(-1)
        # The winner scores at least as much as the bias token, whose distance is 0, and as the likeliest token.
        bias_token_score = logits.values[logits.row, self.tokens]
        likeliest_score = values[:, 0] - self.scale * self.distances.between(self.tokens, top[:, 0])
        may_win = values >= torch.maximum(bias_token_score, likeliest_score)[:, None]  # [rows, k]

        rows, ranks = may_win.nonzero(as_tuple=True)
        distances = self.distances.to_some(self.tokens, top[rows, ranks], may_win.sum(1))
        scores = torch.full_like(values, -torch.inf)
        scores[rows, ranks] = values[rows, ranks] - self.scale[rows] * distances
        best, rank = scores.max(-1)
        winners = torch.where(bias_token_score > best, self.tokens, top.gather(1, rank[:, None])[:, 0])

        unsure = torch.maximum(bias_token_score, best) < values[:, -1]  # a token below the top k might still win
        if unsure.any():
            winners[unsure] = self.scores(logits.values[logits.row[unsure]], unsure).argmax(-1)
        return winners
