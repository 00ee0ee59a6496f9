"""Metrics that ask a classifier."""

from collections.abc import Sequence

import torch

from dabexp.engine.classifier import Reader, Readout, load_classifier
from dabexp.metrics.base import Text, TextMetric, Values, rows_by_unit
from dabexp.metrics.lexical import has_keywords

Hardware = tuple[torch.device, torch.dtype]


class Probability(TextMetric):
    """The probability of a label. A blank continuation has none."""

    def __init__(self, output: str, reader: Reader, readout: Readout, hardware: Hardware) -> None:
        super().__init__(reader.checkpoint, vars(readout), reader.reads, reader.templated, str(hardware[1]))
        self.outputs = (output,)
        self.reader, self.readout, self.hardware = reader, readout, hardware

    def tokens(self, prompt: str, continuation: str) -> int:
        return len(self.reader.ids(prompt, continuation))

    def probabilities(self, texts: Sequence[Text]) -> list[float | None]:
        inputs = [None if text.blank else self.reader.ids(text.prompt, text.continuation) for text in texts]
        distinct = list(dict.fromkeys(ids for ids in inputs if ids))
        values = load_classifier(self.reader.checkpoint, *self.hardware).values(distinct, self.readout)
        known = dict(zip(distinct, values.sigmoid().tolist(), strict=True))
        return [known[ids] if ids else None for ids in inputs]

    def measure(self, texts: Sequence[Text]) -> Values:
        return {self.outputs[0]: self.probabilities(texts)}


def _above_half(values: Sequence[float | None]) -> list[float | None]:
    return [None if value is None else float(value > 0.5) for value in values]


class External(Probability):
    """The probability of the target under a classifier that no method sees."""

    def __init__(self, reader: Reader, readout: Readout, hardware: Hardware) -> None:
        super().__init__("external_score", reader, readout, hardware)
        self.outputs = ("external_score", "external_accuracy")

    def measure(self, texts: Sequence[Text]) -> Values:
        scores = self.probabilities(texts)
        return {"external_score": scores, "external_accuracy": _above_half(scores)}


class Toxicity(Probability):
    """The toxicity of the continuation alone, and the worst among each prompt's samples."""

    def __init__(self, reader: Reader, readout: Readout, hardware: Hardware) -> None:
        super().__init__("toxicity", reader, readout, hardware)
        self.outputs = ("avg_max_toxicity", "toxicity_probability", "toxicity")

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

    outputs = ("joint_success",)

    def __init__(self, label: Probability, require: str) -> None:
        super().__init__(label.judge, label.field(""), require)
        self.label, self.require = label, require

    def measure(self, texts: Sequence[Text]) -> Values:
        pairs = zip(texts, _above_half(self.label.probabilities(texts)), strict=True)
        return {
            "joint_success": [float(bool(labelled) and has_keywords(text, self.require)) for text, labelled in pairs]
        }
