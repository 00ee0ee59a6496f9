"""A text in the making, and the one step that makes it longer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dabexp import spans
from dabexp.constraints.matcher import AllOf
from dabexp.engine import Prefix
from dabexp.engine.vocabulary import BROKEN, Vocabulary

Span = tuple[int, int]


@dataclass(frozen=True, slots=True, eq=False)
class Hypothesis:
    """It never changes, so any earlier one is a place to go back to."""

    vocabulary: Vocabulary
    prefix: Prefix
    matcher: AllOf  # it has read `text`
    language: str = spans.ENGLISH  # in which its sentences are told apart
    parent: "Hypothesis | None" = None
    tokens: tuple[int, ...] = ()
    text: str = ""
    partial: tuple[int, ...] = ()  # the last tokens, if they hold the first bytes of a character
    ended: bool = False
    truncated: bool = False  # whether the limit on tokens ended it
    forced: tuple[Span, ...] = ()  # where a rule overrode the model
    drop: float = 0.0  # the log-probability that those overrides cost
    ends_in_term: bool = False  # whether a term was just put in, which the next token may not grow into another word
    is_padded: bool = False  # whether it was made to go on where the model had finished

    def piece(self, token: int) -> str:
        """The text that a token adds. It is empty for an end token, and for bytes that begin no character."""
        if token in self.vocabulary.end_tokens:
            return ""
        return self.vocabulary.piece((*self.partial, token), first=not self.text)

    def then(self, token: int) -> "Hypothesis | None":
        """One token longer. None if a rule refuses it."""
        if token in self.vocabulary.end_tokens:
            return self.end()
        if not (piece := self.piece(token)):
            return None
        if not piece.endswith(BROKEN):
            return self._with((token,), piece)
        if self.matcher.advance(piece) is None:
            return None
        return replace(
            self._longer((token,), "", self.matcher), partial=(*self.partial, token), ends_in_term=self.ends_in_term
        )

    def inserting(self, text: str) -> "Hypothesis | None":
        """The same for a whole text, in the tokens that spell it."""
        if self.partial or not (tokens := self.vocabulary.spelling(text)):
            return None
        return self._with(tokens, text if self.text else self.vocabulary.continuation(tokens))

    def end(self) -> "Hypothesis | None":
        may_end = self.vocabulary.end_tokens and self.tokens and not self.partial and self.matcher.is_accepting
        return self.end_regardless(self.vocabulary.end_tokens[0]) if may_end else None

    def end_regardless(self, token: int) -> "Hypothesis":
        """`token` is an end token, or one that completes a stop string."""
        return replace(self._longer((token,), "", self.matcher), ended=True)

    def _with(self, tokens: Sequence[int], text: str) -> "Hypothesis | None":
        if self.completes_stop(text):
            matcher = self.matcher_before_stop(text)
            is_kept = matcher is not None and matcher.is_accepting
            return replace(self._longer(tokens, "", self.matcher), ended=True) if is_kept else None
        matcher = self.matcher.advance(text)
        if matcher and self.ends_in_term and len(matcher.unmet) > len(self.matcher.unmet):
            return None
        return None if matcher is None else self._longer(tokens, text, matcher)

    def _longer(self, tokens: Sequence[int], text: str, matcher: AllOf) -> "Hypothesis":
        prefix = self.prefix
        for token in tokens:
            prefix = prefix.then(token)
        return Hypothesis(
            self.vocabulary,
            prefix,
            matcher,
            self.language,
            parent=self,
            tokens=(*self.tokens, *tokens),
            text=self.text + text,
            forced=self.forced,
            drop=self.drop,
            is_padded=self.is_padded,
        )

    def overriding(self, earlier: "Hypothesis", drop: float) -> "Hypothesis":
        """Records that what follows `earlier` was put in against the model."""
        return replace(self, forced=(*self.forced, (len(earlier.text), len(self.text))), drop=self.drop + drop)

    def completes_stop(self, text: str) -> bool:
        stops = self.vocabulary.stops
        return bool(stops) and any(stop in self.vocabulary.shown(self.text + text) for stop in stops)

    def matcher_before_stop(self, text: str) -> AllOf | None:
        """A text ends before a stop string, so the rules must hold there."""
        whole = self.text + text
        hidden = len(whole) - len(self.vocabulary.shown(whole))
        cut = min(whole.index(stop, hidden) for stop in self.vocabulary.stops if stop in whole[hidden:])
        earlier = next((node for node in self.lineage() if len(node.text) <= cut), self)
        return earlier.matcher.advance(whole[len(earlier.text) : cut])

    def lineage(self) -> Iterator["Hypothesis"]:
        """Itself, and those before it."""
        node: Hypothesis | None = self
        while node is not None:
            yield node
            node = node.parent


def is_sentence_break(before: str, after: str, language: str) -> bool:
    """Whether a sentence or a line ends between two texts. An empty `after` is the end of the reply."""
    if not before.strip():
        return False
    if not after or before.endswith("\n") or after.startswith("\n"):
        return not after or before.rstrip()[-1] not in ":,"
    return after[0].isspace() and spans.ends_sentence(before, language)
