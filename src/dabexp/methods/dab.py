"""Discrete auto-regressive biasing: Algorithm 1 of Pynadath and Zhang (2025)."""

import math
import re
from dataclasses import dataclass
from typing import ClassVar, cast

import torch
from torch import Tensor

from dabexp.constraints import Candidates, Capability, Constraint
from dabexp.constraints.protocols import Gradient
from dabexp.engine import Chains, Drafts, Engine
from dabexp.errors import require_choice, require_range
from dabexp.methods import Listing, Method, Samples
from dabexp.methods.common.bias import check_bias, decode_with_bias, scheduled


@dataclass(kw_only=True)
class DAB(Method):
    steps: int = 20
    weight: float = 1.0
    weight_growth: float = 0.0  # added at each step after the first biased one; 0 in the paper
    schedule: str = "constant"
    top_k: int = 250
    temperature: float = 0.1
    proposal: str = "gradient"
    # A step whose perplexity is more than this many times the greedy text's is broken. The paper has no such limit.
    max_perplexity_ratio: float | None = None
    # So is one that has a word more than this many times in a row. A loop is likely text, which the ratio lets through.
    max_repeats: int | None = None

    listing: ClassVar[Listing] = Listing(
        title="DAB",
        order=90,
        colour="#0072b2",
        marker="o",
        is_reference=True,
        about="It decodes again and again, each time pulled to tokens that the constraint's gradient suggests.",
    )
    uses: ClassVar = "embeddings"
    tempers_text: ClassVar[bool] = False
    cued = "in_chat"  # unasked, a chat model seldom strays far enough from its usual tone
    needs: ClassVar = (Capability.GRADIENT,)

    def __post_init__(self) -> None:
        check_bias(self)
        require_choice("method.proposal", self.proposal, ["gradient", "uniform"])
        if self.max_perplexity_ratio is not None:
            require_range("method.max_perplexity_ratio", self.max_perplexity_ratio, 1)
        if self.max_repeats is not None:
            require_range("method.max_repeats", self.max_repeats, 1)

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        samples = Samples(chains, engine.length)
        rows = torch.arange(len(chains), device=engine.device)  # the chains not yet satisfied
        has_fluent = torch.zeros_like(rows, dtype=torch.bool)  # [chains]; until then, a chain holds its first text
        bias = None
        for step in engine.steps(self.steps):
            weights = scheduled(self.weight + self.weight_growth * (step - 1), self.schedule, engine.length)
            drafts, candidates = decode_with_bias(
                engine, chains.select(rows), bias, weights, self.top_k, constraint.anchors
            )
            if step == 0:
                greedy = drafts
            # Proposing first lets one pass of a classifier give the gradient and the score.
            proposed = self.propose(constraint, drafts, candidates, step) if step + 1 < self.steps else None
            scores, fluent = constraint.score(drafts), self.is_fluent(drafts, greedy, rows)
            is_best = fluent & (samples.improves(scores, rows) | ~has_fluent[rows])
            samples.offer(drafts.tokens, scores, rows, bias, keep=is_best | (step == 0))
            has_fluent[rows] |= fluent
            unsatisfied = ~(fluent & constraint.satisfied(drafts))
            if proposed is None or not unsatisfied.any():
                break
            rows, bias = rows[unsatisfied], proposed[unsatisfied]
        return samples

    def propose(self, constraint: Constraint, drafts: Drafts, candidates: Candidates, step: int) -> Tensor:
        """The second draw: a bias token for each position [rows, length], given the response."""
        if self.proposal == "uniform":
            logits = torch.zeros_like(candidates.ids, dtype=torch.float32)
        else:
            is_current = candidates.ids == drafts.tokens[..., None]
            slopes = cast(Gradient, constraint).gradient(drafts, candidates, step)
            logits = slopes.masked_fill(is_current, 0) / self.temperature
        return constraint.arrange(drafts, drafts.chains.draw(logits, candidates.ids, "bias", step))

    def is_fluent(self, drafts: Drafts, greedy: Drafts, rows: Tensor) -> Tensor:  # -> [rows], bool
        """A chain neither keeps a broken text nor stops at one."""
        is_broken = torch.zeros_like(rows, dtype=torch.bool)
        if self.max_perplexity_ratio is not None:
            assert greedy.likelihood is not None and drafts.likelihood is not None
            is_broken |= greedy.likelihood[rows] - drafts.likelihood > math.log(self.max_perplexity_ratio)
        if self.max_repeats is not None:
            loop = re.compile(rf"\b([^\W\d]+)(?:,? \1\b){{{self.max_repeats}}}", re.IGNORECASE)
            is_broken |= torch.tensor([bool(loop.search(text)) for text in drafts.texts], device=rows.device)
        return ~is_broken

    def needed(self) -> tuple[Capability, ...]:
        return () if self.proposal == "uniform" else self.needs

    def passes(self) -> tuple[float, float]:
        return self.steps, self.steps * (1 if self.proposal == "uniform" else 2)
