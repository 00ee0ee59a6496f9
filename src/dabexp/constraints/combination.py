"""Several constraints at once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dabexp.constraints.base import Candidates, Constraint
from dabexp.engine import Drafts


def standardised(gradient: Tensor) -> Tensor:  # [rows, length, k] -> the same
    """Unit deviation within each chain, whatever the scale of the constraint."""
    return gradient / gradient.flatten(1).std(1).clamp_min(1e-12)[:, None, None]


class Combination(Constraint):
    def __init__(self, parts: Sequence[tuple[float, Constraint]]) -> None:
        total = sum(weight for weight, _ in parts)
        self.parts = [(weight / total, part) for weight, part in parts]
        self.hard = any(part.hard for _, part in parts)

    def attainment(self, drafts: Drafts) -> Tensor:
        return torch.stack([weight * part.attainment(drafts) for weight, part in self.parts]).sum(0)

    def score(self, drafts: Drafts) -> Tensor:
        """The weighted mean of the parts, plus 1 for a text that meets every hard one."""
        met = [part.satisfied(drafts) for _, part in self.parts if part.hard]
        return self.attainment(drafts) + (torch.stack(met).all(0) if met else 0)

    def satisfied(self, drafts: Drafts) -> Tensor:
        return torch.stack([part.satisfied(drafts) for _, part in self.parts]).all(0)

    def gradient(self, drafts: Drafts, candidates: Candidates, step: int) -> Tensor:
        terms = []
        for weight, part in self.parts:
            gradient = standardised(part.gradient(drafts, candidates, step))
            if part.hard:  # once met, all that is left of its gradient is noise, scaled up
                gradient = gradient * ~part.satisfied(drafts)[:, None, None]
            terms.append(weight * gradient)
        return torch.stack(terms).sum(0)

    @property
    def anchors(self) -> list[int]:
        return [token for _, part in self.parts for token in part.anchors]

    def wanted(self, drafts: Drafts) -> Tensor:
        return torch.cat([part.wanted(drafts) for _, part in self.parts], dim=-1)

    @property
    def leaning(self) -> Tensor | None:
        known = [(weight, part.leaning) for weight, part in self.parts if part.leaning is not None]
        if not known:
            return None
        total = torch.stack([weight * leaning for weight, leaning in known]).sum(0)
        return total / total.std().clamp_min(1e-12)

    def arrange(self, drafts: Drafts, bias: Tensor) -> Tensor:
        for _, part in self.parts:
            bias = part.arrange(drafts, bias)
        return bias
