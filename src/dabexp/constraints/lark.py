"""A context-free grammar, in llguidance's Lark syntax."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Unpack

from llguidance import LLMatcher

from dabexp.arguments import checked
from dabexp.constraints.llguidance_matcher import GrammarMatcher
from dabexp.constraints.matcher import Matcher
from dabexp.constraints.patterns import require_whole
from dabexp.constraints.rule import Rule
from dabexp.constraints.settings import Settings
from dabexp.engine import Chain
from dabexp.errors import require

MAX_GRAMMAR = 100_000  # characters
_MOST_STEPS = 200  # in looking for an ending
_CLOSERS = ")]}>\"';."


@dataclass
class Grammar(Rule):
    kind: str = "grammar"
    lark: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(len(self.lark) <= MAX_GRAMMAR, f"The grammar has over {MAX_GRAMMAR:,} characters. Shorten it.")
        require("start" in self.lark, 'The grammar needs a rule named start, such as start: "yes" | "no".')
        require_whole("The grammar", self.lark)
        require(
            _first(self.lark).matcher.characters, "The grammar has no text. Give its rule start something to write."
        )

    @property
    def is_streamable(self) -> bool:
        """At the limit on tokens, text is taken back to make room for the ending."""
        return False

    def start(self, chain: Chain) -> Matcher:
        return _first(self.lark)

    def holds(self, chain: Chain, text: str) -> bool:
        return _first(self.lark).matcher.ends_with(text)

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        lark = self.lark.strip()
        return "" if lark in prompt else f"Reply only with text that follows this Lark grammar:\n{lark}\n"


@checked
def grammar(lark: str, **settings: Unpack[Settings]) -> Grammar:
    """Texts that the rule `start` of a grammar makes."""
    return Grammar(lark=lark, **settings)


@lru_cache(64)
def _first(lark: str) -> "_Parsing":
    return _Parsing(GrammarMatcher.of("The grammar", LLMatcher.grammar_from_lark(lark)))


@dataclass(frozen=True)
class _Parsing(Matcher):
    matcher: GrammarMatcher

    def advance(self, text: str) -> Matcher | None:
        matcher = self.matcher.advance(text)
        return None if matcher is None else _Parsing(matcher)

    @property
    def is_accepting(self) -> bool:
        return self.matcher.ends_with("")

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (self.matcher.forced,) if self.matcher.forced else tuple(self.matcher.characters)

    @cached_property
    def completion(self) -> str:
        """llguidance knows no way to the end, so a few simple policies are tried. It is empty if none gets there."""
        taken = Counter[tuple[str, str]]()

        def least_taken(choices: str) -> str:
            chosen = min(choices, key=lambda character: taken[choices, character])
            taken[choices, chosen] += 1
            return chosen

        return next(filter(None, (_ending(self.matcher, choose) for choose in (least_taken, max, min))), "")

    @property
    def in_grammar(self) -> bool:
        return True


def _ending(first: GrammarMatcher, choose: Callable[[str], str]) -> str:
    matcher: GrammarMatcher | None = first
    text = ""
    for _ in range(_MOST_STEPS):
        if matcher is None or matcher.ends_with("") or not matcher.characters:
            break
        piece = matcher.forced or choose(_promising(matcher))
        text, matcher = text + piece, matcher.advance(piece)
    return text if matcher and matcher.ends_with("") else ""


def _promising(matcher: GrammarMatcher) -> str:
    """A character that ends the text or closes something, or else those that change what may follow."""
    allowed = matcher.characters
    if last := next(filter(matcher.ends_with, allowed), None):
        return last
    moving = "".join(one for one in allowed if (after := matcher.advance(one)) and after.characters != allowed)
    is_free_text = "a" in allowed and moving  # there a closing mark may close nothing
    return next((mark for mark in _CLOSERS if mark in (moving if is_free_text else allowed)), moving or allowed)
