"""From finished hypotheses to what a method returns."""

from collections.abc import Sequence

from dabexp.constraints import Constraint
from dabexp.engine import Chains, Drafts, Engine
from dabexp.methods.base import Samples
from dabexp.methods.search.hypothesis import Hypothesis


def samples_of(
    engine: Engine,
    constraint: Constraint,
    chains: Chains,
    best: Sequence[Hypothesis],
    drafts: Sequence[Sequence[Hypothesis]],
    drawn: Sequence[int],
) -> Samples:
    """Each argument has an entry for each chain. A chain's steps are its `drafts`, one of which is its `best`."""
    samples = Samples(chains, engine.length)
    filler = (engine.vocabulary.end_tokens[:1] or [0]) * engine.length
    for step in range(max(map(len, drafts))):
        numbers = [number for number, written in enumerate(drafts) if step < len(written)]
        rows = samples.tokens.new_tensor(numbers)
        tokens = rows.new_tensor([[*drafts[number][step].tokens, *filler][: engine.length] for number in numbers])
        keep = rows.new_tensor([drafts[number][step] is best[number] for number in numbers]).bool()
        samples.offer(tokens, constraint.score(Drafts(chains.select(rows), tokens)), rows, keep=keep)
    samples.forced = [list(hypothesis.forced) for hypothesis in best]
    samples.truncated = [hypothesis.truncated for hypothesis in best]
    samples.drawn = list(drawn)
    return samples
