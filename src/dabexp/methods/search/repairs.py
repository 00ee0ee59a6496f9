"""A repair overrides the model at one place of a draft. This works out what each costs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from dabexp.constraints.matcher import AllOf
from dabexp.engine import Prefix
from dabexp.methods.search.drafting import Drafter
from dabexp.methods.search.failures import Failure
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.queries import Asks, Drops

UNMET_COST = 6.0  # nats that a term is expected to cost later: about what one in a fair place does
_LOST_TEXT_COST = 10.0  # nats for an early end that loses all of a draft
_SIDE_BY_SIDE, _ROUNDS = 4, 3  # insertions whose whole cost is worked out at once, and how often
_SCORED_TOKENS = 16  # of one insertion
_TOKENS_AFTER_TERM = 3  # any word would look fine just before the limit, where nothing has to follow from it


@dataclass(frozen=True)
class Repair:
    hypothesis: Hypothesis
    drop: float  # the log-probability that its worst token loses against the model's own choice
    cost: float  # the one score by which repairs compete: the drop, the text that is lost, and what is left unmet
    is_clean: bool  # whether the text reads well whatever the drop, as when it ends at the end of a sentence


@dataclass(frozen=True)
class Insertion:
    """A text to put in at a place. Its cost is not yet known."""

    at: Hypothesis
    text: str
    ends: bool = False  # whether the reply ends after it
    is_clean: bool = False
    factor: float = 1.0  # of its drop
    is_term: bool = False

    @property
    def tokens(self) -> tuple[int, ...]:
        vocabulary = self.at.vocabulary
        return (*(vocabulary.spelling(self.text) if self.text else ()), *vocabulary.end_tokens[: self.ends])


def named_terms(matcher: AllOf) -> int:
    return sum(map(bool, matcher.unmet))


class Repairer:
    """One chain's."""

    def __init__(self, drafter: Drafter, token_cost: float, without: Sequence[str]) -> None:
        self.drafter, self._token_cost, self.without = drafter, token_cost, without
        self.barred: defaultdict[Prefix, set[int]] = defaultdict(set)  # tokens that led to a failure
        self._inserted: set[tuple[Prefix, tuple[int, ...]]] = set()  # texts that were tried, by their places
        self.tokens_scored = 0  # those that went through the model to learn an insertion's cost

    def bar(self, repair: Repair) -> None:
        """Keeps a repair that was taken from being offered again."""
        if at := repair.hypothesis.parent:
            first, *others = added = repair.hypothesis.tokens[len(at.tokens) :]
            if others:  # another text may start with the same token
                self._inserted.add((at.prefix, added))
            else:
                self.barred[at.prefix].add(first)

    def cheapest(self, failure: Failure, insertions: Sequence[Insertion], rounds: int = _ROUNDS) -> Asks[list[Repair]]:
        """An insertion costs at least what its first token does, so only the most promising are scored whole."""
        bounds = yield from self._lower_bounds(failure, self._with_room(insertions))
        waiting = self._built(sorted(bounds, key=lambda bound: bound[0]))
        cleanest = islice(self._built(sorted((b for b in bounds if b[1].is_clean), key=lambda bound: bound[0])), 1)
        repairs: list[Repair] = []
        for extra in (list(cleanest), *[[]] * (rounds - 1)):
            best = min((repair.cost for repair in repairs), default=float("inf"))
            chosen = {insertion: child for bound, insertion, child in islice(waiting, _SIDE_BY_SIDE) if bound < best}
            if not (chosen := chosen | {insertion: child for _, insertion, child in extra}):
                break
            found = yield from self._token_drops(list(chosen))
            for (insertion, child), drops in zip(chosen.items(), found, strict=True):
                # A long word costs much wherever it stands, so its worst token tells whether the place suits it.
                worst, others = insertion.factor * max(drops), insertion.factor * (sum(drops) - max(drops))
                repair = self.repair(failure, insertion.at, child, worst, insertion.is_clean)
                repairs.append(replace(repair, cost=repair.cost + others * (not insertion.is_term)))
        return repairs

    def _with_room(self, insertions: Sequence[Insertion]) -> list[Insertion]:
        """Those that leave room for what must follow. On a tight limit, those that fit at all."""

        def spare(insertion: Insertion) -> int:
            spelling = insertion.at.vocabulary.spelling
            terms = [term for term in insertion.at.matcher.unmet if term] if insertion.is_term else []
            others = [term for term in terms if insertion.text.strip() not in map(str.strip, term)]
            later = sum(min(len(spelling(f" {form}")) for form in term) for term in others)
            return self.drafter.limit - len(insertion.at.tokens) - len(insertion.tokens) - later

        fresh = [
            one for one in insertions if one.tokens and (one.ends or not self.was_tried(one.at.prefix, one.tokens))
        ]
        roomy = [insertion for insertion in fresh if spare(insertion) >= _TOKENS_AFTER_TERM * insertion.is_term]
        return roomy or [insertion for insertion in fresh if spare(insertion) >= 0]

    def was_tried(self, prefix: Prefix, tokens: tuple[int, ...]) -> bool:
        return not self.barred[prefix].isdisjoint(tokens[:1]) or (prefix, tokens) in self._inserted

    def _lower_bounds(self, failure: Failure, insertions: Sequence[Insertion]) -> Asks[list[tuple[float, Insertion]]]:
        groups: defaultdict[Hypothesis, list[Insertion]] = defaultdict(list)
        for insertion in insertions:
            groups[insertion.at].append(insertion)
        queries = [Drops(at.prefix, [one.tokens[0] for one in group], is_exact=False) for at, group in groups.items()]
        found = (yield queries) if queries else []
        return [
            (self._cost(failure, at, one.factor * drop, max(named_terms(at.matcher) - (not one.ends), 0)), one)
            for (at, group), drops in zip(groups.items(), found, strict=True)
            for one, drop in zip(group, drops, strict=True)
        ]

    def _built(self, bounds: Sequence[tuple[float, Insertion]]) -> Iterator[tuple[float, Insertion, Hypothesis]]:
        """Those that the rules take."""
        for bound, insertion in bounds:
            at = insertion.at
            child = at.inserting(insertion.text) if insertion.text else at
            if child and insertion.ends and not child.ended:
                child = child.end()
            if child and insertion.is_term:
                is_met = named_terms(child.matcher) < named_terms(at.matcher)
                child = replace(child, ends_in_term=True) if is_met else None
            if child:
                yield bound, insertion, child

    def _token_drops(self, insertions: Sequence[Insertion]) -> Asks[list[list[float]]]:
        queries: list[list[Drops]] = []
        for insertion in insertions:
            prefix, tokens = insertion.at.prefix, insertion.tokens[:_SCORED_TOKENS]
            queries.append([])
            for token in tokens:
                queries[-1].append(Drops(prefix, [token]))
                prefix = prefix.then(token)
            self.tokens_scored += len(tokens) - 1
        found = iter((yield [query for group in queries for query in group]))
        return [[next(found)[0] for _ in group] for group in queries]

    def repair(self, failure: Failure, at: Hypothesis, child: Hypothesis, drop: float, is_clean: bool) -> Repair:
        child = child.overriding(at, drop) if drop > 0 else child
        if child.ended:  # what is lost is not written again, and the model is too ready to end after a heading
            drop += _LOST_TEXT_COST * (1 - len(at.tokens) / max(len(failure.hypothesis.tokens), 1))
        child = (
            replace(child, truncated=True)
            if child.ended and failure.token is None and self.drafter.engine.must_end
            else child
        )
        return Repair(child, drop, self._cost(failure, at, drop, named_terms(child.matcher)), is_clean)

    def _cost(self, failure: Failure, at: Hypothesis, drop: float, unmet_terms: int) -> float:
        lost = len(failure.hypothesis.tokens) - len(at.tokens)
        return drop + self._token_cost * lost + UNMET_COST * unmet_terms * (not at.matcher.in_grammar)
