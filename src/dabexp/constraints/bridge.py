"""Lets a classifier read a language model's tokens, whatever their two tokenizers."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from dabexp.checkpoints import Checkpoint
from dabexp.engine.classifier import Classifier, Reader, Tokens
from dabexp.engine.loading import load_tokenizer
from dabexp.engine.vocabulary import Vocabulary


@dataclass(frozen=True)
class Reading:
    ids: Tokens  # the classifier's input
    links: tuple[tuple[int, int], ...]  # (position in the continuation, position in `ids`) that share characters


@lru_cache(maxsize=4)
def token_table(model: Checkpoint, classifier: Checkpoint) -> list[int] | None:
    """Each model token's id in the classifier, if both spell with the same tokens, as GPT-2 and RoBERTa do."""
    source, target = load_tokenizer(model), load_tokenizer(classifier)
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

    def read(self, prompt: str, tokens: list[int]) -> Reading:
        opening = self._reader.ids(prompt, "")
        opening = opening[: len(opening) - len(self._closing)]
        ids = (*opening, *(self._table[token] for token in tokens), *self._closing)
        return Reading(ids, tuple((at, len(opening) + at) for at in range(len(tokens))))

    def embeddings(self, classifier: Classifier) -> Tensor:  # [model's tokens, classifier's width]
        return classifier.embedding.weight[self._table].float()


class TextBridge:
    """Through the text: the value is exact, and gradients go by overlap in characters."""

    def __init__(self, reader: Reader, vocabulary: Vocabulary) -> None:
        self._reader, self._vocabulary = reader, vocabulary

    def read(self, prompt: str, tokens: list[int]) -> Reading:
        text, start = self._reader.frame(prompt, self._vocabulary.continuation(tokens))
        encoded = self._reader.encode(text)
        ends = [start + len(self._vocabulary.continuation(tokens[: at + 1])) for at in range(len(tokens))]
        # A token that only completes a character of several bytes belongs to that character.
        starts = [min(before, end - 1) for before, end in zip([start, *ends], ends, strict=False)]
        links = tuple(
            (at, place)
            for place, (left, right) in enumerate(encoded.offset_mapping)
            for at in range(len(tokens))
            if left < right and starts[at] < right and left < ends[at]
        )
        return Reading(tuple(encoded.input_ids), links)

    def embeddings(self, classifier: Classifier) -> Tensor:  # [model's tokens, classifier's width]
        """A token's embedding is the mean of its pieces', and zero if it has none."""
        pieces = self._reader.tokenizer(self._vocabulary.pieces, add_special_tokens=False).input_ids
        flat = torch.tensor([piece for token in pieces for piece in token], device=classifier.device)
        starts = torch.tensor([0, *map(len, pieces[:-1])], device=classifier.device).cumsum(0)
        return torch.nn.functional.embedding_bag(flat, classifier.embedding.weight.float(), starts, mode="mean")


def build_bridge(reader: Reader, vocabulary: Vocabulary) -> TableBridge | TextBridge:
    # A chat reply, or a continuation read alone, does not start as the model's tokens do.
    respelt = vocabulary.chat or reader.reads == "continuation"
    table = None if respelt else token_table(vocabulary.checkpoint, reader.checkpoint)
    return TextBridge(reader, vocabulary) if table is None else TableBridge(reader, table)
