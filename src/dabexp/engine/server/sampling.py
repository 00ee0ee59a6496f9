"""How tokens are to be drawn."""

import math
import random
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from dabexp.checkpoints import digest


@dataclass(frozen=True)
class Sampling:
    """The steps apply in the order `top_k`, `min_p`, `temperature`, `top_p`. The defaults change nothing."""

    temperature: float = 1.0  # 0 is greedy
    top_k: int = 0  # 0 keeps all
    top_p: float = 1.0
    min_p: float = 0.0  # as a share of the likeliest token's probability, before the temperature

    @property
    def tempered_min_p(self) -> float:
        """The `min_p` that keeps the same tokens when it is applied after the temperature."""
        return self.min_p ** (1 / self.temperature) if self.temperature else 0.0

    def draw(self, log_probabilities: Mapping[int, float], seed: int) -> int:
        """One of these tokens."""
        tokens = sorted(log_probabilities, key=lambda token: -log_probabilities[token])[: self.top_k or None]
        if not self.temperature:
            return tokens[0]
        gaps = [log_probabilities[token] - log_probabilities[tokens[0]] for token in tokens]
        totals = list(accumulate(math.exp(gap / self.temperature) for gap in gaps if math.exp(gap) >= self.min_p))
        kept = bisect_left(totals, self.top_p * totals[-1]) + 1
        return random.Random(seed).choices(tokens[:kept], cum_weights=totals[:kept])[0]


@dataclass(frozen=True)
class SampleRequest:
    prompt: tuple[int, ...]
    sampling: Sampling
    seed: int
    limit: int  # of tokens
    banned: tuple[int, ...]
    with_likeliest: bool
    slot: int | None = None  # of llama.cpp

    @property
    def short_seed(self) -> int:
        """In 31 bits, which every server takes."""
        return int(digest(self.seed), 16) % 2**31

    def after(self, tokens: Sequence[int]) -> "SampleRequest":
        """The rest of it, once `tokens` have arrived. With the same seed, it would repeat their random numbers."""
        seed = int(digest([self.seed, len(tokens)]), 16)
        return replace(self, prompt=(*self.prompt, *tokens), seed=seed, limit=self.limit - len(tokens))
