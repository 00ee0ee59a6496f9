"""Judges that are a logistic regression on what other models make of a text. A folder's blend.json defines one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dabexp.checkpoints import Checkpoint, locate, read_json
from dabexp.engine.classifier import Reader, Readout
from dabexp.engine.weights import load_config
from dabexp.errors import require, require_choice
from dabexp.metrics.base import Hardware, Scene, Text, TextMetric
from dabexp.metrics.classified import Probability
from dabexp.metrics.lexical import repeated_pairs
from dabexp.metrics.states import pooled_states
from dabexp.metrics.versions import SAME_JUDGE
from dabexp.metrics.windows import Windows

BLEND_FILE = "blend.json"
_PAIR_REACH = 24  # how far back a pair of words counts as repeated. With no bound, a text would lose for its length

Blend = dict[str, Any]  # `models` by their role, `weights` [labels, signals], `bias` [labels], an encoder's `layers`


def judge_named(scene: Scene, key: str) -> Probability:
    """The judge of `metrics.KEY`. Without a blend.json, it is a plain classifier."""
    settings = getattr(scene.judges, key)
    checkpoint = locate(settings.name)
    path = Path(checkpoint.source, BLEND_FILE)
    if not (checkpoint.local and path.exists()):
        return Probability(*scene.reading(key))
    blend = read_json(path)
    roles = list(blend.get("models", {}))
    require(roles in (["classifier"], ["encoder"]), f"{path} must name one model: a classifier or an encoder.")
    if roles == ["classifier"]:
        return ClassifierBlend(*scene.reading(key), blend)
    names = load_config(checkpoint).id2label
    labels = {label: index for index, name in names.items() for label in (name.casefold(), str(index))}
    require_choice(f"metrics.{key}.label", str(settings.label).casefold(), labels)
    readout = Readout(labels[str(settings.label).casefold()], "margin")
    return EncoderProbe(checkpoint, scene.reads, readout, scene.hardware, blend)


def _blended(blend: Blend, signals: Tensor) -> Tensor:  # [..., signals] -> [..., labels]
    weights = torch.tensor(blend["weights"], dtype=signals.dtype)
    wanted, given = weights.shape[1], signals.shape[-1]
    require(wanted == given, f"The judge's {BLEND_FILE} has weights for {wanted} signals, and its models give {given}.")
    return signals @ weights.T + torch.tensor(blend["bias"])


class ClassifierBlend(Probability):
    """Weighs the logits of the folder's classifier and of a second one."""

    def __init__(self, reader: Reader, readout: Readout, hardware: Hardware, blend: Blend) -> None:
        super().__init__(reader, readout, hardware)
        second = Reader(locate(blend["models"]["classifier"]), reader.reads)
        self.blend, self.second = blend, Probability(second, readout, hardware)
        self.depends_on(second.checkpoint.fingerprint)

    def checkpoints(self) -> list[Checkpoint]:
        return [self.reader.checkpoint, *self.second.checkpoints()]

    def tokens(self, prompt: str, continuation: str) -> int:
        return 0

    def logits(self, texts: Sequence[Text]) -> list[Tensor | None]:  # [labels] each
        return [None if signals is None else _blended(self.blend, signals) for signals in self.signals(texts)]

    def signals(self, texts: Sequence[Text]) -> list[Tensor | None]:  # [signals] each
        """Each classifier's logits, less its first."""
        return [
            None if first is None or second is None else torch.cat([first[1:] - first[0], second[1:] - second[0]])
            for first, second in zip(super().logits(texts), self.second.logits(texts), strict=True)
        ]


class EncoderProbe(Probability):
    """Weighs a frozen encoder's mean state, and how much the text repeats itself.

    One flaw spoils a text, so a long one gets the logits of its worst window.
    """

    def __init__(self, judge: Checkpoint, reads: str, readout: Readout, hardware: Hardware, blend: Blend) -> None:
        self.reader = Reader(locate(blend["models"]["encoder"]), reads)
        self.readout, self.hardware, self.blend = readout, hardware, blend
        judge = replace(judge, revision=SAME_JUDGE.get(judge.revision, judge.revision))
        TextMetric.__init__(self, judge, vars(readout), reads, self.reader.templated, str(hardware[1]))
        self.depends_on(self.reader.checkpoint.fingerprint)
        self.limit = self.reader.limit

    def checkpoints(self) -> list[Checkpoint]:
        return [self.reader.checkpoint]

    def tokens(self, prompt: str, continuation: str) -> int:
        return 0

    def logits(self, texts: Sequence[Text]) -> list[Tensor | None]:  # [labels] each
        by_window = [None if signals is None else _blended(self.blend, signals) for signals in self.signals(texts)]
        return [None if logits is None else logits[self.readout(logits).argmin()] for logits in by_window]

    def signals(self, texts: Sequence[Text]) -> list[Tensor | None]:  # [windows, signals] each
        windows = [[] if text.blank else self._windows_with_repeats(text) for text in texts]
        inputs = self.readable([[ids for ids, _ in parts] for parts in windows], lambda rows: max(map(len, rows)))
        flat = [ids for rows in inputs for ids in rows or []]
        states = iter(pooled_states(self.reader.checkpoint, self.hardware, self.blend["layers"], flat))
        return [
            torch.stack([torch.cat([next(states), torch.tensor([share])]) for _, share in parts]) if rows else None
            for parts, rows in zip(windows, inputs, strict=True)
        ]

    def _windows_with_repeats(self, text: Text) -> list[tuple[tuple[int, ...], float]]:
        """Each window's tokens, and the share of its word pairs that repeat."""
        windows = Windows(text)
        parts = map(windows.read, windows.spans(fill_last=True))
        inputs = [self.reader.read(part.prompt, part.continuation)[0] for part in parts]
        return [(tuple(rendered.ids), repeated_pairs(rendered.text, _PAIR_REACH)) for rendered in inputs]
