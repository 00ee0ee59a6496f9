"""This project's own sampler.

1. It draws a draft as the model would, and returns it if it keeps every rule.
2. Where a rule refuses a token or the end, it finds the repair that the model minds least: another word, a missing
   term put in, an earlier end, or a longer sentence.
3. It takes that repair if its log-probability drop is within an allowance, and else drafts again from the start of what
   failed.
4. The allowance grows with the tokens spent, up to `max_drop`; past that, only a clean end or a clean miss is left.
5. A classifier adds a token bias, which grows until a whole draft satisfies it.

Read writer.py first. It asks drafting.py for tokens, and substitutions.py and edits.py for repairs, which repairs.py
prices. queries.py runs the model for all of them.
"""

from collections import Counter, defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any, ClassVar

from dabexp.constraints import Constraint
from dabexp.engine import Chains, Engine
from dabexp.engine.server import Sampling
from dabexp.errors import require_choice, require_positive, require_range
from dabexp.methods.base import Listing, Method, Samples
from dabexp.methods.search.guards import Guards
from dabexp.methods.search.queries import Scheduler
from dabexp.methods.search.results import samples_of
from dabexp.methods.search.writer import Writer
from dabexp.streams import Stream, finished

PARTS = ("term", "early_end", "full_stop", "last_word", "longer", "guards")


@dataclass(kw_only=True)
class Drafting(Method):
    """How a draft is sampled. `search` shares it with its rival `ask_again`, so their first drafts are the same."""

    temperature: float = 0.6
    top_k: int = 50
    top_p: float = 1.0
    min_p: float = 0.03  # no token is drawn under this share of the probability of the likeliest

    keeps_rules: ClassVar[bool] = True
    samples_as_model: ClassVar[bool] = True
    cued = "always"
    mixes_keywords: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_range("method.temperature", self.temperature, 0)
        require_range("method.top_k", self.top_k, 1)
        require_positive("method.top_p", self.top_p)
        require_range("method.top_p", self.top_p, 0, 1)
        require_range("method.min_p", self.min_p, 0, 1)

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.temperature, self.top_k, self.top_p, self.min_p)

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        return finished(self.stream(engine, constraint, chains))


@dataclass(kw_only=True)
class Search(Drafting):
    steps: int = 3  # drafts: at least so many before a rule is given up, and at most so many for a classifier
    tolerance: float = 1.0  # the drop, in nats, that a repair may cost before any token is spent
    token_cost: float = 0.012  # nats by which each spent token raises that allowance
    patience: int = 480  # tokens after which it stops drafting again
    max_drop: float | None = 12.0  # the most that a repair may ever cost. None forces a rule at any cost
    weight: float = 1.2  # the bias scale: nats for each standard deviation of a token's effect on a classifier
    retry_factor: float = 1.3  # after a draft that misses a classifier, `weight` is multiplied by this
    without: list[str] = field(default_factory=list)  # of PARTS: those to leave out

    version: ClassVar[int] = 3
    listing: ClassVar[Listing] = Listing(
        "Search",
        110,
        "#ee3377",
        marker="*",
        about="It drafts as the model would, and where a rule breaks, it drafts again or makes the cheapest repair.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, least in {"steps": 1, "retry_factor": 1, "tolerance": 0, "patience": 0, "weight": 0}.items():
            require_range(f"method.{key}", getattr(self, key), least)
        require_range("method.token_cost", self.token_cost, 0)
        require_range("method.max_drop", self.max_drop or 0, 0)
        for part in self.without:
            require_choice("method.without", part, PARTS)

    def stream(self, engine: Engine, constraint: Constraint, chains: Chains) -> Generator[list[str], None, Samples]:
        replies, openings = Counter(chain.unit for chain in chains), defaultdict[int, dict[Any, int]](dict)
        writers = []
        for chain in chains:
            must_differ = replies[chain.unit] > 1 and engine.vocabulary.replies and engine.must_end
            guards = Guards(chain, engine.must_end, openings[chain.unit] if must_differ else None)
            writers.append(Writer(self, engine, constraint, chain, guards))
        best = yield from _streaming(Scheduler(engine).run([writer.write() for writer in writers]), writers)
        drafts, drawn = [writer.drafts for writer in writers], [writer.drawn for writer in writers]
        return samples_of(engine, constraint, chains, best, drafts, drawn)

    def notes(self) -> list[str]:
        return ["this project's own method, not the paper's."]

    def passes(self) -> tuple[float, float]:
        return 2 * self.steps, self.steps

    def rows_per_chain(self, keywords: int) -> int:
        return self.steps


def _streaming(rounds: Generator[None, None, Any], writers: Sequence[Writer]) -> Generator[list[str], None, Any]:
    """After each round, the text of each chain that will not be taken back."""
    with closing(rounds):  # a reader that stops early ends the server's work too
        for _ in (stream := Stream(rounds)):
            yield [writer.streamed for writer in writers]
    return stream.result
