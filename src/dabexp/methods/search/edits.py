"""Repairs for a text, or a part of one, that is too long, too short, or lacks something."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import regex

from dabexp import spans
from dabexp.constraints.matcher import AllOf
from dabexp.methods.search.failures import Failure, Place
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.queries import Asks
from dabexp.methods.search.repairs import Insertion, Repair, Repairer, named_terms
from dabexp.words import NEEDS_SPACE

_CUT_FACTOR = 2.5  # a full stop that the model did not want reads worse than a word that it did not want
_LAST_WORDS, _LAST_WORD_CHOICES = 8, 24  # places at which another last word is looked for, and the words tried there
_SCANNED_PLACES = 48  # at which the likely tokens are tried for a term that has no known text
_STARTS_WORD, _STARTS_SENTENCE = regex.compile(r" \w"), regex.compile(r" \p{Lu}")
_CLOSES = regex.compile(r"""["')\]]*\p{Sentence_Terminal}""")
_GOES_ON = regex.compile(r" \w|[,;]\Z")


def edits(repairer: Repairer, failure: Failure, places: Sequence[Place]) -> Asks[list[Repair]]:
    """`places` are those that the refusal reaches."""
    without, insertions = repairer.without, list(endings(repairer, failure, places))
    if "term" not in without:
        insertions += _terms(repairer, failure, places)
    if "last_word" not in without:
        insertions += yield from _last_words(repairer, failure, places)
    longer = [] if "longer" in without else (yield from _longer(repairer, failure, places))
    return (yield from repairer.cheapest(failure, insertions)) + longer


def in_another_case(failure: Failure) -> Repair | None:
    """Under a rule such as "no capitals", the model's own word in another case costs nothing."""
    at = failure.hypothesis
    if failure.token is None or failure.backtrack.characters or not failure.refusing or at.matcher.in_grammar:
        return None
    refused = at.piece(failure.token) if at.text else at.vocabulary.spell([failure.token])
    child = next(filter(None, map(at.inserting, sorted({refused.lower(), refused.upper()} - {refused}))), None)
    return None if child is None else Repair(child.overriding(at, 0), 0, 0, is_clean=True)


# A text or a part of one that is too long: it ends sooner.


def endings(repairer: Repairer, failure: Failure, places: Sequence[Place]) -> Iterator[Insertion]:
    for place in places:
        if (stop := place.stop_to_end_sentence) is None:
            yield from () if "full_stop" in repairer.without else _full_stop(failure, place)
        elif "early_end" not in repairer.without:
            yield from _closers(failure, place.hypothesis, stop)


def _full_stop(failure: Failure, place: Place) -> Iterator[Insertion]:
    """Within a sentence."""
    at = place.hypothesis
    if not failure.is_end and place.is_word_break and at.text[-1:].isalnum() and not _CLOSES.match(place.following):
        closed = at.matcher.advance(".")
        if closed and len(closed.unmet) <= len(failure.hypothesis.matcher.unmet):
            yield Insertion(at, ".", factor=_CUT_FACTOR)


def _closers(failure: Failure, at: Hypothesis, stop: str) -> Iterator[Insertion]:
    """At the end of a sentence: the end of the reply, or the mark that ends a line or a field."""
    if (closed := at.matcher.advance(stop)) is None:
        return
    if closed.is_accepting:
        yield Insertion(at, stop, ends=True, is_clean=True)
    for closer in (text for index in failure.refusing for text in closed.matchers[index].suggestions):
        if not any(map(str.isalnum, closer)):
            yield Insertion(at, stop + closer, is_clean=True)


def _last_words(repairer: Repairer, failure: Failure, places: Sequence[Place]) -> Asks[list[Insertion]]:
    """Few words have just the length that an exact count leaves, so they are looked for and not waited for."""
    near = [place.hypothesis for place in places[-_LAST_WORDS:] if place.is_word_break and place.hypothesis.text]
    if failure.token is None or named_terms(failure.hypothesis.matcher) or not near:
        return []
    found = yield [repairer.drafter.rank(at) for at in near]
    return [
        Insertion(at, f"{word}.", factor=_CUT_FACTOR)
        for at, candidates in zip(near, found, strict=True)
        for word in map(at.piece, candidates.tokens[:_LAST_WORD_CHOICES])
        if _STARTS_WORD.match(word) and (closed := at.matcher.advance(f"{word}.")) and closed.is_accepting
    ]


# A text that lacks something: it is put in where the model minds it least.


def _terms(repairer: Repairer, failure: Failure, places: Sequence[Place]) -> Iterator[Insertion]:
    last = failure.hypothesis.matcher
    concerned = AllOf([last.matchers[index] for index in failure.refusing]) if failure.is_end else last
    forms = list(dict.fromkeys(form for term in dict.fromkeys(concerned.unmet) for form in term))
    for place in (place for place in places if place.is_word_break):
        for text in (lead + form for form in forms for lead in _leads(repairer, place, form)):
            # Where the draft wrote it already, it would gain nothing.
            if not (place.following.startswith(text) or text.startswith(place.following.rstrip(" ") or "\0")):
                is_clean = place.is_sentence_break and not text.strip()[:1].isalnum()
                yield _healed(Insertion(place.hypothesis, text, is_clean=is_clean, is_term=True))
        if not last.is_accepting:
            yield from _required_ending(repairer, place)


def _required_ending(repairer: Repairer, place: Place) -> Iterator[Insertion]:
    at, ending = place.hypothesis, place.hypothesis.matcher.completion
    if _CLOSES.match(ending):  # it ends the sentence that it stands in
        if at.text[-1:].isalnum():
            is_clean = place.following.startswith(ending[0]) or (ending == "." and not place.following)
            yield Insertion(at, ending, ends=True, is_clean=is_clean, factor=_CUT_FACTOR)
    elif ending[:1].islower():  # it finishes a sentence
        if at.text[-1:].isalnum() or at.text[-1:] == ",":
            is_clean = bool(_CLOSES.match(place.following))
            yield from (Insertion(at, lead + ending, ends=True, is_clean=is_clean) for lead in (" ", ", "))
    elif ending and (place.is_sentence_break or not (ending[0].isupper() and " " in ending)):
        for lead in _leads(repairer, place, ending):
            yield _healed(Insertion(at, lead + ending, ends=True, is_clean=place.is_sentence_break))


def _leads(repairer: Repairer, place: Place, form: str) -> tuple[str, ...]:
    """What may stand between a text and a form."""
    at = place.hypothesis
    before = at.text or ("" if at.vocabulary.replies else repairer.drafter.chain.prompt)
    if _CLOSES.fullmatch(form):  # a required question mark ends a sentence, and cannot stand alone
        return ("",) if before[-1:].isalnum() else ()
    if not before[-1:].strip() or form[0].isspace():
        return ("",)
    leads = (" ",) if NEEDS_SPACE.match(form) else ("", " ")
    return (*leads, "\n\n") if place.is_sentence_break and not place.following and not form[0].islower() else leads


# A text that is too short: it goes on where the model had closed a sentence or a paragraph.


def _longer(repairer: Repairer, failure: Failure, places: Sequence[Place]) -> Asks[list[Repair]]:
    last = failure.hypothesis.matcher
    if failure.token is None or not any(() in last.matchers[index].unmet for index in failure.refusing):
        return []
    openings = [(place, wanted) for place in places if (wanted := _way_on(place))]
    if not openings:
        return (yield from _tokens_that_meet_a_term(repairer, failure, places[-_SCANNED_PLACES:]))
    found, repairs = (yield [repairer.drafter.rank(place.hypothesis) for place, _ in openings]), []
    for (place, wanted), candidates in zip(openings, found, strict=True):
        at = place.hypothesis
        allowed = [
            index
            for index, token in enumerate(candidates.tokens)
            if wanted.match(at.piece(token)) and token not in repairer.barred[at.prefix] and at.then(token)
        ]
        if allowed and (child := at.then(candidates.tokens[repairer.drafter.sample(candidates, allowed)])):
            drop = min(map(candidates.drop, allowed))
            repairs.append(repairer.repair(failure, at, replace(child, is_padded=True), drop, is_clean=False))
    return repairs


def _way_on(place: Place) -> regex.Pattern[str] | None:
    """The kind of token that would make the text longer here, in the way that a rule wants."""
    at, following = place.hypothesis, place.following
    if spans.ends_sentence(at.text, at.language) and at.text[-1].strip() and following[:1] in ("", "\n"):
        wanted, probe = _STARTS_SENTENCE, " And"
    elif at.text[-1:].isalnum() and (_CLOSES.match(following) or following[:1] in ("", "\n")):
        wanted, probe = _GOES_ON, " and"
    else:
        return None
    longer = at.matcher.advance(probe)
    return wanted if longer and len(longer.unmet) < len(at.matcher.unmet) else None


def _tokens_that_meet_a_term(repairer: Repairer, failure: Failure, places: Sequence[Place]) -> Asks[list[Repair]]:
    """For a pattern with no literal text, such as a digit."""
    found, repairs = (yield [repairer.drafter.rank(place.hypothesis) for place in places]), []
    for place, candidates in zip(places, found, strict=True):
        at = place.hypothesis
        concerned = AllOf([at.matcher.matchers[index] for index in failure.refusing])
        drafted = concerned.advance(place.following) or concerned
        for index, token in enumerate(candidates.tokens):
            after = None if token in repairer.barred[at.prefix] else concerned.advance(at.piece(token))
            if after and len(after.unmet) < len(drafted.unmet) and (child := at.then(token)):
                repairs.append(repairer.repair(failure, at, child, candidates.drop(index), is_clean=False))
                break
    return repairs


def _healed(insertion: Insertion) -> Insertion:
    """A tokenizer may spell a mark and the line break after it as one token, which the model then expects."""
    at, earlier = insertion.at, insertion.at.parent
    if earlier is None or not earlier.text or at.forced != earlier.forced or insertion.text[0].isalnum():
        return insertion
    joined = at.text[len(earlier.text) :] + insertion.text
    is_respelt = at.vocabulary.spelling(joined)[:1] not in ((), at.tokens[-1:])
    return replace(insertion, at=earlier, text=joined) if is_respelt and not earlier.partial else insertion
