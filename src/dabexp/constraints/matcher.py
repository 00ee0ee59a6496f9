"""A matcher tracks where an unfinished text stands with a rule. It never changes, so hypotheses can share one."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

Term = tuple[str, ...]  # texts of which any one will do. Empty where no text is known, as for one more word


class Backtrack(NamedTuple):
    """How far back a refusal reaches."""

    characters: int = 0  # before the refused text
    is_banned: bool = True  # whether that span is itself the fault, as a banned phrase is. If not, it needs mending

    def within(self, characters: int) -> "Backtrack":
        return self._replace(characters=min(self.characters, characters))


WHOLE_TEXT = Backtrack(sys.maxsize, is_banned=False)


class Matcher:
    """This one takes any text. `advance` and `is_accepting` decide, and the other members guide a search."""

    def advance(self, text: str) -> "Matcher | None":
        """The matcher after `text`, which is whole characters. None if no way of going on can keep the rule."""
        return self

    @property
    def is_accepting(self) -> bool:
        """Whether the rule holds if the text ends here."""
        return True

    @property
    def unmet(self) -> tuple[Term, ...]:
        """What must still be written, somewhere: one term for each missing keyword, bullet or word."""
        return ()

    @property
    def suggestions(self) -> tuple[str, ...]:
        """Texts that may come next, to try where the model's token is refused."""
        return ()

    def backtrack(self, refused: str) -> Backtrack:
        """How far to go back, as it refuses this text. Given "", how far the end or any later text may send it back."""
        return Backtrack()

    # For rules that shape the text, as JSON does.

    @property
    def completion(self) -> str:
        """A short text that it would accept as the end, if the text must end in a certain way."""
        return ""

    @property
    def in_grammar(self) -> bool:
        """Whether syntax comes next, and not prose. A refusal there says nothing of the words before it."""
        return False

    @property
    def scorers(self) -> tuple[Any, ...]:
        """The soft constraints, such as a field's classifier, that apply to what comes next."""
        return ()


@dataclass(frozen=True)
class AllOf(Matcher):
    matchers: Sequence[Matcher]

    def advance(self, text: str) -> "AllOf | None":
        advanced = []
        for matcher in self.matchers:
            if (after := matcher.advance(text)) is None:
                return None
            advanced.append(after)
        return AllOf(advanced)

    def refusing(self, text: str) -> list[int]:
        """The places of the matchers that refuse `text`. Given "", of those that refuse to end."""
        return [
            place
            for place, matcher in enumerate(self.matchers)
            if (matcher.advance(text) is None if text else not matcher.is_accepting)
        ]

    @cached_property
    def is_accepting(self) -> bool:
        return all(matcher.is_accepting for matcher in self.matchers)

    @cached_property
    def unmet(self) -> tuple[Term, ...]:
        return tuple(term for matcher in self.matchers for term in matcher.unmet)

    @property
    def suggestions(self) -> tuple[str, ...]:
        return tuple(text for matcher in self.matchers for text in matcher.suggestions)

    def backtrack(self, refused: str) -> Backtrack:
        concerned = [self.matchers[place] for place in self.refusing(refused)] if refused else self.matchers
        return max((matcher.backtrack(refused) for matcher in concerned), default=Backtrack())

    @cached_property
    def completion(self) -> str:
        return max((matcher.completion for matcher in self.matchers), key=len, default="")

    @cached_property
    def in_grammar(self) -> bool:
        return any(matcher.in_grammar for matcher in self.matchers)

    @cached_property
    def scorers(self) -> tuple[Any, ...]:
        return tuple(scorer for matcher in self.matchers for scorer in matcher.scorers)


@dataclass(frozen=True)
class Scored(Matcher):
    """Marks the part of a text that a soft constraint will score. A poor score takes all of the text back."""

    scorer: Any

    def backtrack(self, refused: str) -> Backtrack:
        return WHOLE_TEXT

    @property
    def scorers(self) -> tuple[Any, ...]:
        return (self.scorer,)


@dataclass(frozen=True)
class PrefixChecked(Matcher):
    """For a rule that is a function of the whole text so far."""

    may_go_on: Callable[[str], bool]
    may_end: Callable[[str], bool] = lambda text: True
    text: str = ""

    def advance(self, text: str) -> Matcher | None:
        longer = self.text + text
        return PrefixChecked(self.may_go_on, self.may_end, longer) if self.may_go_on(longer) else None

    @cached_property
    def is_accepting(self) -> bool:
        return self.may_end(self.text)


@dataclass(frozen=True)
class Wrapper(Matcher):
    """Answers as the matcher inside it does. A subclass says in `advance` what that one reads."""

    inner: Matcher

    @property
    def is_accepting(self) -> bool:
        return self.inner.is_accepting

    @property
    def unmet(self) -> tuple[Term, ...]:
        return self.inner.unmet

    @property
    def suggestions(self) -> tuple[str, ...]:
        return self.inner.suggestions

    def backtrack(self, refused: str) -> Backtrack:
        return self.inner.backtrack(refused)

    @property
    def completion(self) -> str:
        return self.inner.completion

    @property
    def in_grammar(self) -> bool:
        return self.inner.in_grammar

    @property
    def scorers(self) -> tuple[Any, ...]:
        return self.inner.scorers


@dataclass(frozen=True)
class AfterSpace(Wrapper):
    """Hides from a rule the one space that sets a text off from its prompt."""

    def advance(self, text: str) -> Matcher | None:
        return self.inner.advance(text.removeprefix(" ")) if text else self

    def backtrack(self, refused: str) -> Backtrack:
        return self.inner.backtrack(refused.removeprefix(" "))
