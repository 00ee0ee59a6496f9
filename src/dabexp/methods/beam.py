"""Constrained beam search (Post and Vilar, 2018), with a keyword's forms as one group (NeuroLogic; Lu et al., 2021)."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import ClassVar

from dabexp import spans
from dabexp.console import warn
from dabexp.constraints import Capability, Constraint
from dabexp.constraints.start import first_matcher
from dabexp.constraints.unit_rule import text_language
from dabexp.engine import Chain, Chains, Engine, Prefix
from dabexp.errors import require_range
from dabexp.methods import Listing, Method, Samples
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.queries import Asks, Candidates, Drops, Rank, Scheduler
from dabexp.methods.search.results import samples_of
from dabexp.streams import finished

_SPARE_CANDIDATES = 50  # beyond the beam's width, as the rules refuse some
_PENDING_COST = 1.5  # nats that each further token of a keyword is expected to cost


@dataclass(frozen=True)
class _Entry:
    """A hypothesis in the beam. It may end in a keyword whose last tokens are not yet scored."""

    hypothesis: Hypothesis
    score: float = 0.0  # the log-probability of the scored tokens, under the repetition penalty
    pending: int = 0  # tokens

    @property
    def scored(self) -> int:
        return len(self.hypothesis.tokens) - self.pending

    @property
    def prefix(self) -> Prefix:
        """After the scored tokens."""
        prefix = self.hypothesis.prefix
        for _ in range(self.pending):
            prefix = prefix.parent or prefix
        return prefix


@dataclass(kw_only=True)
class Beam(Method):
    width: int = 20  # hypotheses in all, shared out among the banks
    tail: int = 3  # tokens that must follow a keyword

    version: ClassVar[int] = 3
    listing: ClassVar[Listing] = Listing(
        "Beam search",
        48,
        "#117733",
        marker="h",
        about="It looks for the likeliest text that holds the keywords. It has no noise, so its samples are equal.",
    )
    keeps_rules: ClassVar[bool] = True
    mixes_keywords: ClassVar[bool] = True
    needs: ClassVar = (Capability.REQUIRED_WORDS,)
    why_not: ClassVar[str] = "It can only place given words."

    def __post_init__(self) -> None:
        require_range("method.width", self.width, 1)
        require_range("method.tail", self.tail, 0)

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        if len({chain.unit for chain in chains}) < len(chains):
            warn(f"{self.called} has no noise, so a prompt's samples are copies. Take one, or method=search.")
        searches = [_BeamSearch(self, engine, constraint, chain) for chain in chains]
        best = finished(Scheduler(engine).run([search.best() for search in searches]))
        drawn = [search.drawn for search in searches]
        return samples_of(engine, constraint, chains, best, [[hypothesis] for hypothesis in best], drawn)

    def passes(self) -> tuple[float, float]:
        return self.width, 1

    def rows_per_chain(self, keywords: int) -> int:
        return max(self.width, keywords + 1)


class _BeamSearch:
    """One chain's."""

    def __init__(self, settings: Beam, engine: Engine, constraint: Constraint, chain: Chain) -> None:
        self._width, self._engine, self._chain = settings.width, engine, chain
        self._tail = 1 if engine.must_end else settings.tail
        self._limit = min(chain.budget or engine.length, engine.length)
        self._start = Hypothesis(
            engine.vocabulary,
            engine.prefix(chain.context),
            first_matcher(engine, constraint, chain),
            text_language(constraint, chain),
        )
        self.drawn = 0

    def best(self) -> Asks[Hypothesis]:
        """The text with the highest mean log-probability, of those that have the keywords."""
        beam, done = [_Entry(self._start)], list[_Entry]()
        while beam:
            self.drawn += len(beam)
            children = yield from self._children(beam)
            least = min(map(self._shortfall, children), default=0)
            children = [child for child in children if self._shortfall(child) == (0 if done else least)]
            done += [child for child in children if self._is_done(child)] if children else [] if done else beam
            beam = self._by_banks([child for child in children if not self._is_done(child)])
            # A hypothesis is dropped once two more tokens that cost nothing would not make it the best.
            best = max((entry.score / entry.scored for entry in done if entry.scored), default=-float("inf"))
            beam = [entry for entry in beam if entry.score / (entry.scored + 2) > best]
        ranked = [
            ((entry.hypothesis.matcher.is_accepting, entry.score / max(entry.scored, 1)), entry) for entry in done
        ]
        return max(ranked, key=lambda pair: pair[0])[1].hypothesis

    def _is_done(self, entry: _Entry) -> bool:
        return entry.hypothesis.ended or entry.scored >= self._limit

    def _children(self, beam: Sequence[_Entry]) -> Asks[list[_Entry]]:
        """Each entry's likeliest tokens, and the first token of each keyword that it lacks."""
        free = [entry for entry in beam if not entry.pending]
        placing = [entry for entry in beam if entry.pending] + [new for entry in free for new in self._keywords(entry)]
        # Both kinds of query go into one round, so that they share a forward pass.
        ranks = [Rank(self._chain, entry.hypothesis, self._width + _SPARE_CANDIDATES) for entry in free]
        tokens: defaultdict[Prefix, list[int]] = defaultdict(list)
        for entry in placing:
            tokens[entry.prefix].append(entry.hypothesis.tokens[entry.scored])
        answers = yield [*ranks, *(Drops(prefix, asked, is_exact=False) for prefix, asked in tokens.items())]
        drops = {prefix: iter(found) for prefix, found in zip(tokens, answers[len(free) :], strict=True)}
        favourites = {entry.prefix: max(found.log_probabilities) for entry, found in zip(free, answers, strict=False)}
        placed = [
            _Entry(
                entry.hypothesis,
                entry.score + favourites.get(entry.prefix, 0) - next(drops[entry.prefix]),
                entry.pending - 1,
            )
            for entry in placing
        ]
        drawn = [child for entry, found in zip(free, answers, strict=False) for child in self._likeliest(entry, found)]
        return list({child.hypothesis.prefix: child for child in (*placed, *drawn)}.values())

    def _likeliest(self, entry: _Entry, candidates: Candidates) -> Iterator[_Entry]:
        hypothesis, found = entry.hypothesis, 0
        if self._engine.sentences and spans.ends_sentence(hypothesis.text, hypothesis.language):
            yield from (_Entry(ended, entry.score) for ended in [hypothesis.end()] if ended)
            return
        for token, score in zip(candidates.tokens, candidates.scores, strict=True):
            # A keyword that it has may not grow into another word.
            if (child := hypothesis.then(token)) and len(child.matcher.unmet) <= len(hypothesis.matcher.unmet):
                yield _Entry(child, entry.score + score)
                if (found := found + 1) == self._width:
                    return

    def _keywords(self, entry: _Entry) -> Iterator[_Entry]:
        hypothesis = entry.hypothesis
        before = hypothesis.text or ("" if hypothesis.vocabulary.replies else self._chain.prompt)
        ending = hypothesis.matcher.completion if not hypothesis.matcher.unmet else ""
        texts = [" " * bool(before[-1:].strip()) + form for term in set(hypothesis.matcher.unmet) for form in term]
        for text in sorted(filter(None, [*texts, ending])):
            if (child := hypothesis.inserting(text)) and len(child.tokens) <= self._limit:
                pending = len(child.tokens) - len(hypothesis.tokens)
                yield _Entry(child, entry.score, pending)

    def _shortfall(self, entry: _Entry) -> int:
        """The tokens by which the limit falls short of the least that it must still write."""
        hypothesis = entry.hypothesis
        if hypothesis.ended:
            return 0
        spelling, terms = hypothesis.vocabulary.spelling, hypothesis.matcher.unmet
        needed = sum(min((len(spelling(f" {form}")) for form in term), default=1) for term in terms)
        needed += self._tail * bool(terms) + bool(hypothesis.matcher.completion)
        return max(len(hypothesis.tokens) + needed - self._limit, 0)

    def _by_banks(self, entries: Sequence[_Entry]) -> list[_Entry]:
        """Entries compete with those that lack as many keywords, so that placing one does not push an entry out."""
        banks: defaultdict[int, list[_Entry]] = defaultdict(list)
        for entry in sorted(entries, key=lambda entry: _PENDING_COST * entry.pending - entry.score):
            banks[len(entry.hypothesis.matcher.unmet)].append(entry)
        in_turn = (entry for turn in zip_longest(*(banks[key] for key in sorted(banks))) for entry in turn if entry)
        return list(in_turn)[: max(self._width, len(banks))]
