"""PREADD (Pei et al., 2023) and classifier-free guidance (Sanchez et al., 2023).

The model reads the prompt with an instruction and without, and `alpha` scales the difference that this makes.
As in PREADD, only tokens that the plain reading would draw take part: the ratio of two tiny chances is noise.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import torch
from torch import Tensor

from dabexp.engine import Chains, Drafts, Engine, NextLogits
from dabexp.methods import Listing
from dabexp.methods.common.samplers import likeliest
from dabexp.methods.controls import Prompt


@dataclass(kw_only=True)
class Contrast(Prompt):
    alpha: float = 2.0  # 0 is `sample`, 1 is `prompt` but for the cut, and under 0 it shuns the instruction

    version: ClassVar[int] = 2
    listing: ClassVar[Listing] = Listing(
        "Contrast",
        44,
        "#999933",
        marker=">",
        about="PREADD or guidance: it magnifies the difference that an instruction makes to each next token.",
    )

    def draw(self, engine: Engine, chains: Chains, attempt: int) -> Drafts:
        # The cue and the stated rules are conditions of the run, so both readings have them.
        plain = engine.rereading(chains, lambda chain: chain.cued_prompt or chain.prompt)
        count = len(chains)

        def choose(position: int, logits: NextLogits) -> Tensor:
            # Logits serve for log-probabilities: a row's normaliser shifts all its tokens alike.
            plain_logits = replace(logits, row=logits.row[:count])
            without, ids = likeliest(plain_logits, self.top_k, self.min_p, self.temperature, self.top_p)
            told = logits.values[logits.row[count:]] / self.temperature
            fallback = without  # for a token that has no logit under the instruction
            if engine.server:  # a token that is not among the likeliest is at most as likely as the last that is
                fallback = without.minimum(told.nan_to_num(neginf=torch.inf).amin(-1, keepdim=True))
            told = told.gather(1, ids)
            mixed = without.lerp(told.where(told.isfinite(), fallback), self.alpha)
            tokens = chains.draw(mixed.where(without.isfinite(), without), ids, "sample", attempt, position)
            return tokens.repeat(2)  # both readings go on with the same token

        both = engine.decode(Chains([*plain, *chains], engine.device), choose)
        return Drafts(chains, both.tokens[:count], None if both.likelihood is None else both.likelihood[:count])

    def passes(self) -> tuple[float, float]:
        return 2, 1

    def rows_per_chain(self, keywords: int) -> int:
        return 2
