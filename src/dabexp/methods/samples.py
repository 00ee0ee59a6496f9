"""What a method returns."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dabexp.constraints import Constraint
from dabexp.engine import Chains, Drafts


@dataclass(frozen=True)
class Step:
    rows: Tensor  # [active], the chains that took it
    tokens: Tensor  # [active, length]
    scores: Tensor  # [active]
    bias: Tensor | None  # [active, length]


class Samples:
    """Each chain's best text so far, and the steps that led to it."""

    def __init__(self, chains: Chains, length: int) -> None:
        self.tokens = torch.zeros(len(chains), length, dtype=torch.long, device=chains.device)
        self.scores = torch.full((len(chains),), -torch.inf, device=chains.device)
        self.steps = torch.zeros(len(chains), dtype=torch.long, device=chains.device)
        self.history: list[Step] = []
        self.counts: dict[str, int] = {}  # a method's own tallies; run.json holds their sums

    @classmethod
    def of(cls, drafts: Drafts, constraint: Constraint) -> "Samples":
        """For a method that writes each text once."""
        samples = cls(drafts.chains, drafts.tokens.shape[1])
        samples.offer(drafts.tokens, constraint.score(drafts))
        return samples

    def offer(
        self,
        tokens: Tensor,
        scores: Tensor,
        rows: Tensor | None = None,
        bias: Tensor | None = None,
        keep: Tensor | None = None,
    ) -> None:
        """Records a step of `rows` (default: all). A text is kept where it is strictly better, or where `keep` says.

        A chain's first text is kept whatever it scores, and NaN is worse than any number.
        """
        rows = torch.arange(len(tokens), device=tokens.device) if rows is None else rows
        scores = scores.float()
        if keep is None:
            keep = (
                (scores > self.scores[rows]) | (self.scores[rows].isnan() & ~scores.isnan()) | (self.steps[rows] == 0)
            )
        self.tokens[rows] = torch.where(keep[:, None], tokens, self.tokens[rows])
        self.scores[rows] = torch.where(keep, scores, self.scores[rows])
        self.steps[rows] += 1
        self.history.append(Step(rows, tokens, scores, bias))
