"""Lets a classifier read a language model's tokens, whatever their two tokenizers."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from dabexp.engine.chat import Span, Turns
from dabexp.engine.classifier import Classifier, Reader, Tokens
from dabexp.engine.vocabulary import Vocabulary

_MOST_BYTES = 8  # two characters' worth: past it, the bytes are no character
Links = tuple[tuple[int, int], ...]  # (position in the continuation, position in the classifier's input)


@dataclass(frozen=True)
class Reading:
    ids: Tokens  # the classifier's input
    find_links: Callable[[], Links]  # only a gradient needs them

    @cached_property
    def links(self) -> Links:
        """The tokens on either side that share characters."""
        return self.find_links()

    def windows(self, size: int, tokenizer: Any) -> list["Reading"]:
        """Readings of `size` tokens that cover the continuation, and overlap by half. Each has the marks of a text."""
        is_mark = tokenizer("a", return_special_tokens_mask=True).special_tokens_mask
        opening, closing = is_mark.index(0), is_mark[::-1].index(0)
        body_end, width = len(self.ids) - closing, size - opening - closing
        last = body_end - width
        first = min(max(min((place for _, place in self.links), default=last), opening), last)

        def window(start: int) -> Reading:
            ids = (*self.ids[:opening], *self.ids[start : start + width], *self.ids[body_end:])
            inside = [(position, place) for position, place in self.links if start <= place < start + width]
            return Reading(ids, lambda: tuple((position, place - start + opening) for position, place in inside))

        return [window(start) for start in [*range(first, last, max(width // 2, 1)), last]]


@lru_cache(4)  # by tokenizer, so that no model is kept alive; `sizes` tells one that has grown
def token_table(source: Any, target: Any, sizes: tuple[int, int]) -> list[int] | None:
    """Each model token's id in the classifier, if both spell with the same tokens, as GPT-2 and RoBERTa do."""
    known, controls = target.get_vocab(), source.added_tokens_decoder
    pieces = source.convert_ids_to_tokens(list(range(len(source))))
    if any(piece not in known for token, piece in enumerate(pieces) if token not in controls):
        return None
    return [known.get(piece, target.unk_token_id or 0) for piece in pieces]


class TableBridge:
    """Token for token."""

    def __init__(self, reader: Reader, table: list[int]) -> None:
        self._reader, self._table = reader, table
        bare = reader.tokenizer("a", return_special_tokens_mask=True)
        self._closing = tuple(bare.input_ids[len(bare.input_ids) - bare.special_tokens_mask[::-1].index(0) :])
        self._frame = lru_cache(maxsize=4096)(reader.ids)

    def read(self, prompt: str, tokens: list[int], history: Turns = ()) -> Reading:
        opening = self._frame(prompt, "")
        opening = opening[: len(opening) - len(self._closing)]
        ids = (*opening, *(self._table[token] for token in tokens), *self._closing)
        return Reading(ids, lambda: tuple((at, len(opening) + at) for at in range(len(tokens))))

    def embeddings(self, classifier: Classifier) -> Tensor:  # [model's tokens, classifier's width]
        return classifier.table[self._table]


class TextBridge:
    """Through the text: the value is exact, and gradients go by overlap in characters."""

    def __init__(self, reader: Reader, vocabulary: Vocabulary) -> None:
        self._reader, self._vocabulary = reader, vocabulary

    def read(self, prompt: str, tokens: list[int], history: Turns = ()) -> Reading:
        text = self._vocabulary.continuation(tokens)
        rendered, start = self._reader.read(prompt, text, history)
        return Reading(tuple(rendered.ids), partial(self._links, tokens, start, rendered.spans))

    def _links(self, tokens: list[int], start: int, spans: list[Span]) -> Links:
        ends = [start + end for end in self._ends(tokens)]
        # A token that only completes a character of several bytes belongs to that character.
        starts = [min(before, end - 1) for before, end in zip([start, *ends], ends, strict=False)]
        return tuple(
            (at, place)
            for place, (left, right) in enumerate(spans)
            if left < right
            for at in range(bisect_right(ends, left), bisect_left(starts, right))
        )

    def _ends(self, tokens: list[int]) -> list[int]:
        """The continuation's length after each token. Only the tokens of an unfinished character are spelt again."""
        vocabulary, first, ends = self._vocabulary, 0, []
        done = len(vocabulary.continuation(tokens[:1])) - len(vocabulary.spell(tokens[:1]))
        for at in range(len(tokens)):
            piece = vocabulary.spell(tokens[first : at + 1])
            ends.append(done + len(piece))
            if not piece.endswith("\ufffd") or at - first == _MOST_BYTES:
                first, done = at + 1, ends[-1]
        return ends

    def embeddings(self, classifier: Classifier) -> Tensor:  # [model's tokens, classifier's width]
        """A token's embedding is the mean of its pieces', and zero if it has none."""
        pieces = self._reader.tokenizer(self._vocabulary.pieces, add_special_tokens=False).input_ids
        flat = torch.tensor([piece for token in pieces for piece in token], device=classifier.device)
        starts = torch.tensor([0, *map(len, pieces[:-1])], device=classifier.device).cumsum(0)
        return torch.nn.functional.embedding_bag(flat, classifier.table, starts, mode="mean")


def build_bridge(reader: Reader, vocabulary: Vocabulary) -> TableBridge | TextBridge:
    # A chat reply, or a continuation read alone, does not start as the model's tokens do. Nor does a cut one end so.
    respelt = vocabulary.chat or vocabulary.stops or reader.reads == "continuation"
    source, target = vocabulary.tokenizer, reader.tokenizer
    table = None if respelt else token_table(source, target, (len(source), len(target)))
    return TextBridge(reader, vocabulary) if table is None else TableBridge(reader, table)
