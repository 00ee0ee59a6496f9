"""Rules as masks on the next token, for a loop that cannot step back."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from dabexp.constraints.matcher import AllOf, Matcher
from dabexp.engine.bans import LEAST_CHANCE_TO_RUN_ON, LOOK_AHEAD_TOP_K, running_on
from dabexp.engine.vocabulary import BROKEN, Vocabulary

# From a text's tokens to the probabilities of the next one, [vocabulary] on the CPU.
LookAhead = Callable[[tuple[int, ...]], Tensor]

_ALWAYS_TRIED = 256  # the likeliest tokens. Any other is tried only if the rules take its first characters
_MOST_DROP = 16.0  # nats under the likeliest allowed token, past which no token is tried
_NEAR_LIMIT = 64  # spare tokens, under which each token must leave room for the rules' ending
_MOST_BYTES_MISSING = 3  # of an unfinished character, and so at most as many tokens
_CONTINUATIONS_TRIED = 16  # of a banned word, in a look ahead
_NEXT_WORD = " a"
_RARE_LETTERS = "qz"  # a banned word with one of these added is unlikely to be banned too
_LOWEST_SCORE = -1e4  # finite, so that a forced end can still be sampled


class Progress(NamedTuple):
    """How far one text has come."""

    matcher: Matcher | None  # None once the text has ended, or broken a rule
    tokens: tuple[int, ...] = ()
    partial: tuple[int, ...] = ()  # the last tokens, if they hold the first bytes of a character


@dataclass
class Masks:
    vocabulary: Vocabulary
    end_tokens: list[int]
    top_k: int | None  # a mask allows this many of the tokens that the rules take, the likeliest first
    length: int | None = None  # if given, a grammar is closed within this many tokens

    def __post_init__(self) -> None:
        self._control_tokens = self.vocabulary.template.barred_tokens

    def advance(self, progress: Progress, token: int) -> Progress:
        matcher, tokens = progress.matcher, (*progress.tokens, token)
        if matcher is None or not (piece := self._piece(progress, token)):
            return Progress(None)
        if not piece.endswith(BROKEN):
            return Progress(matcher.advance(piece), tokens)
        partial = (*progress.partial, token)
        return Progress(matcher if self._takes_partial(matcher, partial, piece) else None, tokens, partial)

    def _piece(self, progress: Progress, token: int) -> str:
        """The text that a token adds. It is empty for a token that is no text."""
        if token in self._control_tokens or token in self.end_tokens:
            return ""
        is_first = len(progress.tokens) == len(progress.partial)
        return self.vocabulary.piece((*progress.partial, token), is_first)

    def _takes_partial(self, matcher: Matcher, partial: tuple[int, ...], piece: str) -> bool:
        """Part of a character is taken where any character would do, or where it begins one that the rules name."""
        named = (text for text in (matcher.completion, *matcher.suggestions) if not text.isascii())
        spellings = map(self.vocabulary.spelling, named)
        return matcher.advance(piece) is not None or any(tokens[: len(partial)] == partial for tokens in spellings)

    def masked(self, progress: Progress, scores: Tensor, look_ahead: LookAhead) -> Tensor:  # [vocabulary] -> the same
        """The scores of the allowed tokens, and -inf for the others. Where none is allowed, the text ends."""
        allowed = self._allowed(progress, scores, look_ahead)
        masked = torch.full_like(scores, -math.inf)
        if allowed:
            masked[allowed] = scores[allowed]
        else:
            masked[self.end_tokens[0]] = scores[self.end_tokens[0]].clamp_min(_LOWEST_SCORE)
        return masked

    def _allowed(self, progress: Progress, scores: Tensor, look_ahead: LookAhead) -> list[int]:
        if progress.matcher is None or self._is_full(progress, int(scores.argmax())):
            return []
        if _ends_in_banned_word(progress.matcher):
            return [token for token in self._continuations(progress, look_ahead) if scores[token] > -math.inf]
        allowed, floor, least_spare = list[int](), -math.inf, self._least_spare(progress)
        for rank, (score, token) in enumerate(self._ranked(progress, scores)):
            if score <= floor or len(allowed) == self.top_k:
                break
            if self._allows(progress, token, least_spare, look_ahead if rank < LOOK_AHEAD_TOP_K else None):
                allowed.append(token)
                floor = max(floor, score - _MOST_DROP)
        return allowed

    def _is_full(self, progress: Progress, favourite: int) -> bool:
        """Whether the model wants more than a maximum allows. It would else write a fourth bullet without its dash."""
        matcher, piece = progress.matcher, self._piece(progress, favourite)
        if matcher is None or progress.partial or not piece or not progress.tokens or not matcher.is_accepting:
            return False
        return matcher.advance(piece) is None and not matcher.backtrack(piece).is_banned

    def _allows(self, progress: Progress, token: int, least_spare: float | None, look_ahead: LookAhead | None) -> bool:
        if token in self.end_tokens:
            return progress.matcher is not None and progress.matcher.is_accepting and not progress.partial
        longer = self.advance(progress, token)
        if longer.matcher is None or (least_spare is not None and self._spare(longer) < least_spare):
            return False
        if not _ends_in_banned_word(longer.matcher):
            return True
        if look_ahead is None or self._spare(longer) < 1:
            return False
        return sum(self._continuations(longer, look_ahead).values()) > LEAST_CHANCE_TO_RUN_ON

    def _continuations(self, progress: Progress, look_ahead: LookAhead) -> dict[int, float]:
        """The likely tokens that make a banned word a longer one, as "fish" does "cat", with their probabilities."""
        probabilities = look_ahead(progress.tokens)
        probabilities = probabilities * running_on(self.vocabulary, len(probabilities), probabilities.device)
        likeliest = probabilities.topk(min(_CONTINUATIONS_TRIED, len(probabilities)))
        found = {}
        for probability, token in zip(likeliest.values.tolist(), likeliest.indices.tolist(), strict=True):
            matcher = self.advance(progress, token).matcher if probability > 0 else None
            if matcher is not None and not _ends_in_banned_word(matcher):
                found[token] = probability
        return found

    def _least_spare(self, progress: Progress) -> float | None:
        """The spare tokens that the next token must leave. None while the limit is too far off to matter."""
        spare = self._spare(progress)
        return min(spare, 0) if spare < _NEAR_LIMIT else None

    def _spare(self, progress: Progress) -> float:
        """The tokens that would be left after the shortest ending."""
        if self.length is None:
            return math.inf
        ending = self.vocabulary.spelling(progress.matcher.completion) if progress.matcher else ()
        return self.length - len(progress.tokens) - len(ending) - _MOST_BYTES_MISSING * bool(progress.partial)

    def _ranked(self, progress: Progress, scores: Tensor) -> Iterator[tuple[float, int]]:
        """The tokens that are worth trying, with their scores, the likeliest first."""
        likeliest = scores.topk(min(_ALWAYS_TRIED, len(scores)))
        yield from zip(likeliest.values.tolist(), likeliest.indices.tolist(), strict=True)
        matcher, pieces, is_taken = progress.matcher, self.vocabulary.pieces, dict[str, bool]()
        others = scores.index_fill(0, likeliest.indices, -math.inf).sort(descending=True)
        for score, token in zip(others.values.tolist(), others.indices.tolist(), strict=True):
            is_plain = token < len(pieces) and not progress.partial and token not in self.end_tokens
            opening = pieces[token][:2] if is_plain else ""
            if opening not in is_taken:
                is_taken[opening] = BROKEN in opening or bool(matcher and matcher.advance(opening))
            if is_taken[opening]:
                yield score, token


def _ends_in_banned_word(matcher: Matcher) -> bool:
    """A ban takes "cat" for now, as it may become "catfish". It refuses the end or a word, but not a letter."""
    if isinstance(matcher, AllOf):
        return any(map(_ends_in_banned_word, matcher.matchers))
    if matcher.is_accepting or matcher.in_grammar or matcher.advance(_NEXT_WORD) is not None:
        return False
    backtrack = matcher.backtrack(_NEXT_WORD)
    is_freed = any(matcher.advance(letter + _NEXT_WORD) for letter in _RARE_LETTERS)
    return backtrack.is_banned and backtrack.characters > 0 and is_freed
