"""Perplexity under a judge language model."""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from dabexp.checkpoints import Checkpoint, locate
from dabexp.engine.vocabulary import Vocabulary
from dabexp.engine.weights import require_causal
from dabexp.metrics.base import Builders, Hardware, Scene, Text, TextMetric, Values
from dabexp.metrics.kind import kinds_of
from dabexp.metrics.passes import Scored, surprisals_of


class Perplexity(TextMetric):
    """Of the continuation given the prompt."""

    kinds: ClassVar = kinds_of("perplexity", "perplexity_median")
    full: ClassVar = False

    def __init__(self, judge: Checkpoint, hardware: Hardware) -> None:
        require_causal(judge, "metrics.perplexity.name")
        super().__init__(judge, str(hardware[1]))
        self.vocabulary, self.hardware = Vocabulary(judge), hardware
        if self.vocabulary.opening and not self.full:  # the tokens before a text change its score
            self.depends_on(self.vocabulary.opening)

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        if name := scene.judges.perplexity.name:
            yield lambda: cls(locate(name), scene.hardware)

    def tokens(self, prompt: str, continuation: str) -> int:
        before = len(self.vocabulary.opening) or (self.full or not prompt)
        return len(self.vocabulary.encode(prompt + continuation)) + before

    def surprisals(self, texts: Sequence[Text]) -> list[Tensor | None]:  # [tokens] each
        encoded = [None if text.blank else self._tokenise(text) for text in texts]
        inputs = self.readable(encoded, lambda scored: len(scored[0]))
        found = iter(surprisals_of(self.vocabulary.checkpoint, self.hardware, list(filter(None, inputs))))
        return [next(found) if scored else None for scored in inputs]

    def measure(self, texts: Sequence[Text]) -> Values:
        values = [None if row is None else row.mean().double().exp().item() for row in self.surprisals(texts)]
        return dict.fromkeys(self.outputs, values)

    def _tokenise(self, text: Text) -> Scored | None:
        vocabulary, whole = self.vocabulary, text.prompt + text.continuation
        encoded = vocabulary.tokenizer(
            whole, add_special_tokens=False, split_special_tokens=True, return_offsets_mapping=True, verbose=False
        )
        # A token that straddles the join belongs to the continuation.
        first = 0 if self.full else sum(end <= len(text.prompt) for _, end in encoded.offset_mapping)
        ids = tuple(encoded.input_ids)
        if vocabulary.opening:
            ids, first = (*vocabulary.opening, *ids), first + len(vocabulary.opening)
        elif first == 0:
            has_start = vocabulary.tokenizer.bos_token_id is not None or vocabulary.end_tokens
            ids, first = (vocabulary.start_token, *ids) if has_start else ids, 1
        return (ids, first) if first < len(ids) else None


class FullPerplexity(Perplexity):
    """Of the whole text, after a start token."""

    kinds: ClassVar = kinds_of("perplexity_full")
    full: ClassVar = True
    on_request: ClassVar = True
