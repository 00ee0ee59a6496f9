"""Sequential Monte Carlo steering (Lew et al., 2023; Loula et al., 2025).

Particles aim at p(text) x sigmoid(score) ^ beta, where p is what `sample` draws from at the same settings.
With `masked`, they draw only what the rules take, and each one's weight is multiplied by the probability of that.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from dabexp.constraints import Constraint
from dabexp.engine import Chains, Drafts, Engine, NextLogits
from dabexp.errors import require_range
from dabexp.methods import Listing, Samples
from dabexp.methods.common.samplers import ChainMasks, likeliest, sampler
from dabexp.methods.controls import Sample

_LEAST_ATTAINMENT = 1e-12  # a hard constraint that is not met yet must leave some weight


@dataclass(kw_only=True)
class SMC(Sample):
    particles: int = 10
    beta: float = 5.0
    block: int = 5  # tokens between two updates of the weights

    version: ClassVar[int] = 2
    listing: ClassVar[Listing] = Listing(
        "SMC",
        46,
        "#44aa99",
        marker="p",
        about="Sequential Monte Carlo: it grows several texts, and every few tokens copies those that score best.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("method.particles", self.particles, 1)
        require_range("method.beta", self.beta, 0)
        require_range("method.block", self.block, 1)

    @torch.no_grad()
    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        particles = chains.forked(self.particles)
        decoder, prompts = engine.decoder(particles), engine.prompt_tokens(particles)
        draw = sampler(particles, 0, self.temperature, self.top_k, self.top_p, self.min_p)
        masks = ChainMasks(engine, constraint, particles, self.top_k) if self.masked else None
        written = prompts[:, :0]  # [chains x particles, tokens so far]
        log_weights, potentials = torch.zeros(2, len(chains), self.particles, device=engine.device)
        drawn = written.new_zeros(len(chains))  # tokens, by all of a chain's particles
        for position in range(engine.length):
            logits = engine.ruled(*decoder.logits(), torch.cat([prompts, written], dim=1), position)
            if masks:
                allowed = masks.allowed(logits)
                log_weights = log_weights + self._log_share_allowed(masks, logits, allowed).view_as(log_weights)
                masks.advance(tokens := draw(position, allowed))
            else:
                tokens = draw(position, logits)
            if position:  # a text that has ended repeats its end token
                tokens = torch.where(engine.ends(written[:, -1]), written[:, -1], tokens)
            written = torch.cat([written, tokens[:, None]], dim=1)
            drawn += (~engine.ends(tokens)).view(len(chains), -1).sum(1)

            over = position + 1 == engine.length or (engine.may_look(position) and bool(engine.ends(tokens).all()))
            if over or (position + 1) % self.block == 0:
                new_potentials = self._potentials(constraint, Drafts(particles, written)).view_as(potentials)
                log_weights, potentials = log_weights + new_potentials - potentials, new_potentials
                if over:
                    break
                parents, log_weights = self._resample(chains, log_weights, position)
                decoder.select(parents)
                if masks:
                    masks.select(parents)
                written, potentials = written[parents], potentials.flatten()[parents].view_as(potentials)
            decoder.advance(written[:, -1])

        numbers, first_rows = self._numbering(chains)
        answers = written[chains.draw(log_weights, numbers, "smc", "answer") + first_rows[:, 0]]
        filler = answers[:, -1:].expand(-1, engine.length - answers.shape[1])
        samples = Samples.of(Drafts(chains, torch.cat([answers, filler], dim=1)), constraint)
        samples.drawn = drawn.tolist()
        return samples

    def _potentials(self, constraint: Constraint, drafts: Drafts) -> Tensor:  # -> [rows], logarithms
        return self.beta * constraint.attainment(drafts).nan_to_num(0).clamp_min(_LEAST_ATTAINMENT).log()

    def _resample(self, chains: Chains, log_weights: Tensor, position: int) -> tuple[Tensor, Tensor]:
        """Each particle's parent row, and the new weights. A chain is resampled once few particles hold its weight."""
        numbers, first_rows = self._numbering(chains)
        degenerate = _effective_size(log_weights) < self.particles / 2
        drawn = chains.draw(log_weights[:, None], numbers[:, None].expand(-1, self.particles, -1), "smc", position)
        parents = torch.where(degenerate, drawn, numbers) + first_rows
        return parents.flatten(), log_weights.masked_fill(degenerate, 0)

    def _numbering(self, chains: Chains) -> tuple[Tensor, Tensor]:
        """Each particle's number within its chain [chains, particles], and each chain's first row [chains, 1]."""
        numbers = torch.arange(self.particles, device=chains.device).expand(len(chains), -1)
        return numbers, self.particles * torch.arange(len(chains), device=chains.device)[:, None]

    def _log_share_allowed(self, masks: ChainMasks, logits: NextLogits, allowed: NextLogits) -> Tensor:  # -> [rows]
        """Of the next token's probability. It is 0 for a text that is over."""
        log_share = self._log_mass(allowed) - self._log_mass(logits)
        is_open = log_share.new_tensor(masks.are_writing, dtype=torch.bool)
        return log_share.where(is_open, 0)

    def _log_mass(self, logits: NextLogits) -> Tensor:  # -> [rows]
        return likeliest(logits, self.top_k, self.min_p, self.temperature, self.top_p)[0].logsumexp(1)

    def passes(self) -> tuple[float, float]:
        return self.particles, self.particles * (1 + 10 / self.block)  # at 20 tokens

    def rows_per_chain(self, keywords: int) -> int:
        return self.particles


def _effective_size(log_weights: Tensor) -> Tensor:  # [chains, particles] -> [chains, 1]
    return 1 / log_weights.softmax(1).square().sum(1, keepdim=True)
