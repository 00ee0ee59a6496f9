"""Metrics that compare two texts by an encoder's states."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

import torch
from torch import Tensor

from dabexp.checkpoints import Checkpoint, locate
from dabexp.engine.classifier import Reader, Tokens, by_length
from dabexp.engine.weights import load_config, load_encoder
from dabexp.errors import require, require_range
from dabexp.metrics.base import Builders, Hardware, Scene, Text, TextMetric, Values
from dabexp.metrics.kind import kinds_of
from dabexp.records import read_records
from dabexp.tasks import Unit


class BertScore(TextMetric):
    """The best F1 of prompt + continuation over its references (Zhang et al., 2020), with no idf and no rescaling."""

    kinds: ClassVar = kinds_of("bertscore")

    def __init__(self, judge: Checkpoint, layer: int, source: str, units: Sequence[Unit], hardware: Hardware) -> None:
        require_range("metrics.bertscore.layer", layer, 0, load_config(judge).num_hidden_layers)
        self.references = _references(source, units)
        super().__init__(judge, layer, self.references, str(hardware[1]))
        self.reader, self.layer, self.hardware = Reader(judge, "full"), layer, hardware

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        bert = scene.judges.bertscore
        if bert.name and bert.references:
            yield lambda: cls(locate(str(bert.name)), bert.layer, str(bert.references), scene.units, scene.hardware)

    def tokens(self, prompt: str, continuation: str) -> int:
        return len(self.reader.ids(prompt, continuation))

    def measure(self, texts: Sequence[Text]) -> Values:
        model = load_encoder(self.reader.checkpoint, *self.hardware)
        embed = lru_cache(maxsize=1024)(lambda text: self._embed(model, text))
        written = [None if text.blank else text for text in texts]
        inputs = self.readable(written, lambda text: self.tokens(text.prompt, text.continuation))

        def best(text: Text) -> float:
            candidate = embed(text.prompt + text.continuation)
            return max(_f1(candidate, embed(reference)) for reference in self.references[text.unit])

        return {"bertscore": [text and best(text) for text in inputs]}

    @torch.no_grad()
    def _embed(self, model: Any, text: str) -> Tensor:  # -> [tokens, width], of unit length
        ids, limit = self.reader.ids("", text.strip()), self.reader.limit
        require(len(ids) <= limit, f"BERTScore reads {limit} tokens, and a text has {len(ids)}.")
        states = model(input_ids=torch.tensor([ids], device=model.device), output_hidden_states=True).hidden_states
        return torch.nn.functional.normalize(states[self.layer][0].float(), dim=-1)


def _f1(candidate: Tensor, reference: Tensor) -> float:
    """The start and end tokens can be matched to, and are not themselves averaged."""
    similarity = candidate @ reference.T
    precision, recall = similarity[1:-1].amax(1).mean(), similarity[:, 1:-1].amax(0).mean()
    return float(2 * precision * recall / (precision + recall))


def _references(source: str, units: Sequence[Unit]) -> list[list[str]]:
    """A row with no `prompt` serves every prompt, and one with no `topic` every topic."""
    rows: dict[tuple[Any, ...], list[str]] = {}
    for record in read_records(source, "reference"):
        require(record.text("reference").strip(), f"{record.where} has a blank reference.")
        key = tuple(
            record.text(name) if record.has(name) and record.value(name) else None for name in ("prompt", "topic")
        )
        rows.setdefault(_plain(key), []).append(record.text("reference"))
    references = []
    for unit in units:
        keys = dict.fromkeys((prompt, topic) for prompt in (unit.prompt, None) for topic in (unit.topic, None))
        references.append([text for key in keys for text in rows.get(_plain(key), [])])
        require(references[-1], f"{source} has no reference for the prompt {unit.prompt!r} (topic: {unit.topic}).")
    return references


def _plain(key: tuple[Any, ...]) -> tuple[Any, ...]:
    """Two files may differ in what a reader cannot see: spaces, and how accents are stored."""
    return tuple(text and " ".join(unicodedata.normalize("NFC", text).split()) for text in key)


class Relevance(TextMetric):
    """The cosine of the prompt and the continuation, each the mean of a sentence encoder's last states."""

    kinds: ClassVar = kinds_of("relevance")

    def __init__(self, judge: Checkpoint, hardware: Hardware) -> None:
        super().__init__(judge, str(hardware[1]))
        self.reader, self.hardware = Reader(judge, "continuation"), hardware

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        if (name := scene.judges.relevance.name) and any(unit.prompt for unit in scene.units):
            yield lambda: cls(locate(name), scene.hardware)

    def measure(self, texts: Sequence[Text]) -> Values:
        parts = [part for text in texts for part in (text.prompt, text.continuation)]
        inputs = self.readable([self.reader.ids("", part) if part.strip() else None for part in parts])
        vectors = self._embedded(list(dict.fromkeys(filter(None, inputs))))
        pairs = zip(inputs[::2], inputs[1::2], strict=True)
        return {"relevance": [float(vectors[one] @ vectors[other]) if one and other else None for one, other in pairs]}

    @torch.no_grad()
    def _embedded(self, inputs: list[Tokens]) -> dict[Tokens, Tensor]:
        model, vectors = load_encoder(self.reader.checkpoint, *self.hardware), dict[Tokens, Tensor]()
        for rows, ids in by_length(inputs, model.device):
            means = model(input_ids=ids, attention_mask=torch.ones_like(ids)).last_hidden_state.float().mean(1)
            vectors.update(zip((inputs[row] for row in rows), torch.nn.functional.normalize(means).cpu(), strict=True))
        return vectors
