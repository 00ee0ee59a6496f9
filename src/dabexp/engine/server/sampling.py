"""How tokens are to be drawn."""

import math
import random
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from dabexp.checkpoints import digest

Chances = dict[int, float]  # the probability with which each token is drawn, after all samplers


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

    def chances(self, log_probabilities: Mapping[int, float]) -> Chances:
        """Of those of these tokens that every step keeps."""
        tokens = sorted(log_probabilities, key=lambda token: -log_probabilities[token])[: self.top_k or None]
        if not self.temperature:
            return {tokens[0]: 1.0}
        gaps = [log_probabilities[token] - log_probabilities[tokens[0]] for token in tokens]
        weights = [math.exp(gap / self.temperature) for gap in gaps if math.exp(gap) >= self.min_p]
        totals = list(accumulate(weights))
        kept = bisect_left(totals, self.top_p * totals[-1]) + 1
        return {token: weight / totals[kept - 1] for token, weight in zip(tokens[:kept], weights[:kept], strict=True)}

    def keeps_only(self, likeliest: Mapping[int, float]) -> bool:
        """Whether it would drop every token that is less likely than these."""
        if not likeliest:
            return False
        is_past_min_p = math.exp(min(likeliest.values()) - max(likeliest.values())) < self.min_p
        return not self.temperature or 0 < self.top_k <= len(likeliest) or is_past_min_p


def draw_from(chances: Chances, seed: int) -> int:
    return random.Random(seed).choices(list(chances), list(chances.values()))[0]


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
