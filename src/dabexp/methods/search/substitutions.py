"""Repairs for a banned span, or for a token that a grammar refuses: something else takes its place."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from dabexp.constraints.matcher import AllOf
from dabexp.methods.search.failures import Failure, Place
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.queries import Asks
from dabexp.methods.search.repairs import Insertion, Repair, Repairer

_OPTION_ROUNDS = 16  # of scoring among the options of a grammar, where the best one is the answer
_SHORTEST_CLAUSE = 40  # characters between a comma and one that is put in
_MOST_TRIED = 4096  # tokens, where a rule refuses all the likely ones


def substitutions(repairer: Repairer, failure: Failure, places: Sequence[Place]) -> Asks[list[Repair]]:
    """At the last place. If nothing will do there, at the one before."""
    for place in (place for place in reversed(places) if not place.hypothesis.partial):
        if found := (yield from _substitutions_at(repairer, failure, place)):
            return found
    return []


def _substitutions_at(repairer: Repairer, failure: Failure, place: Place) -> Asks[list[Repair]]:
    at, barred = place.hypothesis, repairer.barred[place.hypothesis.prefix]
    texts = [text for text in _suggestions(failure, place) if at.inserting(text) or at.inserting(f" {text}")]
    texts = [text if at.inserting(text) else f" {text}" for text in texts]
    if not any(text.startswith(place.following.lstrip(" " * (not at.text))) for text in texts if place.following):
        barred.update([] if place.next_token is None else [place.next_token])
    insertions = [Insertion(at, text, is_clean=True) for text in texts]
    insertions = [insertion for insertion in insertions if insertion.tokens[0] not in barred]
    if failure.is_end and not at.matcher.in_grammar and (ending := at.matcher.completion):
        insertions.append(Insertion(at, ending, ends=True, is_clean=True))

    def fits(token: int) -> bool:
        if token in barred or not at.then(token):
            return False
        piece = at.piece(token) if at.text else at.piece(token).removeprefix(" ")
        # The first token of a suggested text would look cheaper than all of it.
        is_part = piece and any(text.startswith(piece) and text != piece for text in texts)
        return not is_part and (at.matcher.in_grammar or not _dodges(at, place.following, piece))

    (candidates,) = yield [repairer.drafter.rank(at)]
    allowed = [index for index, token in enumerate(candidates.tokens) if fits(token)]
    found = yield from repairer.cheapest(failure, insertions, _OPTION_ROUNDS if at.matcher.in_grammar else 1)
    if not allowed and not found:
        (candidates,) = yield [replace(repairer.drafter.rank(at), count=None)]
        tried = islice(_may_open(at, candidates.tokens), _MOST_TRIED)
        allowed = list(islice((index for index in tried if fits(candidates.tokens[index])), 1))
    if allowed and (child := at.then(candidates.tokens[repairer.drafter.sample(candidates, allowed)])):
        found.append(repairer.repair(failure, at, child, min(map(candidates.drop, allowed)), is_clean=True))
    return found


def _suggestions(failure: Failure, place: Place) -> list[str]:
    """The matchers' own, and the refused text in another case, for a rule such as "no capitals"."""
    matcher, refused = place.hypothesis.matcher, place.following
    concerned = matcher if matcher.in_grammar else AllOf([matcher.matchers[at] for at in failure.refusing])
    may_respell = not failure.backtrack.characters and not matcher.in_grammar and place.hypothesis.text
    respelt = {refused.lower(), refused.upper()} - {refused} if may_respell else set()
    return list(dict.fromkeys([*(text.rstrip(" ") or text for text in concerned.suggestions), *sorted(respelt)]))


def _dodges(at: Hypothesis, wanted: str, piece: str) -> bool:
    """Whether a token stalls with white space or one more comma, or glues letters on, in place of a word."""
    is_glued = wanted[:1] in (" ", ",") and at.text[-1:].isalpha() and piece[:1].isalpha()
    stalls = (at.text[-1:] + piece).isspace() or (piece == "," and "," in at.text[-_SHORTEST_CLAUSE:])
    return is_glued or (bool(wanted.strip()) and stalls)


def _may_open(at: Hypothesis, tokens: Sequence[int]) -> Iterator[int]:
    """The indices of the tokens whose first character the rules take. That spares them most of a vocabulary."""
    verdicts: dict[str, bool] = {}
    for index, token in enumerate(tokens):
        first = at.piece(token)[:1]
        if first not in verdicts:
            verdicts[first] = at.matcher.advance(first) is not None
        if verdicts[first]:
            yield index
