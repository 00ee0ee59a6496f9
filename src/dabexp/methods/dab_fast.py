"""This project's own sampler. DAB spends its steps on noise: one text's gradient says little about other tokens.

Here the gradient is averaged over many texts, once, and biases the candidates of the text being written.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from dabexp.constraints import Capability, Constraint
from dabexp.engine import Chains, Drafts, Engine, NextLogits
from dabexp.methods import Listing, Method, Samples
from dabexp.methods.common.bias import check_bias, scheduled
from dabexp.methods.common.samplers import check_sampling, likeliest

FREE = -1  # in a plan, a position whose token is to be drawn


@dataclass(kw_only=True)
class DABFast(Method):
    steps: int = 3
    weight: float = 1.0  # logits for each standard deviation of a token's bias
    weight_growth: float = 0.0
    schedule: str = "constant"
    top_k: int = 50
    min_p: float | None = None  # no token is drawn under this share of the probability of the likeliest
    temperature: float = 0.5
    stop_score: float | None = None

    listing: ClassVar[Listing] = Listing(
        title="DAB-fast",
        order=100,
        colour="#6a3d9a",
        marker="X",
        about="It samples with a fixed bonus for each token, taken once from the constraint's average gradient.",
    )
    uses: ClassVar = "embeddings"
    needs: ClassVar = (Capability.LEANING, Capability.ANCHORS)

    def __post_init__(self) -> None:
        check_bias(self)
        check_sampling(self.temperature, self.top_k, 1.0, self.min_p)

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        samples = Samples(chains, engine.length)
        rows = torch.arange(len(chains), device=engine.device)  # the chains not yet satisfied
        plan = torch.full_like(samples.tokens, FREE)
        for step in engine.steps(self.steps):
            drafts, anchor_fit = self.decode(engine, constraint, chains.select(rows), plan, step)
            samples.offer(drafts.tokens, constraint.score(drafts), rows)
            unfinished = ~constraint.satisfied(drafts)
            if self.stop_score is not None:
                unfinished &= samples.scores[rows] < self.stop_score
            if not unfinished.any():
                break
            rows, plan = rows[unfinished], next_plan(constraint, drafts, anchor_fit, step)[unfinished]
        return samples

    def decode(
        self, engine: Engine, constraint: Constraint, chains: Chains, plan: Tensor, step: int
    ) -> tuple[Drafts, Tensor]:
        """Texts that follow `plan` [rows, length], and each anchor's log-probability [rows, length, anchors]."""
        weights = scheduled(self.weight + self.weight_growth * step, self.schedule, engine.length)
        token_bias = constraint.leaning
        anchors = torch.tensor(constraint.anchors, dtype=torch.long, device=engine.device)
        anchor_fit = []

        def choose(position: int, logits: NextLogits) -> Tensor:
            values, ids = likeliest(logits, self.top_k, self.min_p)
            anchor_fit.append(logits.values[:, anchors][logits.row] - values.logsumexp(-1, keepdim=True))
            biased = values if token_bias is None else values + weights[position] * token_bias[ids]
            drawn = chains.draw(biased / self.temperature, ids, "bias", step, position)
            return torch.where(plan[:, position] == FREE, drawn, plan[:, position])

        drafts = engine.decode(chains, choose)
        return drafts, engine.by_position(drafts, anchor_fit)

    def notes(self) -> list[str]:
        return ["this project's own method, not the paper's."]

    def passes(self) -> tuple[float, float]:
        return self.steps, self.steps


def next_plan(constraint: Constraint, drafts: Drafts, anchor_fit: Tensor, step: int) -> Tensor:  # -> [rows, length]
    """Puts a missing keyword where the model finds it likely, and keeps the text before it, whose cache is known.

    A text with no keyword to gain is written anew.
    """
    plan = torch.full_like(drafts.tokens, FREE)
    if not constraint.anchors:
        return plan
    wanted = constraint.wanted(drafts)  # [rows, length, anchors]
    # Draw one of all the pairs of a position and an anchor.
    cells = torch.arange(wanted[0].numel(), device=plan.device).expand(len(plan), -1)
    cell = drafts.chains.draw(anchor_fit.masked_fill(~wanted, -torch.inf).flatten(1), cells, "place", step)[:, None]
    place = cell // len(constraint.anchors)
    anchor = plan.new_tensor(constraint.anchors)[cell % len(constraint.anchors)]
    positions = torch.arange(plan.shape[1], device=plan.device)
    # `arrange` completes a phrase, and keeps the keywords that the text already has.
    arranged = constraint.arrange(drafts, torch.where(positions == place, anchor, plan))
    placed = torch.where(positions < place, drafts.tokens, arranged)
    return torch.where(wanted.flatten(1).any(1, keepdim=True), placed, plan)
