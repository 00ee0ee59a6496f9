"""What people do without a constrained sampler: state the rules, check the reply, and ask again if it misses."""

from collections.abc import Generator
from dataclasses import dataclass, replace
from typing import ClassVar

from dabexp.constraints import Constraint
from dabexp.constraints.matcher import AllOf
from dabexp.engine import Chains, Engine
from dabexp.errors import require_range
from dabexp.methods.base import Listing, Samples
from dabexp.methods.search import Drafting
from dabexp.methods.search.drafting import Drafter
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.queries import Asks, Check, Scheduler
from dabexp.methods.search.results import samples_of
from dabexp.streams import finished


@dataclass(kw_only=True)
class AskAgain(Drafting):
    steps: int = 4  # replies at most. With 1, it is the model alone

    listing: ClassVar[Listing] = Listing(
        "Ask again",
        35,
        "#77aadd",
        marker="H",
        about="The model reads the rules and replies freely. A reply that misses one is asked for again.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("method.steps", self.steps, 1)

    def stream(self, engine: Engine, constraint: Constraint, chains: Chains) -> Generator[list[str], None, Samples]:
        yield from ()
        drafters = [Drafter(self.sampling, engine, chain) for chain in chains]
        found = finished(Scheduler(engine).run([self._ask(drafter, constraint) for drafter in drafters]))
        best, replies = zip(*found, strict=True)
        return samples_of(engine, constraint, chains, best, replies, [drafter.drawn for drafter in drafters])

    def _ask(self, drafter: Drafter, constraint: Constraint) -> Asks[tuple[Hypothesis, list[Hypothesis]]]:
        """The first reply that misses the fewest parts of the constraint, and all the replies."""
        parts, misses = constraint.leaves_for(drafter.chain), dict[Hypothesis, int]()
        while len(misses) < self.steps and 0 not in misses.values():
            reply = yield from _free_reply(drafter)
            verdicts = (yield [Check(part, drafter.chain, reply.tokens) for part in parts]) if parts else []
            misses[reply] = sum(not verdict.achieved for verdict in verdicts)
        return min(misses, key=misses.__getitem__), list(misses)

    def passes(self) -> tuple[float, float]:
        return self.steps, self.steps


def _free_reply(drafter: Drafter) -> Asks[Hypothesis]:
    engine = drafter.engine
    prefix, tokens = engine.prefix(drafter.chain.context), list[int]()
    reply = Hypothesis(engine.vocabulary, prefix, AllOf([]))
    while len(tokens) < drafter.limit:
        for token in (yield from drafter.draw(reply)):
            drafter.count(token)
            prefix = prefix.then(token)
            tokens.append(token)
            reply = replace(reply, prefix=prefix, tokens=tuple(tokens))
            if token in engine.vocabulary.end_tokens or engine.vocabulary.has_stopped(tokens):
                return reply
    return reply
