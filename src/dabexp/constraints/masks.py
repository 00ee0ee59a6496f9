"""Rules as masks on the next token, for a loop that cannot step back."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from dabexp.constraints.matcher import Matcher
from dabexp.engine.vocabulary import BROKEN, Vocabulary

_LIKELY = 256  # tokens that are always tried whole. Any other is tried once its first characters pass
_FLOOR = 16.0  # nats under the likeliest token that is allowed, past which none is tried
_NEAR = 64  # tokens of slack, within which each token's ending is counted


class Progress(NamedTuple):
    """Of one text. With no state it is over: it has ended, or broken a rule."""

    state: Matcher | None
    written: int = 0  # tokens
    partial: tuple[int, ...] = ()  # the first bytes of a character


@dataclass
class Masks:
    vocabulary: Vocabulary
    ends: list[int]
    top_k: int | None  # a mask allows the likeliest so many of the tokens that the rules take
    length: int | None = None  # tokens within which the rule's ending must fit, if it is to be kept in view

    def __post_init__(self) -> None:
        self._controls = self.vocabulary.template.barred_tokens

    def advance(self, progress: Progress, token: int) -> Progress:
        state, written, partial = progress
        piece = "" if state is None or token in self.ends else self._piece(progress, token)
        is_whole = not piece.endswith(BROKEN)
        if state is None or not piece:
            return Progress(None)
        if is_whole:
            return Progress(state.advance(piece), written + 1)
        return Progress(
            state if self._may_go_on(state, (*partial, token), piece) else None, written + 1, (*partial, token)
        )

    def _may_go_on(self, state: Matcher, tokens: tuple[int, ...], piece: str) -> bool:
        """With part of a character: where any would do, or where it starts one that the rules name."""
        named = (
            self.vocabulary.spelling(text) for text in (state.completion, *state.suggestions) if not text.isascii()
        )
        return state.advance(piece) is not None or any(tuple(own[: len(tokens)]) == tokens for own in named)

    def _piece(self, progress: Progress, token: int) -> str:
        is_first = progress.written == len(progress.partial)
        return "" if token in self._controls else self.vocabulary.piece((*progress.partial, token), is_first)

    def masked(self, progress: Progress, scores: Tensor) -> Tensor:  # [vocabulary] -> the same
        """Where nothing is allowed, the text ends."""
        allowed, floor = list[int](), -math.inf
        is_near = self.length is not None and self._slack(progress) < _NEAR
        for score, token in self._ranked(progress, scores) if progress.state else ():
            if score <= floor or len(allowed) == self.top_k:
                break
            if self._allows(progress, token, is_near):
                allowed, floor = [*allowed, token], max(floor, score - _FLOOR)
        masked = torch.full_like(scores, -math.inf)
        if allowed:
            masked[allowed] = scores[allowed]
        else:
            masked[self.ends[:1]] = scores.min().clamp_min(-1e4)
        return masked

    def _allows(self, progress: Progress, token: int, is_near: bool) -> bool:
        if token in self.ends:
            return bool(progress.state and progress.state.is_accepting and not progress.partial)
        child = self.advance(progress, token)
        return child.state is not None and (not is_near or self._slack(child) >= min(self._slack(progress), 0))

    def _slack(self, progress: Progress) -> float:
        """The tokens that would be left after the shortest ending."""
        ending = self.vocabulary.spelling(progress.state.completion) if progress.state else []
        return (self.length or math.inf) - progress.written - len(ending) - 3 * bool(progress.partial)

    def _ranked(self, progress: Progress, scores: Tensor) -> Iterator[tuple[float, int]]:
        likely = scores.topk(min(_LIKELY, len(scores)))
        yield from zip(likely.values.tolist(), likely.indices.tolist(), strict=True)
        state, pieces, opens = progress.state, self.vocabulary.pieces, dict[str, bool]()
        rest = scores.index_fill(0, likely.indices, -math.inf).sort(descending=True)
        for score, token in zip(rest.values.tolist(), rest.indices.tolist(), strict=True):
            head = pieces[token][:2] if token < len(pieces) and not progress.partial and token not in self.ends else ""
            if head not in opens:
                opens[head] = BROKEN in head or bool(state and state.advance(head))
            if opens[head]:
                yield score, token
