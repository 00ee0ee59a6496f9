"""How a text starts, and how it ends."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from dabexp.constraints.matcher import Backtrack, Matcher, Term
from dabexp.constraints.protocols import Measurement
from dabexp.constraints.rule import Rule
from dabexp.engine import Chain
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require

# An ending is looked for a place this many characters back: far enough to come before a letter's sign-off.
_ENDING_REACH = 400
_ENDINGS_IN_WORDS = {"?": "End with a question.", "!": "End with an exclamation mark.", ".": "End with a full stop."}


@dataclass
class Affix(Rule):
    text: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.text, f"{self.kind} needs a text.")

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        size = len(vocabulary.encode(self.text))
        require(size <= length, f"The text of {self.kind} needs {size} tokens. Raise the limit of {length}.")


@dataclass
class StartsWith(Affix):
    kind: str = "starts_with"

    def holds(self, chain: Chain, text: str) -> bool:
        return text.startswith(self.text)

    def start(self, chain: Chain) -> Matcher:
        return _Opening(self.text)

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        return f'Begin with "{self.text}".'

    def measure(self, chain: Chain, text: str) -> Measurement:
        opening = text.removeprefix(" ")[: len(self.text)]
        return Measurement(opening, self.text, f"starts with {opening!r}, for {self.text!r}")


@dataclass
class EndsWith(Affix):
    kind: str = "ends_with"

    def holds(self, chain: Chain, text: str) -> bool:
        return text.endswith(self.text)

    def start(self, chain: Chain) -> Matcher:
        return _Ending(self.text, "")

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        return _ENDINGS_IN_WORDS.get(self.text, f'End with "{self.text.strip() or self.text}"')

    def measure(self, chain: Chain, text: str) -> Measurement:
        ending = text[-len(self.text) :]
        return Measurement(ending, self.text, f"ends with {ending!r}, for {self.text!r}")


@dataclass(frozen=True)
class _Opening(Matcher):
    rest: str

    def advance(self, text: str) -> Matcher | None:
        if text.startswith(self.rest):
            return Matcher()
        return _Opening(self.rest[len(text) :]) if self.rest.startswith(text) else None

    @property
    def is_accepting(self) -> bool:
        return False

    @property
    def unmet(self) -> tuple[Term, ...]:
        return ((self.rest,),)

    @property
    def suggestions(self) -> tuple[str, ...]:
        return (self.rest,)

    @property
    def in_grammar(self) -> bool:
        return True


@dataclass(frozen=True)
class _Ending(Matcher):
    ending: str
    tail: str  # the end of the text, one character longer than `ending`

    def advance(self, text: str) -> Matcher | None:
        return _Ending(self.ending, (self.tail + text)[-len(self.ending) - 1 :])

    @property
    def is_accepting(self) -> bool:
        return self.tail.endswith(self.ending)

    def backtrack(self, refused: str) -> Backtrack:
        return Backtrack(_ENDING_REACH, is_banned=False)

    @cached_property
    def completion(self) -> str:
        """What is not yet written of the ending. The "m" of "them" does not begin "mistakes"."""
        for size in range(min(len(self.ending), len(self.tail)), 0, -1):
            joint = self.tail[-size - 1 : -size] + self.ending[0]
            starts_word = len(joint) < 2 or not joint.isalnum()
            if self.tail.endswith(self.ending[:size]) and (self.is_accepting or starts_word):
                return self.ending[size:]
        return self.ending
