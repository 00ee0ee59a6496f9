"""What a steering method must beat: plain decoding, an instruction, and trying several times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch

from dabexp.constraints import Constraint
from dabexp.engine import Chains, Drafts, Engine
from dabexp.errors import require, require_range
from dabexp.methods import Listing, Method, Samples
from dabexp.methods.common.samplers import check_sampling, greedy, sampler, under_masks
from dabexp.words import instructed


@dataclass(kw_only=True)
class Greedy(Method):
    mixes_keywords: ClassVar[bool] = True
    listing: ClassVar[Listing] = Listing(
        "Greedy", 10, "#444444", marker="x", about="No steering: the model takes its likeliest token each time."
    )

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        return Samples.of(engine.decode(chains, greedy), constraint)


@dataclass(kw_only=True)
class Sample(Method):
    temperature: float = 1.0
    top_k: int | None = 50
    top_p: float = 1.0
    min_p: float | None = None  # no token is drawn under this share of the probability of the likeliest
    masked: bool | None = None  # whether it draws only tokens that the rules take, and ends only where they hold

    mixes_keywords: ClassVar[bool] = True
    listing: ClassVar[Listing] = Listing(
        "Sampling", 20, "#999999", marker="+", about="No steering: the model draws among its likeliest tokens."
    )

    def __post_init__(self) -> None:
        check_sampling(self.temperature, self.top_k, self.top_p, self.min_p)

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        return Samples.of(self._drawn(engine, constraint, chains, 0), constraint)

    def stands_for(self) -> dict[str, Any]:
        """The masks have a version of their own, so that a change to them leaves the ids of other runs alone."""
        return {"masks_version": 2} if self.masked else {}

    def draw(self, engine: Engine, chains: Chains, attempt: int) -> Drafts:
        return engine.decode(chains, sampler(chains, attempt, self.temperature, self.top_k, self.top_p, self.min_p))

    def _drawn(self, engine: Engine, constraint: Constraint, chains: Chains, attempt: int) -> Drafts:
        if not self.masked:
            return self.draw(engine, chains, attempt)
        choose = sampler(chains, attempt, self.temperature, self.top_k, self.top_p, self.min_p)
        return engine.decode(chains, under_masks(choose, engine, constraint, chains, self.top_k))


@dataclass(kw_only=True)
class Prompt(Sample):
    instruction: str | None = None  # `{prompt}` and `{keywords}` in it stand for those

    listing: ClassVar[Listing] = Listing(
        "Prompting", 30, "#8c6d31", marker="1", about="The model samples after an instruction that asks for the target."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.instruction, f"{self.called} needs an instruction: method.instruction='\"Write formally.\"'.")

    def model_input(self, prompt: str, keywords: Sequence[str]) -> str:
        return instructed(self.instruction, prompt, keywords)

    def stands_for(self) -> dict[str, Any]:
        """An instruction with `{prompt}` marks its runs, as the first release read those characters as text."""
        return super().stands_for() | ({"fills_prompt": True} if "{prompt}" in str(self.instruction) else {})


@dataclass(kw_only=True)
class BestOfN(Sample):
    steps: int = 10  # tries; like DAB, a chain stops once it is satisfied

    listing: ClassVar[Listing] = Listing(
        "Best of N",
        40,
        "#e69f00",
        marker="s",
        about="It draws several samples, and keeps the one that the constraint scores highest.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("method.steps", self.steps, 1)

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        samples = Samples(chains, engine.length)
        rows = torch.arange(len(chains), device=engine.device)
        for attempt in engine.steps(self.steps):
            drafts = self._drawn(engine, constraint, chains.select(rows), attempt)
            samples.offer(drafts.tokens, constraint.score(drafts), rows)
            rows = rows[~constraint.satisfied(drafts)]
            if not len(rows):
                break
        return samples

    def passes(self) -> tuple[float, float]:
        return self.steps, self.steps
