"""What a text may not hold, and how often a regular expression occurs in it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import regex
import torch
from torch import Tensor

from dabexp.constraints.counts import bounds_in_words, require_bounds
from dabexp.constraints.matcher import AfterSpace, AllOf, Matcher, Term
from dabexp.constraints.matches import Wanted, banned_words_in, compiled, matches, words_banned
from dabexp.constraints.protocols import Measurement
from dabexp.constraints.rule import Rule, quoted_list
from dabexp.engine import Chain, Drafts
from dabexp.words import forms_of, tidy_keywords

_ATOM = regex.compile(r"(\\[pP]\{\w+\}|\\.|\[(?:\\.|[^\]])+\]|\(\?[a-zA-Z]+\)|.)([*?]|\+|\{[\d,]+\})?\??", regex.DOTALL)
_LITERAL = regex.compile(r"\\\W|[^\\.^$*+?{}\[\]|()]")
_MAX_STATED_BANS = 10
_PATTERNS_IN_WORDS = {
    **dict.fromkeys([r"\d", r"\d+", "[0-9]", "[0-9]+"], "digits"),
    **dict.fromkeys(["[A-Z]", r"\p{Lu}"], "capital letters"),
    **dict.fromkeys(["[a-z]", r"\p{Ll}"], "lower-case letters"),
    **dict.fromkeys([r"\p{Extended_Pictographic}", r"\p{Emoji_Presentation}"], "emoji"),
}


@dataclass
class Forbidden(Rule):
    """The engine keeps its words out for every method. Only a search keeps out its patterns."""

    kind: str = "forbidden"
    words: list[Any] | None = None
    patterns: list[str] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._patterns = [compiled(pattern) for pattern in self.patterns or ()]

    @cached_property
    def _tidy_words(self) -> tuple[str, ...]:
        return tidy_keywords(self.words) if self.words else ()

    @cached_property
    def _forms(self) -> Term:
        return tuple(form for word in self._tidy_words for form in forms_of(word))

    def _found_in(self, chain: Chain, continuation: str) -> list[str]:
        """Words see the join with the prompt, so `continuation` has its leading space. Patterns see the text alone."""
        text = continuation.removeprefix(" ")
        by_patterns = [match[0] for pattern in self._patterns for match in matches(pattern, text)]
        return list(dict.fromkeys([*banned_words_in(self._forms, chain, continuation), *by_patterns]))

    def holds(self, chain: Chain, text: str) -> bool:
        return not self._found_in(replace(chain, prompt=""), text)

    def satisfied(self, drafts: Drafts) -> Tensor:
        kept = [not self._found_in(chain, text) for chain, text in zip(drafts.chains, drafts.texts, strict=True)]
        return torch.tensor(kept, device=drafts.tokens.device)

    def start(self, chain: Chain) -> Matcher:
        return AllOf([words_banned(self._forms, replace(chain, prompt="")), *self._pattern_matchers()])

    def start_continuation(self, chain: Chain) -> Matcher:
        return AllOf([words_banned(self._forms, chain), *map(AfterSpace, self._pattern_matchers())])

    def _pattern_matchers(self) -> list[Matcher]:
        return [Wanted(pattern, 0, 0).start() for pattern in self._patterns]

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        """A long list would crowd out the request, and a small model cannot read a pattern."""
        words = self._tidy_words
        named = [_PATTERNS_IN_WORDS[pattern] for pattern in self.patterns or () if pattern in _PATTERNS_IN_WORDS]
        named += [quoted_list(words, "or")] if 0 < len(words) <= _MAX_STATED_BANS else []
        return f"Do not use {' or '.join(named)}." if named else ""

    def measure_draft(self, draft: Drafts) -> Measurement:
        (chain,) = draft.chains
        found = self._found_in(chain, draft.texts[0])
        return Measurement(found, [], f"holds {quoted_list(found, 'and')}" if found else "holds nothing forbidden")


def _edges(pattern: str) -> tuple[str, str]:
    """The literal text at a pattern's two ends. One that is all literal has no second."""
    atoms = [
        (atom, count) for atom, count in _ATOM.findall(pattern) if atom not in ("^", "$", r"\b") and atom[:2] != "(?"
    ]
    atoms = [(atom, count) for atom, count in atoms if not (count and count in "*?" and atom in (" ", r"\s"))]
    runs = "".join(
        atom[-1] if _LITERAL.fullmatch(atom) and not count else "\n" if (atom, count) == (r"\n", "") else "\0"
        for atom, count in atoms
    ).split("\0")
    return ("", "") if ("|", "") in atoms else (runs[0], runs[-1] if runs[1:] and runs[0] else "")


@dataclass
class Occurs(Rule):
    kind: str = "occurs"
    pattern: str = ""
    min: int = 1
    max: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_bounds(f"occurs {self.pattern!r:.40}", self.min, self.max)
        compiled(self.pattern)

    def holds(self, chain: Chain, text: str) -> bool:
        return self.min <= len(matches(compiled(self.pattern), text)) <= (math.inf if self.max is None else self.max)

    def start(self, chain: Chain) -> Matcher:
        opener, closer = _edges(self.pattern)
        return Wanted(compiled(self.pattern), self.min, self.max, (opener,) if opener else (), closer).start()

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        """By its literal text, which a small model follows better than a pattern. A bare maximum is a ban."""
        if not self.min:
            return ""
        opener, closer = (edge.strip() for edge in _edges(self.pattern))
        times = f"{bounds_in_words(self.min, self.max)} time{'s' * ((self.max or self.min) > 1)}"
        if not opener:
            return f"Include text that matches the pattern {self.pattern} {times}."
        is_literal = compiled(self.pattern).fullmatch(opener)
        return f'Include "{opener}{"" if is_literal else "..."}{closer}" {times}.'

    def measure(self, chain: Chain, text: str) -> Measurement:
        found = len(matches(compiled(self.pattern), text.removeprefix(" ")))
        summary = f"{found} of {bounds_in_words(self.min, self.max)} matches of {self.pattern!r:.60}"
        return Measurement(found, (self.min, self.max), summary)
