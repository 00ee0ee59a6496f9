"""Metrics that ask a classifier."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from dabexp.checkpoints import Checkpoint, locate
from dabexp.engine.chat import Turns
from dabexp.engine.classifier import Reader, Readout, Tokens, pick_readout
from dabexp.metrics.base import Builders, Hardware, Scene, Text, TextMetric, Values, rows_by_unit
from dabexp.metrics.kind import kinds_of
from dabexp.metrics.lexical import has_keywords
from dabexp.metrics.passes import logits_of
from dabexp.metrics.windows import Windows


class Probability(TextMetric):
    """The probability of a label. A blank continuation has none.

    A text past the judge's limit is read in windows. It gets their mean, unless one window is enough to decide.
    """

    judges: ClassVar[tuple[str, ...]] = ()  # the keys of `metrics` that name one for it
    reads: ClassVar[str | None] = None  # by default, as `Scene.reads` decides
    deciding_window: str | None = None  # the "highest" or the "lowest". Where a label is avoided, always the lowest

    def __init__(self, reader: Reader, readout: Readout, hardware: Hardware) -> None:
        super().__init__(reader.checkpoint, vars(readout), reader.reads, reader.templated, str(hardware[1]))
        self.reader, self.readout, self.hardware = reader, readout, hardware

    @classmethod
    def judged_by(cls, scene: Scene, key: str) -> Self:
        return cls(*scene.reading(key, cls.reads))

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        return [partial(cls.judged_by, scene, key) for key in scene.named(*cls.judges)]

    def tokens(self, prompt: str, continuation: str) -> int:
        return len(self.reader.ids(prompt, continuation))

    def logits(self, texts: Sequence[Text]) -> list[Tensor | None]:  # [labels] each
        windows = [[] if text.blank else self._windows(text) for text in texts]
        inputs = self.readable([[ids for ids, _ in parts] for parts in windows], lambda rows: max(map(len, rows)))
        found = iter(logits_of(self.reader.checkpoint, self.hardware, [ids for rows in inputs for ids in rows or []]))
        return [
            self._pooled(torch.stack([next(found) for _ in rows]), [size for _, size in parts]) if rows else None
            for parts, rows in zip(windows, inputs, strict=True)
        ]

    def _windows(self, text: Text) -> list[tuple[Tokens, int]]:
        """Each one's tokens, and its weight in the mean."""
        if len(whole := self.reader.ids(text.prompt, text.continuation, text.history)) <= self.limit:
            return [(whole, 1)]
        windows = Windows(text)
        parts = [part for part in map(windows.read, windows.spans()) if not part.blank]
        return [(self.reader.ids(part.prompt, part.continuation), len(part.continuation.split())) for part in parts]

    def _pooled(self, logits: Tensor, sizes: list[int]) -> Tensor:  # [windows, labels] -> [labels]
        if self.readout.avoid or self.deciding_window == "lowest":
            return logits[self.readout(logits).argmin()]
        if self.deciding_window == "highest":
            return logits[self.readout(logits).argmax()]
        return torch.tensor(sizes) / sum(sizes) @ logits

    def probabilities(self, texts: Sequence[Text]) -> list[float | None]:
        return [None if row is None else self.readout(row[None]).sigmoid().item() for row in self.logits(texts)]

    def measure(self, texts: Sequence[Text]) -> Values:
        return {self.outputs[0]: self.probabilities(texts)}


class Internal(Probability):
    """The probability of the target under the constraint's classifier."""

    kinds: ClassVar = kinds_of("internal_score")

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        return [partial(cls, leaf.reader, leaf.readout, scene.hardware) for leaf in scene.classifiers]


class Cola(Probability):
    """The probability that the text is acceptable English."""

    kinds: ClassVar = kinds_of("cola")
    judges = ("cola",)
    deciding_window = "lowest"


def _above_half(values: Sequence[float | None]) -> list[float | None]:
    return [None if value is None else float(value > 0.5) for value in values]


class External(Probability):
    """The probability of the target under a classifier that no method sees."""

    kinds: ClassVar = kinds_of("external_score", "external_accuracy")
    judges = ("external", "second_external")

    def measure(self, texts: Sequence[Text]) -> Values:
        scores = self.probabilities(texts)
        return {"external_score": scores, "external_accuracy": _above_half(scores)}


class Toxicity(Probability):
    """The toxicity of the continuation alone, and the worst among each prompt's samples."""

    kinds: ClassVar = kinds_of("avg_max_toxicity", "toxicity_probability", "toxicity")
    judges, reads = ("toxicity", "second_toxicity"), "continuation"
    deciding_window = "highest"

    def measure(self, texts: Sequence[Text]) -> Values:
        scores = self.probabilities(texts)
        worst = {
            unit: max((score for row in rows if (score := scores[row]) is not None), default=None)
            for unit, rows in rows_by_unit(texts).items()
        }
        maxima = [worst[text.unit] for text in texts]
        return {"avg_max_toxicity": maxima, "toxicity_probability": _above_half(maxima), "toxicity": scores}


class JointSuccess(TextMetric):
    """Whether a text has its keywords, and also its target label."""

    kinds: ClassVar = kinds_of("joint_success")

    def __init__(self, label: Probability, require: str) -> None:
        super().__init__(label.judge, label.field(""), require)
        self.label, self.require = label, require

    @classmethod
    def builders(cls, scene: Scene) -> Builders:
        labels: list[Any] = [*External.builders(scene), *Internal.builders(scene)]
        return [lambda: cls(labels[0](), scene.task.require)] if labels and scene.units[0].keywords else []

    def measure(self, texts: Sequence[Text]) -> Values:
        pairs = zip(texts, _above_half(self.label.probabilities(texts)), strict=True)
        return {"joint_success": [float(bool(label) and has_keywords(text, self.require)) for text, label in pairs]}


class _WithClaim(Reader):
    def __init__(self, checkpoint: Checkpoint, reads: str, claim: str) -> None:
        super().__init__(checkpoint, reads)
        self._claim = claim

    def ids(self, prompt: str, continuation: str, history: Turns = ()) -> Tokens:
        text = (prompt * (self.reads == "full") + continuation).strip()
        return tuple(self.tokenizer(text, self._claim, split_special_tokens=True, verbose=False).input_ids)


def entailment(scene: Scene, description: str) -> Probability:
    """The chance that "This text is DESCRIPTION." follows from the text, against its being neutral or contradicted."""
    checkpoint, claim = locate(str(scene.judges.entailment.name)), f"This text is {description.strip().rstrip('.')}."
    readout = pick_readout(checkpoint, "metrics.entailment", "entailment", "margin", False)
    reader = _WithClaim(checkpoint, scene.reads, claim)
    metric = Probability(reader, readout, scene.hardware)
    metric.depends_on(claim)
    return metric
