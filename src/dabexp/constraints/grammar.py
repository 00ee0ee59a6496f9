"""Rules on the whole text: a regular expression, or a list to choose from."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from string import ascii_lowercase, ascii_uppercase

import regex
from llguidance import LLMatcher

from dabexp.constraints.llguidance_matcher import GrammarMatcher
from dabexp.constraints.matcher import Backtrack, Matcher, Term
from dabexp.constraints.patterns import MAX_PATTERN, Outline, compiled, matched, outline, require_whole
from dabexp.constraints.protocols import Measurement
from dabexp.constraints.rule import Rule, quoted_list
from dabexp.engine import Chain
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require

MAX_OPTIONS = 10_000
MAX_SUGGESTIONS = 32
_MAX_STATED_OPTIONS = 100  # a longer list would crowd out the request


def require_within(name: str, shortest: str, vocabulary: Vocabulary, length: int) -> None:
    needed = len(vocabulary.spelling(shortest))
    require(needed <= length, f"{name} needs {needed} tokens, for {shortest!r:.60}. Raise the limit of {length}.")


@dataclass
class Regex(Rule):
    kind: str = "regex"
    pattern: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(isinstance(self.pattern, str) and self.pattern, "regex needs a pattern, as text.")
        first = _first(self.pattern)
        require(first.is_accepting or first.completion, f"No text matches {self.pattern!r:.60}.")

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        require_within(f"The pattern {self.pattern!r:.60}", _first(self.pattern).completion, vocabulary, length)

    def holds(self, chain: Chain, text: str) -> bool:
        return matched(compiled(self.pattern).fullmatch, text)

    def start(self, chain: Chain) -> Matcher:
        return _first(self.pattern)

    @property
    def is_streamable(self) -> bool:
        """At the limit on tokens, text is taken back to make room for the ending."""
        return False

    @property
    def opening(self) -> str:
        """The text that every match starts with."""
        return _first(self.pattern).matcher.forced

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        return "" if self.pattern in prompt else f"Reply only with text that matches the pattern {self.pattern}"


@lru_cache(256)
def _first(pattern: str) -> "_Matching":
    compiled(pattern)
    spelled = regex.sub(r"\\.", lambda found: r"\z" if found[0] == r"\Z" else found[0], pattern)
    matcher = GrammarMatcher.of(f"The pattern {pattern!r:.60}", LLMatcher.grammar_from_regex(spelled))
    return _Matching(matcher, outline(pattern), len(outline(pattern).shortest))


@dataclass(frozen=True)
class _Matching(Matcher):
    matcher: GrammarMatcher
    outline: Outline
    least: int  # no shorter ending fits

    def advance(self, text: str) -> Matcher | None:
        least = len(self.completion) if "completion" in vars(self) else self.least
        matcher = self.matcher.advance(text)
        return _Matching(matcher, self.outline, least - len(text)) if matcher else None

    @property
    def is_accepting(self) -> bool:
        return self.matcher.ends_with("")

    @cached_property
    def completion(self) -> str:
        endings = self.outline.endings
        return next(
            filter(self.matcher.ends_with, islice(endings, bisect_left(endings, self.least, key=len), None)), ""
        )

    @property
    def suggestions(self) -> tuple[str, ...]:
        # In syntax, a search ranks a longer text as a whole option, and "0000" for four digits is no such thing.
        opening = [] if self.in_grammar else regex.findall(r"^\s*\S+", self.completion)
        texts = [self.matcher.forced, *opening, *self.completion[:1], *self.matcher.characters[::-1][:MAX_SUGGESTIONS]]
        return tuple(filter(None, dict.fromkeys(texts)))

    @property
    def in_grammar(self) -> bool:
        return not any(letters in self.matcher.characters for letters in (ascii_lowercase, ascii_uppercase))


@dataclass
class Choice(Rule):
    kind: str = "choice"
    options: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(isinstance(self.options, list) and self.options, "choice needs a list of texts.")
        require(len(self.options) <= MAX_OPTIONS, f"choice has over {MAX_OPTIONS:,} options.")
        for option in self.options:
            require(isinstance(option, str), f"choice: {option!r:.40} is no text. Put it in quotes.")
            require_whole("choice: an option", option)
            require(0 < len(option) <= MAX_PATTERN, f"choice: an option has 1 to {MAX_PATTERN:,} characters.")

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        shortest = min(self.options, key=lambda option: len(vocabulary.spelling(option)))
        require_within("The choice", shortest, vocabulary, length)

    def holds(self, chain: Chain, text: str) -> bool:
        return text in self.options

    def start(self, chain: Chain) -> Matcher:
        return _Choosing(sorted(set(self.options)))

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        is_too_long = len(self.options) > _MAX_STATED_OPTIONS
        return "" if is_too_long else f"Reply only with {quoted_list(self.options, 'or')}."

    def measure(self, chain: Chain, text: str) -> Measurement:
        chosen = text.removeprefix(" ")
        return Measurement(chosen, self.options, f"{chosen!r:.60} is {'an' if chosen in self.options else 'no'} option")


@dataclass(frozen=True)
class _Choosing(Matcher):
    rests: list[str]  # of the options that are still open, sorted
    written: int = 0  # characters

    def advance(self, text: str) -> Matcher | None:
        start, end = (bisect_left(self.rests, bound) for bound in (text, text + "\U0010ffff"))
        rests = [rest[len(text) :] for rest in self.rests[start:end]]
        return _Choosing(rests, self.written + len(text)) if rests else None

    @property
    def is_accepting(self) -> bool:
        return not self.rests[0]

    @property
    def unmet(self) -> tuple[Term, ...]:
        return () if self.is_accepting else (self.suggestions,)

    @cached_property
    def suggestions(self) -> tuple[str, ...]:
        return tuple(filter(None, self.rests))

    def backtrack(self, refused: str) -> Backtrack:
        """An option that the model leaves halfway was not its answer, so all of them are ranked from their start."""
        return Backtrack(0 if refused and self.is_accepting else self.written)

    @cached_property
    def completion(self) -> str:
        return min(self.rests, key=len)

    @property
    def in_grammar(self) -> bool:
        return True
