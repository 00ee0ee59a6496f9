"""One chain's search: draft, and where a rule breaks, repair, draft again or miss."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dabexp import spans
from dabexp.constraints import Constraint
from dabexp.constraints.matcher import WHOLE_TEXT, AllOf, Backtrack, Matcher
from dabexp.constraints.occurrences import Forbidden
from dabexp.constraints.rule import Rule
from dabexp.constraints.start import first_matcher
from dabexp.constraints.unit_rule import text_language
from dabexp.engine import Chain, Engine
from dabexp.methods.search.drafting import Drafter, first_hypothesis
from dabexp.methods.search.edits import edits, endings, in_another_case
from dabexp.methods.search.failures import Failure, Place, first_at_fault, places_of, refusal, sentence_start
from dabexp.methods.search.guards import Guards
from dabexp.methods.search.hypothesis import Hypothesis, is_sentence_break
from dabexp.methods.search.queries import Asks, Check, Verdict, aims_at_range
from dabexp.methods.search.repairs import Repair, Repairer
from dabexp.methods.search.substitutions import substitutions

if TYPE_CHECKING:
    from dabexp.methods.search import Search

_REDRAFT_CHARGE = 12  # tokens added for each new draft, so that a failure at its first token is not tried for ever
_MOST_DRAFTS = 8  # of full length that `patience` can pay for, where the limit on tokens is low
_REPAIR_TOKENS = 64  # that repairs may always spend, even with no patience for another draft
_RANGE_STEP = 0.25  # by which the bias scale moves toward a range after a miss, as a share of `weight`


@dataclass
class _Restart:
    """What is known of the drafts that began at one place."""

    drafts: int = 1
    repairs: list[Repair] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)


class Writer:
    def __init__(
        self, settings: "Search", engine: Engine, constraint: Constraint, chain: Chain, guards: Guards
    ) -> None:
        self._settings, self._engine, self.chain = settings, engine, chain
        self._parts, self._matcher = constraint.leaves_for(chain), first_matcher(engine, constraint, chain)
        self._language = text_language(constraint, chain)
        self._guards: Guards | None = None if "guards" in settings.without else guards
        only_bans = all(isinstance(part, Forbidden) for part in self._parts)
        self._drafter = drafter = Drafter(settings.sampling, engine, chain, keeps_logits=not only_bans)
        self._repairer = Repairer(drafter, settings.token_cost, settings.without)
        rules = [part for part in self._parts if isinstance(part, Rule)]
        self._may_stream = engine.must_end and all(rule.is_streamable for rule in rules)
        self._root: Hypothesis  # no search goes back before it
        self.streamed = ""  # the text that will not be taken back
        self.drafts: list[Hypothesis] = []  # the finished ones
        self._inserted = 0

    @property
    def drawn(self) -> int:
        """The tokens that went through the model for this chain, kept or dropped."""
        return self._drafter.drawn + self._inserted + self._repairer.tokens_scored

    def write(self) -> Asks[Hypothesis]:
        """What only a whole text can show, such as a classifier's score, is met by writing it again."""
        settings, ranked = self._settings, list[tuple[tuple[float, ...], Hypothesis]]()
        start = yield from first_hypothesis(self._drafter, self._matcher, self._language)
        ranges = [sum(scorer.between) / 2 for scorer in start.matcher.scorers if aims_at_range(scorer)]
        share = 1.5 * ranges[0] - 0.5 if ranges else 1.0  # a range about 1/3 needs no bias, and one near 1 all of it
        while len(self.drafts) < settings.steps:
            self._drafter.set_bias(settings.weight * share, max(share, 1))
            self.drafts.append(draft := (yield from self._draft(start)))
            if self._root is not start or not self._parts:  # some of it is streamed, or it is a miss already
                return max([*ranked, ((0,), draft)], key=lambda pair: pair[0])[1]
            verdicts: list[Verdict] = yield [Check(part, self.chain, draft.tokens) for part in self._parts]
            self._may_stream = False  # this draft may still be the one that is returned
            ranked.append((_ranking(self._parts, verdicts), draft))
            if all(verdict.satisfied for verdict in verdicts):
                break
            if ranges:
                share += -_RANGE_STEP if any(verdict.overshoots for verdict in verdicts) else _RANGE_STEP
            else:
                share *= settings.retry_factor
        return max(ranked, key=lambda pair: pair[0])[1]

    def _draft(self, start: Hypothesis) -> Asks[Hypothesis]:
        """One text that the matchers accept, or else a clean miss."""
        self._begin_at(start)
        hypothesis = start
        while not hypothesis.ended:
            outcome = yield from self._extend(hypothesis)
            hypothesis = (yield from self._recover(outcome)) if isinstance(outcome, Failure) else outcome
        return hypothesis

    def _begin_at(self, root: Hypothesis) -> None:
        """With no failure behind it, and no token spent."""
        self._root, self._restarts = root, defaultdict[Hypothesis, _Restart](_Restart)
        self._drawn_before, self._redrafts, self._longest = self.drawn - len(root.tokens), 0, 0

    # Drafting.

    def _extend(self, hypothesis: Hypothesis) -> Asks[Hypothesis | Failure]:
        """By one run of the model's tokens, for as long as the rules take them."""
        if len(hypothesis.tokens) >= self._drafter.limit:
            return self._at_limit(hypothesis)
        for token in (yield from self._drafter.draw(hypothesis, only_text=True)):
            self._drafter.count(token)
            if (
                self._engine.sentences
                and spans.ends_sentence(hypothesis.text, self._language)
                and hypothesis.piece(token)[:1].isspace()
            ):
                token = hypothesis.vocabulary.end_tokens[0]
            if (longer := hypothesis.then(token)) is None:
                return refusal(hypothesis, token)
            if self._guards and (flaw := self._guards.flaw(longer)):
                return Failure(hypothesis, token, False, [], Backtrack(max(flaw - len(hypothesis.piece(token)), 0)))
            if self._guards and self._guards.is_stub(longer):
                return Failure(hypothesis, token, True, [], WHOLE_TEXT)
            self._stream(hypothesis, longer)
            if (hypothesis := longer).ended:
                break
        return hypothesis

    def _stream(self, hypothesis: Hypothesis, longer: Hypothesis) -> None:
        """Lets go of the text up to the end of a sentence, once no rule can reach back into it."""
        if not (self._may_stream and longer.text[len(hypothesis.text) :].strip()):
            return
        last = next(node for node in hypothesis.lineage() if not node.text[-1:].isspace() or node is self._root)
        following = longer.text[len(last.text) :]
        is_new = len(last.tokens) > len(self._root.tokens) and not last.partial
        joins = (last.text, following), (hypothesis.text, following[-1])
        is_break = any(is_sentence_break(before, after, self._language) for before, after in joins)
        if is_new and is_break and longer.matcher.backtrack("").characters <= len(following):
            self._root, self.streamed = last, last.text
            self._restarts.clear()

    def _at_limit(self, hypothesis: Hypothesis) -> Hypothesis | Failure:
        if not hypothesis.matcher.is_accepting or hypothesis.partial:
            failure = refusal(hypothesis, None)
            return (self._completed(hypothesis) if failure.backtrack.is_banned else None) or failure
        return self._cut_short(hypothesis)

    def _cut_short(self, hypothesis: Hypothesis) -> Hypothesis:
        whole = self._whole_sentences(hypothesis) if self._engine.must_end else None
        return replace(whole or hypothesis, ended=True, truncated=self._engine.must_end)

    def _whole_sentences(self, hypothesis: Hypothesis) -> Hypothesis | None:
        """Without the sentence that the limit broke off."""
        for place in reversed(places_of(Failure(hypothesis, None, False, [], Backtrack()), self._root)):
            at, stop = place.hypothesis, place.stop_to_end_sentence
            closed = None if stop is None else at.inserting(stop) if stop else at
            if closed and closed.matcher.is_accepting:
                return closed
        return None

    def _completed(self, hypothesis: Hypothesis, may_miss: bool = False) -> Hypothesis | None:
        """Back to where a grammar's shortest ending fits, with that ending. `may_miss` asks only for its syntax."""
        room = self._drafter.limit
        for node in (node for node in hypothesis.lineage() if len(self._root.tokens) <= len(node.tokens)):
            if len(node.tokens) <= room and not node.partial:
                ending = node.matcher.completion
                unchecked = replace(node, matcher=AllOf([])) if may_miss else node
                closed = unchecked.inserting(ending) if ending else node
                if closed and closed.matcher.is_accepting and len(closed.tokens) <= self._drafter.limit:
                    self._inserted += len(closed.tokens) - len(node.tokens)
                    closed = closed.overriding(node, 0) if ending else closed
                    return replace(closed, ended=True, truncated=self._engine.must_end)
                room = len(node.tokens) - max((len(closed.tokens) - self._drafter.limit) // 2 if closed else 1, 1)
        return None

    # Recovering.

    def _recover(self, failure: Failure) -> Asks[Hypothesis]:
        """Repairs a draft if that is cheap, and else drafts again. The more tokens are spent, the more it will pay."""
        settings, places = self._settings, places_of(failure, self._root)
        first = first_at_fault(places, failure.backtrack)
        start = sentence_start(places[: first + 1])
        restart = self._restarts[start]
        restart.failures.append(failure)
        self._longest = max(self._longest, len(failure.hypothesis.tokens))
        spent = self.drawn - self._drawn_before - len(start.tokens) + self._redrafts * _REDRAFT_CHARGE
        patience = min(settings.patience, _MOST_DRAFTS * self._drafter.limit)
        if spent > 2 * (max(patience, _REPAIR_TOKENS) + settings.steps * self._longest):  # repairs that lead nowhere
            return self._miss(restart)
        restart.repairs += yield from self._repairs(failure, places, first, start)
        restart.repairs = list(filter(self._will_do, restart.repairs))
        # At an opening or within a grammar, another draft would meet the same refusal.
        is_decided = failure.backtrack.is_banned and (start is failure.hypothesis or start.matcher.in_grammar)
        is_last_try = is_decided or (spent >= patience and restart.drafts >= settings.steps)
        most = math.inf if settings.max_drop is None else settings.max_drop
        allowance = most if is_last_try else min(settings.tolerance + settings.token_cost * spent, most)
        affordable = [one for one in restart.repairs if one.drop <= allowance or (is_last_try and one.is_clean)]
        if affordable:
            return self._take(restart, min(affordable, key=lambda repair: repair.cost))
        if is_last_try:
            return self._miss(restart)
        restart.drafts, self._redrafts = restart.drafts + 1, self._redrafts + 1
        return start

    def _repairs(self, failure: Failure, places: Sequence[Place], first: int, start: Hypothesis) -> Asks[list[Repair]]:
        """The refusal reaches `places[first:]`, and `start` is the start of their sentence."""
        if failure.is_end and not failure.refusing:  # a stub, which only another draft mends
            return []
        if not failure.backtrack.is_banned:
            return (yield from edits(self._repairer, failure, places[first:]))
        if respelt := in_another_case(failure):
            return [respelt]
        found = yield from substitutions(self._repairer, failure, places[: first + 1])
        # Cheap substitutions add up: with "and" banned, they would make a list that never ends. So they are charged
        # for those before them, and compete with ending the sentence. A loop may also be ended where it began.
        earlier = places[first].hypothesis.drop - start.drop
        found = [replace(repair, drop=repair.drop + earlier, cost=repair.cost + earlier) for repair in found]
        ends_at = [places[first]] if earlier else []
        ends_at += [place for place in places if place.hypothesis is start and not failure.refusing]
        return found + (yield from self._repairer.cheapest(failure, list(endings(self._repairer, failure, ends_at))))

    def _will_do(self, repair: Repair) -> bool:
        text = repair.hypothesis
        fits = len(text.tokens) - text.ended <= self._drafter.limit  # an end token needs no room
        return fits and not (self._guards and self._guards.is_stub(text))

    def _take(self, restart: _Restart, repair: Repair) -> Hypothesis:
        self._repairer.bar(repair)
        # The others led to the draft that this one replaces. Finished texts are still good to fall back on.
        restart.repairs = [other for other in restart.repairs if other.hypothesis.ended and other is not repair]
        restart.failures = [failure for failure in restart.failures if failure.is_end]
        self._inserted += 1
        return repair.hypothesis

    def _miss(self, restart: _Restart) -> Hypothesis:
        """Gives up the rules that the best draft breaks, and lets the model finish that draft."""
        if ends := [repair for repair in restart.repairs if repair.is_clean and repair.hypothesis.ended]:
            return min(ends, key=lambda repair: repair.cost).hypothesis
        failures = [failure for failure in restart.failures if failure.refusing] or restart.failures
        failure = min(failures, key=lambda one: (len(one.refusing), not one.is_end, one.hypothesis.drop))
        hypothesis = failure.hypothesis
        if failure.token is None and (completed := self._completed(hypothesis, may_miss=True)):
            return completed
        if not failure.refusing and self._guards is None:  # nothing is left to give up: the model draws broken bytes
            last = next(node for node in hypothesis.lineage() if not node.partial)
            return replace(last, ended=True, truncated=self._engine.must_end)
        if not failure.refusing:
            self._guards = None
        matchers = [
            Matcher() if at in failure.refusing else kept for at, kept in enumerate(hypothesis.matcher.matchers)
        ]
        hypothesis = replace(hypothesis, matcher=AllOf(matchers), ends_in_term=False)
        if failure.token is None:
            hypothesis = self._cut_short(hypothesis)
        elif failure.is_end:
            hypothesis = hypothesis.end_regardless(failure.token)
        self._begin_at(hypothesis)
        return hypothesis


def _ranking(parts: Sequence[Constraint], verdicts: Sequence[Verdict]) -> tuple[float, ...]:
    """Hard constraints first, then all constraints, then the sum of their scores."""
    keeps_hard = all(verdict.achieved for part, verdict in zip(parts, verdicts, strict=True) if part.hard)
    total = sum(-math.inf if math.isnan(verdict.score) else verdict.score for verdict in verdicts)
    return keeps_hard, all(verdict.achieved for verdict in verdicts), total
