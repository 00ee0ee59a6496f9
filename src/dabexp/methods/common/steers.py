"""A steer is trained for one model, on labelled texts: its folder, and what the methods that sample under one share."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from dabexp.checkpoints import BUNDLED, BUNDLED_PREFIX, Checkpoint, locate, read_json
from dabexp.constraints import Capability, Constraint
from dabexp.engine.vocabulary import Vocabulary
from dabexp.engine.weights import load_config, require_whole_weights
from dabexp.errors import UnsupportedError, UserError, require
from dabexp.methods.base import Fit, Method, Trained, Trainer
from dabexp.methods.common.samplers import check_sampling

FORMAT = 1
SCALE = 1e-3
WEIGHTS_FILE = "steer.safetensors"


@dataclass(frozen=True)
class Steers:
    """Two low-rank maps of the final hidden state: one for the attribute, and one for the data's domain."""

    down: Tensor  # [2, width, rank]
    up: Tensor  # the same

    def __call__(self, hidden: Tensor, attribute: Tensor | float, domain: float = 1.0) -> Tensor:
        """`hidden` is [rows, width]; `attribute` is one value, or [rows, 1]."""
        hidden = hidden.float()
        shifts = hidden @ self.down @ self.up.mT  # [2, rows, width]
        return hidden + SCALE * (attribute * shifts[0] + domain * shifts[1])

    def save(self, folder: Path, model: Checkpoint, labels: list[str]) -> None:
        save_file({name: value.detach().half().cpu() for name, value in vars(self).items()}, folder / WEIGHTS_FILE)
        write_config(folder, model, self.down.shape[1], labels)

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> "Steers":
        return cls(**{name: value.to(device).float() for name, value in load_file(folder / WEIGHTS_FILE).items()})


def write_config(folder: Path, model: Checkpoint, width: int, labels: list[str]) -> None:
    config = {"format": FORMAT, "model": model.name, "revision": model.fingerprint, "width": width, "labels": labels}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


def stored_steer(name: str, model: Checkpoint, width: int, weights_file: str = WEIGHTS_FILE) -> Trained:
    found = locate(name)
    folder = Path(found.source)
    is_steer = (folder / weights_file).exists()
    require(is_steer, f"method.steer={name} is not a steer for this method. `dabexp train` makes one.")
    require_whole_weights(found)
    config = read_json(folder / "config.json")
    require(config["format"] <= FORMAT, f"The steer {name} has format {config['format']}. Upgrade dabexp to read it.")
    if not _fits(config, model, width):
        folders = sorted(path.parent for path in BUNDLED.glob(f"*/{weights_file}"))
        fitting = [path for path in folders if _fits(read_json(path / "config.json"), model, width)]
        bundled = [BUNDLED_PREFIX + path.name for path in fitting]
        offer = f" These are bundled for it: {', '.join(bundled)}." if bundled else ""
        raise UserError(
            f"The steer {name} was trained for {config['model']}, not {model.name}.{offer} "
            "With method.steer=null one is trained."
        )
    return Trained(found.name, found.fingerprint, config["labels"], lambda device: folder)


def _fits(config: dict[str, Any], model: Checkpoint, width: int) -> bool:
    same_name = config["model"].rpartition("/")[2] == model.name.rpartition("/")[2]
    return bool((same_name and config["width"] == width) or config["revision"] == model.fingerprint)


@dataclass(kw_only=True)
class SteeredMethod(Method):
    label: str | None = None  # the steer's label to move toward; by default, the constraint's
    steer: str | None = None  # a folder; without one, one is trained from `recipe`
    recipe: dict[str, Any] | None = None
    temperature: float = 1.0
    top_k: int | None = 50
    top_p: float = 0.9
    min_p: float | None = None  # no token is drawn under this share of the probability of the likeliest

    needs: ClassVar = (Capability.LABEL,)
    uses: ClassVar = "states"
    combines: ClassVar[bool] = False
    why_not: ClassVar[str] = "A steer is trained beforehand for one attribute, and cannot ask for given words."
    weights_file: ClassVar[str] = WEIGHTS_FILE
    custom_recipe: ClassVar[str] = "custom_steer"
    fit: ClassVar[Fit | None] = None  # in place of the recipe's own trainer

    def __post_init__(self) -> None:
        check_sampling(self.temperature, self.top_k, self.top_p, self.min_p)
        self.source: Trained

    def order(self, trainer: Trainer, model: Checkpoint) -> None:
        if self.steer is None and self.recipe:
            self.source = trainer(self.recipe, model, type(self).fit)
        elif self.steer is None:
            raise UnsupportedError(
                f"{self.called} has no recipe for this task. Train a steer with "
                f"`dabexp train recipe={self.custom_recipe}`, and give it as method.steer=FOLDER."
            )

    def check(self, vocabulary: Vocabulary, constraint: Constraint) -> None:
        super().check(vocabulary, constraint)
        if self.steer is not None:
            width = load_config(vocabulary.checkpoint).get_text_config().hidden_size
            self.source = stored_steer(self.steer, vocabulary.checkpoint, width, self.weights_file)
        labels = [label.casefold() for label in self.source.labels]
        label = str(getattr(constraint, "label", None) if self.label is None else self.label)
        require(
            label.casefold() in labels,
            f"method.label={label} is not a label of the steer {self.source.name}. Give {' or '.join(labels)}.",
        )
        self._label, self._avoid = labels.index(label.casefold()), getattr(constraint, "avoid", False)

    def stands_for(self) -> dict[str, Any]:
        return {"steer": self.source.checkpoint, "recipe": None}
