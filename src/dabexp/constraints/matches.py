"""How often a word or a regular expression occurs: the matcher that keywords, bans and `occurs` share."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import regex

from dabexp.constraints import patterns
from dabexp.constraints.matcher import WHOLE_TEXT, AllOf, Backtrack, Matcher, Term
from dabexp.engine import Chain
from dabexp.errors import UserError, require
from dabexp.words import folded

_LOOKBEHIND = 32  # characters that are kept before the place where a match can start


def compiled(pattern: str) -> Any:
    found = patterns.compiled(pattern)
    require(not found.fullmatch(""), f"{pattern!r:.60} matches where there is no text, so it cannot be counted.")
    return found


def matches(pattern: Any, text: str, start: int = 0, partial: bool = False) -> list[Any]:
    try:
        return list(pattern.finditer(text, start, partial=partial, timeout=patterns.SECONDS))
    except TimeoutError:
        raise UserError(f"{pattern.pattern!r:.60} takes too long to match. Simplify its nested repeats.") from None


@dataclass(frozen=True)
class Wanted:
    """A pattern, and how many matches of it a text may have."""

    pattern: Any
    min: int = 0
    max: int | None = None
    forms: Term = ()  # each writes a match, or opens one
    closer: str = ""  # what closes an open match
    fold: Callable[[str], str] = str  # the pattern reads the text through it

    def start(self, prompt: str = "") -> Matcher:
        """A match lies wholly after `prompt`, which only decides whether a word starts."""
        before = self.fold(prompt[-_LOOKBEHIND:])
        return _Matched(self, before, len(before), 0, 0)


@dataclass(frozen=True)
class _Matched(Matcher):
    wanted: Wanted
    window: str  # the end of the text
    start: int  # the first place in it where a match can still begin or change
    settled: int  # the matches before that place
    found: int  # all matches. A further letter may undo one at the very end

    def advance(self, text: str) -> Matcher | None:
        after = self.read(text)
        # "cat" may still become "catfish", so a match counts against the maximum once a letter cannot undo it.
        return None if after._is_over and after.read("x")._is_over else after

    def read(self, text: str) -> "_Matched":
        window, settled, found = self.window + self.wanted.fold(text), self.settled, self.settled
        start = len(window)
        for match in matches(self.wanted.pattern, window, self.start, partial=True):
            found += not match.partial
            if match.partial or match.end() >= len(window) - 1:  # "planet" and an apostrophe may become "planet's"
                start = min(start, match.start())
            else:
                settled += 1
        cut = max(start - _LOOKBEHIND, 0)
        return _Matched(self.wanted, window[cut:], start - cut, settled, found)

    @property
    def _is_over(self) -> bool:
        return self.wanted.max is not None and self.found > self.wanted.max

    @property
    def is_accepting(self) -> bool:
        return self.found >= self.wanted.min and not self._is_over

    @cached_property
    def unmet(self) -> tuple[Term, ...]:
        wanted = self.wanted
        terms = ((wanted.forms, (wanted.closer,)) if wanted.closer else (wanted.forms,)) * (wanted.min - self.found)
        is_open = wanted.closer and self.found == self.settled and self.window[self.start :].startswith(wanted.forms)
        return terms[1:] if is_open else terms

    def backtrack(self, refused: str) -> Backtrack:
        if not refused and not self._is_over:
            return WHOLE_TEXT if self.settled < self.wanted.min else Backtrack(len(self.window) - self.start)
        found = matches(self.wanted.pattern, self.window + self.wanted.fold(refused), self.start)
        first_too_many = found[(self.wanted.max or 0) - self.settled :][:1]
        return Backtrack(max(len(self.window) - first_too_many[0].start(), 0) if first_too_many else 0)


@lru_cache(1024)
def word_pattern(forms: Term) -> Any:
    """For folded text. A word must stand whole, and a mark counts wherever it stands."""
    phrases = [r"\s+".join(map(regex.escape, folded(form).split())) for form in forms]
    words = [phrase for phrase, form in zip(phrases, forms, strict=True) if any(map(str.isalnum, form))]
    whole = [rf"\b(?:{'|'.join(words)})\b"] if words else []
    return regex.compile("|".join([*whole, *(mark for mark in phrases if mark not in words)]) or "(?!)", regex.WORD)


def words_wanted(terms: Sequence[Term], prompt: str, whole: bool = True) -> Matcher:
    """One form of each term, as often as the term is listed. One that is not `whole` may be part of a word."""
    matchers = []
    for forms, times in Counter(terms).items():
        pattern = word_pattern(forms) if whole else regex.compile("|".join(map(regex.escape, forms)))
        matchers.append(Wanted(pattern, times, None, forms, fold=folded if whole else str).start(prompt))
    return AllOf(matchers)


def words_banned(words: Sequence[str], chain: Chain) -> Matcher:
    """It also sees a word or a phrase that the prompt began and the text finishes."""
    pattern, before = word_pattern(tuple(words)), _continued(chain)
    begun = (match.start() for match in matches(pattern, before, partial=True) if match.partial)
    return _Matched(Wanted(pattern, 0, 0, fold=folded), before, min(begun, default=len(before)), 0, 0)


def banned_words_in(words: Sequence[str], chain: Chain, continuation: str) -> list[str]:
    """The plain check for `words_banned`. `continuation` has its leading space."""
    before = _continued(chain)
    found = matches(word_pattern(tuple(words)), before + folded(continuation))
    return [match[0] for match in found if match.end() > len(before)]


def _continued(chain: Chain) -> str:
    """The end of the prompt, if the text continues it. A reply continues nothing."""
    return "" if chain.vocabulary and chain.vocabulary.replies else folded(chain.prompt[-4 * _LOOKBEHIND :])
