"""How a method asks for something that is trained once for a model, and then cached."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch

from dabexp.checkpoints import Checkpoint

# (the model, the recipe, its training and held-out examples, the folder to fill, the device, the seed) -> scores
Fit = Callable[[Checkpoint, Any, Any, Path, torch.device, int], dict[str, float]]


@dataclass(frozen=True)
class Trained:
    """What is known of it before it is loaded, or even trained."""

    name: str
    revision: str
    labels: list[str]
    folder: Callable[[torch.device], Path]  # trains it first, if need be

    @property
    def checkpoint(self) -> Checkpoint:
        """For `Method.stands_for`."""
        return Checkpoint(self.name, "", self.revision, local=True)


class Trainer(Protocol):
    def __call__(self, recipe: Mapping[str, Any], model: Checkpoint, fit: Fit | None = None) -> Trained:
        """`recipe` is as for `dabexp train`. `fit` takes the place of the trainer of its `kind`."""
