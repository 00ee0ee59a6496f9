"""A reasoning model thinks before it replies. Its thought is not steered, and becomes part of its context."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from dabexp.engine.chains import Chain, Chains
from dabexp.engine.chat import RESPONSE_OPEN, THINK_CLOSE, THINK_OPEN
from dabexp.engine.prefixes import Prefix
from dabexp.engine.vocabulary import Vocabulary

MAX_THOUGHT_TOKENS = 4096
_TEMPERATURE, _TOP_K = 0.6, 20  # as Qwen and DeepSeek advise: a greedy thought goes in circles
_TAG_TOKENS = 12  # enough to hold any tag, even at one token for each character


def with_thoughts(
    chains: Sequence[Chain],
    vocabulary: Vocabulary,
    length: int,
    root: Callable[[tuple[int, ...]], Prefix],
    predict: Callable[[Sequence[Prefix]], Tensor],
) -> Sequence[Chain]:
    """The chains, each with its thought at the end of its context, and room left for a reply of `length` tokens."""
    if not _may_think(vocabulary):
        return chains
    thoughts = [_Thought(root(chain.context), vocabulary, length) for chain in chains]
    position = 0
    while rows := [row for row, thought in enumerate(thoughts) if not thought.is_over]:
        logits, ids = predict([thoughts[row].prefix for row in rows]).topk(_TOP_K)  # [rows, k] each
        drawn = Chains([chains[row] for row in rows], ids.device).draw(logits / _TEMPERATURE, ids, "think", position)
        for row, (likeliest, sampled) in zip(rows, torch.stack([ids[:, 0], drawn], dim=1).tolist(), strict=True):
            thoughts[row].advance(likeliest, sampled)
        position += 1
    return [
        replace(chain, context=chain.context + thought.tokens, thought=thought.tokens)
        for chain, thought in zip(chains, thoughts, strict=True)
    ]


def _may_think(vocabulary: Vocabulary) -> bool:
    """Granite 4 has tokens for the tags and no use for them, and Granite 3.3 spells them out when it is asked to."""
    template = vocabulary.template
    if not vocabulary.replies:
        return False
    knows_tags = THINK_OPEN in template.source or THINK_CLOSE in template.source
    return template.thinking_on or (knows_tags and THINK_CLOSE in template.controls.ids)


class _Thought:
    """One chain's thought, as it is written. Its tags may be control tokens, or text of several tokens."""

    def __init__(self, root: Prefix, vocabulary: Vocabulary, reply_length: int) -> None:
        self.prefix, self._vocabulary = root, vocabulary
        self.tokens: tuple[int, ...] = ()  # all of it with its tags, once it is over
        self._written: list[int] = []
        context_end = vocabulary.spell(root.context[-_TAG_TOKENS:]).rstrip()
        self._is_open = context_end.endswith(THINK_OPEN)
        self.is_over = context_end.endswith(THINK_CLOSE)  # that is how a template turns thinking off
        self._wraps_reply = bool(vocabulary.template.stops)
        self._end_tags = (THINK_CLOSE, RESPONSE_OPEN) if self._wraps_reply else (THINK_CLOSE,)
        room = min(vocabulary.limit - len(root.context) - reply_length, MAX_THOUGHT_TOKENS)
        self._max_tokens = room - len(self._ending(""))

    def advance(self, likeliest: int, sampled: int) -> None:
        """Until a thought has opened, the likeliest token is taken: a model that would not think is not made to."""
        if not self._is_open and not self._goes_on_opening(likeliest):
            self.is_over = True
            return
        token = sampled if self._is_open else likeliest
        if token in self._vocabulary.end_tokens or len(self._written) >= self._max_tokens:
            self._close("")
            return
        self._written.append(token)
        self.prefix = self.prefix.then(token)
        tail = self._vocabulary.spell(self._written[-_TAG_TOKENS:])
        self._is_open = self._is_open or THINK_OPEN in tail
        if any(tag in tail for tag in self._end_tags):
            self._close(self._take_back_end_tag())

    def _goes_on_opening(self, token: int) -> bool:
        """A model that wraps its reply may skip the thought, and start with the reply's tag."""
        text = self._vocabulary.spell([*self._written, token])
        text = text.lstrip() or text
        tags = (THINK_OPEN, RESPONSE_OPEN) if self._wraps_reply else (THINK_OPEN,)
        return bool(text) and any(tag.startswith(text) or text.startswith(tag) for tag in tags)

    def _take_back_end_tag(self) -> str:
        """Removes the tokens that hold the tag. The first may hold text before it, as '.</' does, which is returned."""
        text = self._vocabulary.spell(self._written)
        before = text[: min(text.index(tag) for tag in self._end_tags if tag in text)]
        while not before.startswith(kept := self._vocabulary.spell(self._written)):
            self._written.pop()
        return before[len(kept) :]

    def _close(self, last_text: str) -> None:
        if self._is_open:
            self.tokens = (*self._written, *self._ending(last_text))
        elif self._wraps_reply:
            self.tokens = self._vocabulary.spelling(RESPONSE_OPEN)
        self.is_over = True

    def _ending(self, last_text: str) -> tuple[int, ...]:
        """The tokens from a thought's last characters to where its reply starts."""
        spelling = self._vocabulary.spelling
        gap = RESPONSE_OPEN if self._wraps_reply else "\n\n"
        closing = self._vocabulary.template.controls.ids.get(THINK_CLOSE)
        if closing is None:
            return spelling(last_text + THINK_CLOSE + gap)
        return *spelling(last_text), closing, *spelling(gap)
