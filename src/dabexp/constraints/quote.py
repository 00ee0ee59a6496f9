"""A passage copied from a source."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import regex

from dabexp.arguments import checked
from dabexp.constraints.matcher import Backtrack, Matcher
from dabexp.constraints.patterns import require_whole
from dabexp.constraints.protocols import Measurement
from dabexp.constraints.rule import Rule
from dabexp.constraints.settings import Settings
from dabexp.engine import Chain
from dabexp.errors import require

MAX_SOURCE = 200_000  # characters
# By Unicode's word boundaries, so "don't" and "3.5" are whole, and each Chinese character is a word.
_START, _END = regex.compile(r"\b(?=\S)", regex.WORD), regex.compile(r"(?<=\S)\b", regex.WORD)


@dataclass
class Quote(Rule):
    kind: str = "quote"
    source: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.source.strip(), "quote needs a source that holds some text.")
        require(len(self.source) <= MAX_SOURCE, f"quote: the source has over {MAX_SOURCE:,} characters. Give a part.")
        require_whole("quote: the source", self.source)

    @cached_property
    def _first(self) -> "_Quoting":
        starts, ends = ([found.start() for found in edge.finditer(self.source)] for edge in (_START, _END))
        return _Quoting(self.source, frozenset(ends), starts)

    @property
    def is_streamable(self) -> bool:
        """At the limit on tokens, a word that is cut off is taken back."""
        return False

    def start(self, chain: Chain) -> Matcher:
        return self._first

    def holds(self, chain: Chain, text: str) -> bool:
        after = self._first.advance(text)
        return after is not None and after.is_accepting

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        wording = "Give only a passage that is copied word for word from"
        return f"{wording} the text." if self.source.strip() in prompt else f"{wording} this text:\n{self.source}\n"

    def measure(self, chain: Chain, text: str) -> Measurement:
        is_quoted = self.holds(chain, text)
        return Measurement(is_quoted, True, f"{text!r:.60} is {'a' if is_quoted else 'no'} passage of the source")


@checked
def quote(source: str, **settings: Unpack[Settings]) -> Quote:
    """A span of whole words, copied from `source`."""
    return Quote(source=source, **settings)


@dataclass(frozen=True)
class _Quoting(Matcher):
    source: str
    word_ends: frozenset[int]
    places: list[int]  # in the source: the end of each copy of the text so far
    written: int = 0  # characters
    since_word: int = 0  # those of them after the last whole word

    def advance(self, text: str) -> "_Quoting | None":
        places = [place + len(text) for place in self.places if self.source.startswith(text, place)]
        if not places:
            return None
        ends = (back for back in range(len(text)) if any(place - back in self.word_ends for place in places))
        since_word = next(ends, self.since_word + len(text))
        return _Quoting(self.source, self.word_ends, places, self.written + len(text), since_word)

    @property
    def is_accepting(self) -> bool:
        return bool(self.written) and not self.since_word

    @cached_property
    def suggestions(self) -> tuple[str, ...]:
        """The next word at each place."""
        ends = ((place, _END.search(self.source, place + 1)) for place in self.places)
        return tuple(dict.fromkeys(self.source[place : end.start()] for place, end in ends if end))

    def backtrack(self, refused: str) -> Backtrack:
        """A word that the model leaves halfway was not the one that it meant."""
        return Backtrack(self.since_word)

    @property
    def completion(self) -> str:
        return "" if self.is_accepting else min(self.suggestions, key=len, default="")

    @property
    def in_grammar(self) -> bool:
        return True
