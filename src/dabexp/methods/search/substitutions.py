"""Repairs for a banned span, or for a token that a grammar refuses: something else takes its place."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import islice
from os.path import commonprefix

from dabexp.constraints.matcher import AllOf
from dabexp.constraints.strictness import strict
from dabexp.engine import Prefix
from dabexp.engine.vocabulary import BROKEN
from dabexp.methods.search.drafting import Drafter
from dabexp.methods.search.failures import Failure, Place, places_of
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.options import likeliest_option
from dabexp.methods.search.queries import Asks, Candidates
from dabexp.methods.search.repairs import Insertion, Repair, Repairer

_SHORTEST_CLAUSE = 40  # characters between a comma and one that is put in
_MOST_TRIED = 4096  # tokens, where a rule refuses all the likely ones
_MOST_PARTIAL = 8  # tokens in a row that end inside a character
_MOST_MARKS = 3  # tokens that lead from one value to the next: a comma, a line break, an indent
_LONGEST_LEAD_IN = 48  # tokens
_ANSWER_HEADING = "\n\nAnswer: "  # between an answer in words and the reply


def substitutions(repairer: Repairer, failure: Failure, places: Sequence[Place]) -> Asks[list[Repair]]:
    """At the last place, where the fault starts. If nothing will do there, at the nearest other one."""
    if character := (yield from _whole_character(repairer, failure)):
        return [character]
    is_syntax = _refusing(failure, failure.hypothesis).in_grammar
    if is_syntax and failure.token is None:  # no ending fits the limit, and another token would not change that
        return []
    if again := (yield from _after_lead_in(repairer.drafter, failure)):
        return [Repair(again, 0, 0, is_clean=True)]
    later = places_of(failure, places[-1].hypothesis)[1:] if is_syntax else []
    found = (yield from _sooner_close(repairer, failure, places)) if is_syntax else []
    for place in (places[-1], *reversed(later), *reversed(places[:-1])):
        if not place.hypothesis.partial:
            substitute = _in_grammar if place.hypothesis.matcher.in_grammar else _in_prose
            if found := found + (yield from substitute(repairer, failure, place)):
                break
    return found


def _refusing(failure: Failure, at: Hypothesis) -> AllOf:
    return AllOf([at.matcher.matchers[index] for index in failure.refusing])


def _whole_character(repairer: Repairer, failure: Failure) -> Asks[Repair | None]:
    """A grammar cannot judge the first bytes of a character. So the model finishes it, and is not overridden."""
    last, drafter = failure.hypothesis, repairer.drafter
    if failure.token is None or not last.piece(failure.token).endswith(BROKEN):
        return None
    tokens, prefix = [*last.partial, failure.token], last.prefix.then(failure.token)
    while (text := last.vocabulary.spell(tokens)).endswith(BROKEN) and len(tokens) < _MOST_PARTIAL:
        (candidates,) = yield [drafter.rank(replace(last, prefix=prefix))]
        tokens.append(candidates.tokens[drafter.sample(candidates, range(len(candidates.tokens)))])
        prefix = prefix.then(tokens[-1])
        drafter.count(tokens[-1])
    at = next(node for node in last.lineage() if not node.partial)
    child = None if BROKEN in text or tokens[-1] in at.vocabulary.end_tokens else at.inserting(text)
    return Repair(child, 0, 0, is_clean=True) if child and len(child.tokens) <= drafter.limit else None


# In a grammar.


def _after_lead_in(drafter: Drafter, failure: Failure) -> Asks[Hypothesis | None]:
    """The start of the reply again, once the model has written its own lead-in, which is not shown.

    That may be a code fence, or a short answer in words. Made to open with the digits of a date, a model guesses, and
    after "It fell on November 9, 1989" it only copies. This is draft-conditioned decoding (arXiv 2603.03305). It did
    not help in choosing among options, so those go without.
    """
    start, vocabulary = failure.hypothesis, drafter.engine.vocabulary
    if start.prefix.parent or failure.token is None or failure.is_end or not start.matcher.in_grammar:
        return None
    # It keeps its last space only where that is a token of its own, as before a digit.
    heading = vocabulary.spelling(_ANSWER_HEADING + (start.matcher.completion[:1] or "a"))[:-1]
    has_room = len(drafter.chain.context) + _LONGEST_LEAD_IN + len(heading) + drafter.limit <= vocabulary.limit
    if not (vocabulary.replies and has_room) or any(map(_is_option, start.matcher.suggestions)):
        return None
    tokens, prefix = [failure.token], start.prefix.then(failure.token)
    while len(tokens) < _LONGEST_LEAD_IN:
        for token in (yield from drafter.draw(replace(start, prefix=prefix)))[: _LONGEST_LEAD_IN - len(tokens)]:
            lead_in = vocabulary.spell(tokens)
            if (lead_in.isspace() or lead_in.endswith("\n")) and start.then(token):
                return replace(start, prefix=prefix)
            drafter.count(token)
            if token in vocabulary.end_tokens:
                return replace(start, prefix=reduce(Prefix.then, heading, prefix))
            tokens, prefix = [*tokens, token], prefix.then(token)
    return None


def _is_option(suggestion: str) -> bool:
    """Whether it is ranked as a whole. A lone mark is only a last resort."""
    return len(suggestion) > 1 or not suggestion.isascii()


def _in_grammar(repairer: Repairer, failure: Failure, place: Place) -> Asks[list[Repair]]:
    """The model's likeliest token that fits, as it has its own way to lay out marks, or else a whole option."""
    at, barred = place.hypothesis, repairer.barred[place.hypothesis.prefix]
    is_done = at.matcher.is_accepting and place.following.startswith(("\n", "`")) and not failure.is_end
    if is_done and (ended := at.end()):  # in a code fence the end itself is unlikely, and more digits would beat it
        return [Repair(ended, 0, 0, is_clean=True)]
    texts = _open_suggestions(failure, at)
    options = list(filter(_is_option, texts))
    if place.next_token is not None and not _begins_any(options, at, place.next_token):
        barred.add(place.next_token)
    steered, is_syntax = strict(at.matcher), _refusing(failure, failure.hypothesis).in_grammar

    def fits(token: int) -> bool:
        piece = at.piece(token)
        if token in barred or (piece and steered.advance(piece) is None) or not at.then(token):
            return False
        # The first token of an option would look cheaper than all of it.
        return not _begins_any(options, at, token) and (is_syntax or not _dodges(at, place.following, piece))

    (candidates,) = yield [repairer.drafter.rank(at)]
    found = _likeliest_token(repairer, failure, at, candidates, fits)
    if not found and at.matcher.is_accepting:
        found = yield from repairer.cheapest(failure, [Insertion(at, "", ends=True, is_clean=True)], rounds=1)
    bound = min((repair.drop for repair in found), default=float("inf"))
    if option := (yield from likeliest_option(repairer, at, options if found else texts, bound)):
        found.append(repairer.repair(failure, at, *option, is_clean=True))
    return found or (yield from _any_token(repairer, failure, at, fits))


def _open_suggestions(failure: Failure, at: Hypothesis) -> list[str]:
    """Without one that the draft wrote here in full and went on from, as that led to the failure."""
    texts = list(dict.fromkeys(text.rstrip(" ") or text for text in at.matcher.suggestions))
    drafted = failure.hypothesis.text[len(at.text) :].removeprefix("" if at.text else " ")
    is_halfway = any(text.startswith(drafted) and text != drafted for text in texts)
    written = "" if is_halfway else max((text for text in texts if drafted.startswith(text)), key=len, default="")
    return [text for text in texts if text != written]


def _begins_any(texts: Sequence[str], at: Hypothesis, token: int) -> bool:
    piece = at.piece(token) if at.text else at.piece(token).removeprefix(" ")
    start = piece.removesuffix(BROKEN)
    if start != piece:
        return any(text.startswith(start) and not text[len(start) :][:1].isascii() for text in texts)
    return bool(piece) and any(text.startswith(piece) and text != piece for text in texts)


def _sooner_close(repairer: Repairer, failure: Failure, places: Sequence[Place]) -> Asks[list[Repair]]:
    """Where the fault is in a part that the draft need not have opened, such as one more key, it can go without."""
    for place in reversed(places[-1 - _MOST_MARKS : -1]):
        at = place.hypothesis
        if at.partial or any(map(str.isalnum, place.following)) or not (ending := at.matcher.completion):
            break
        if not ending.startswith(drafted := "".join(place.following.split())):
            (candidates,) = yield [repairer.drafter.rank(at)]
            shared = len(commonprefix([drafted, ending]))  # noqa: RUF071 - of texts
            return _likeliest_token(repairer, failure, at, candidates, partial(_closes, repairer, at, shared))
    return []


def _closes(repairer: Repairer, at: Hypothesis, shared: int, token: int) -> bool:
    """Whether a token keeps to the shortest ending, or follows it for more than `shared` characters."""
    marks, ending = "".join(at.piece(token).split()), at.matcher.completion
    is_on_way = bool(marks) and (ending.startswith(marks) or marks.startswith(ending[: shared + 1]))
    return is_on_way and token not in repairer.barred[at.prefix] and at.then(token) is not None


# In prose.


def _in_prose(repairer: Repairer, failure: Failure, place: Place) -> Asks[list[Repair]]:
    at, barred = place.hypothesis, repairer.barred[place.hypothesis.prefix]
    suggested = dict.fromkeys(text.rstrip(" ") or text for text in _refusing(failure, at).suggestions)
    texts = [spelt for text in suggested if (spelt := next(filter(at.inserting, (text, f" {text}")), None))]
    if not any(text.startswith(place.following.lstrip(" " * (not at.text))) for text in texts if place.following):
        barred.update([] if place.next_token is None else [place.next_token])
    insertions = [Insertion(at, text, is_clean=True) for text in texts]
    insertions = [insertion for insertion in insertions if insertion.tokens[0] not in barred]
    if failure.is_end and (ending := at.matcher.completion):
        insertions.append(Insertion(at, ending, ends=True, is_clean=True))

    def fits(token: int) -> bool:
        if token in barred or not at.then(token) or _begins_any(texts, at, token):
            return False
        is_set_off = at.vocabulary.replies and not at.text  # by a space that is no part of the reply
        return not _dodges(
            at, place.following.removeprefix(" " * is_set_off), at.piece(token).removeprefix(" " * is_set_off)
        )

    candidates = yield from repairer.drafter.candidates(at, fits)
    found = yield from repairer.cheapest(failure, insertions, rounds=1)
    found += _likeliest_token(repairer, failure, at, candidates, fits)
    return found or (yield from _any_token(repairer, failure, at, fits))


def _dodges(at: Hypothesis, wanted: str, piece: str) -> bool:
    """Whether a token stalls with white space or one more comma, or glues letters on, in place of a word."""
    splits_word = piece.startswith((" '", " \u2019")) and not wanted[:1].isspace()  # as "isn 't" for "isn't"
    is_respaced = splits_word or (piece != wanted and piece.strip() == wanted.strip())
    needs_space = at.text[-1:].isalnum() or at.text.endswith(tuple(".,;:!?"))  # an opening quote needs none
    is_glued = wanted[:1] in (" ", ",") and needs_space and piece[:1].isalpha()
    stalls = (at.text[-1:] + piece).isspace() or (piece == "," and "," in at.text[-_SHORTEST_CLAUSE:])
    return is_glued or (bool(wanted.strip()) and (stalls or is_respaced))


# One token.


def _likeliest_token(
    repairer: Repairer, failure: Failure, at: Hypothesis, candidates: Candidates, fits: Callable[[int], bool]
) -> list[Repair]:
    """One that fits, drawn from the candidates as the model would draw."""
    allowed = repairer.drafter.fitting(candidates, fits)
    child = at.then(candidates.tokens[repairer.drafter.sample(candidates, allowed)]) if allowed else None
    return [repairer.repair(failure, at, child, min(map(candidates.drop, allowed)), is_clean=True)] if child else []


def _any_token(repairer: Repairer, failure: Failure, at: Hypothesis, fits: Callable[[int], bool]) -> Asks[list[Repair]]:
    """The first of the whole vocabulary that fits."""
    (candidates,) = yield [replace(repairer.drafter.rank(at), count=None)]
    first = next(filter(fits, islice(_may_open(at, candidates.tokens), _MOST_TRIED)), None)
    return _likeliest_token(repairer, failure, at, candidates, lambda token: token == first)


def _may_open(at: Hypothesis, tokens: Sequence[int]) -> Iterator[int]:
    """The tokens whose first character the rules take. That spares them most of a vocabulary."""
    verdicts: dict[str, bool] = {}
    for token in tokens:
        first = at.piece(token)[:1]
        if first not in verdicts:
            verdicts[first] = at.matcher.advance(first) is not None
        if verdicts[first]:
            yield token
