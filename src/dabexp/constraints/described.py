"""A description in plain words as a constraint: a sentence encoder tells how near a text is to it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dabexp.checkpoints import Checkpoint, locate
from dabexp.constraints.classifier import ClassifierConstraint
from dabexp.engine import Engine
from dabexp.engine.classifier import Classifier, Reader, Readout
from dabexp.engine.vocabulary import Vocabulary
from dabexp.engine.weights import load_encoder
from dabexp.errors import require
from dabexp.presets import Facts

_EVEN_COSINE, _COSINE_PER_LOGIT = 0.25, 0.05  # unrelated texts lie near 0.05, and those on the subject past 0.3


class Nearness(Classifier):
    """One logit: the cosine between the mean states of a text and of the description, rescaled."""

    def __init__(self, encoder: Any, checkpoint: Checkpoint, description: Sequence[int]) -> None:
        super().__init__(encoder, checkpoint)
        self._target = _direction(encoder(input_ids=torch.tensor([description], device=self.device)))

    def read_out(self, outputs: Any) -> Tensor:
        return (_direction(outputs) @ self._target.T - _EVEN_COSINE) / _COSINE_PER_LOGIT


def _direction(outputs: Any) -> Tensor:  # -> [rows, width]
    return normalize(outputs.last_hidden_state.float().mean(1))


@dataclass
class Description(ClassifierConstraint):
    kind: str = "described"
    weight: float = 1.0
    description: str | None = None
    name: str = "sentence-transformers/all-MiniLM-L6-v2"
    threshold: float | None = 2.0  # a cosine of 0.35

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            isinstance(self.description, str) and self.description.strip(),
            'This needs a description, such as "about cooking". In a run, give it as task.description.',
        )

    @cached_property
    def reader(self) -> Reader:
        return Reader(locate(self.name), "continuation")

    @cached_property
    def readout(self) -> Readout:
        return Readout(0, "logit")

    def preset_facts(self) -> Facts:
        return Facts(task="described", constraint="described", description=self.description)

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        size, limit = len(self.reader.ids("", str(self.description))), self.reader.limit
        require(size <= limit, f"The description has {size} tokens, and {self.name} reads {limit}. Shorten it.")

    def load(self, engine: Engine) -> Classifier:
        encoder = load_encoder(self.reader.checkpoint, engine.device, engine.lm.dtype)
        return Nearness(encoder, self.reader.checkpoint, self.reader.ids("", str(self.description)))

    def stands_for(self) -> dict[str, Any]:
        return {"name": self.reader.checkpoint}
