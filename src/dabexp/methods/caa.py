"""Contrastive activation addition (Panickssery et al., 2024).

One layer's state gains `strength` times the difference between its mean on a label's texts and on the others'.
The texts are pairs that differ in their last word, and are read there. Unpaired texts are read at every token.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.nn.functional import one_hot

from dabexp.checkpoints import Checkpoint
from dabexp.constraints import Constraint
from dabexp.engine import Chains, Engine
from dabexp.engine.classifier import by_length
from dabexp.engine.hardware import DTYPES, pick_precision
from dabexp.engine.language_model import LanguageModel, load_language_model
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require, require_range
from dabexp.methods import Listing, Samples
from dabexp.methods.common.samplers import sampler
from dabexp.methods.common.steers import SteeredMethod, write_config

MEANS_FILE = "means.safetensors"


def save_means(means: Tensor, folder: Path, model: Checkpoint, labels: list[str]) -> None:  # [labels, layers, width]
    save_file({"means": means.cpu()}, folder / MEANS_FILE)
    write_config(folder, model, means.shape[2], labels)


@torch.no_grad()
def fit_means(
    model: Checkpoint, recipe: Any, examples: Any, folder: Path, device: torch.device, seed: int
) -> dict[str, float]:
    """Writes each label's mean state at each layer. The score is that of sorting texts by the nearest mean."""
    lm = load_language_model(model, device, DTYPES[pick_precision("auto", device)])
    (train, test), count = examples, len(recipe.labels)
    weights = _pair_weights(train, count)
    paired = 2 * int(weights.count_nonzero()) > len(train)
    states, labels, rows = _states(lm, train, recipe.max_tokens, paired)
    require(len(labels.unique()) == count, "Each of recipe.labels needs texts of two tokens or more.")
    shares = one_hot(labels).T * (weights[rows].to(lm.device) if paired else 1.0)  # [labels, texts]
    means = torch.tensordot(shares / shares.sum(1, keepdim=True), states, dims=1)
    save_means(means, folder, model, recipe.labels)
    held_out, truth, _ = _states(lm, test, recipe.max_tokens, paired)
    middle = means.shape[1] // 2
    nearest = torch.cdist(held_out[:, middle], means[:, middle]).argmin(1)
    read = ", on pairs' last tokens" if paired else ""
    return {f"accuracy of the nearest mean at the middle layer{read}": float((nearest == truth).float().mean())}


def _pair_weights(examples: Sequence[Any], labels: int) -> Tensor:  # -> [texts]
    """Gives each opening, which is a text less its last word, the same total weight under every label.

    An opening that some label lacks gets no weight.
    """
    keys = [(tuple(example.text.split()[:-1]), example.label) for example in examples]
    sizes = Counter(keys)
    shared = {opening for opening, _ in sizes if opening and all(sizes[opening, label] for label in range(labels))}
    return torch.tensor([(key[0] in shared) / sizes[key] for key in keys])


def _states(lm: LanguageModel, examples: Sequence[Any], limit: int, paired: bool) -> tuple[Tensor, Tensor, list[int]]:
    """The texts' states [texts, layers, width], their labels, and their indices in `examples`.

    Position 0 is left out, as its state dwarfs the rest.
    """
    vocabulary = Vocabulary(lm.checkpoint)
    kept, positions = (slice(-limit, None), slice(-1, None)) if paired else (slice(limit), slice(1, None))
    # A closing mark is the same in both texts of a pair.
    texts = (example.text.rstrip(" .!?") if paired else example.text for example in examples)
    usable = [(row, tuple(ids)) for row, text in enumerate(texts) if len(ids := vocabulary.context(text)[kept]) > 1]
    require(usable, "The recipe's data has no text of two tokens or more.")
    states, rows = [], []
    for batch, tokens in by_length([ids for _, ids in usable], lm.device):
        states.append(torch.stack([layer[:, positions].float().mean(1) for layer in lm.layer_states(tokens)], dim=1))
        rows += [usable[index][0] for index in batch]
    return torch.cat(states), torch.tensor([examples[row].label for row in rows], device=lm.device), rows


@dataclass(kw_only=True)
class CAA(SteeredMethod):
    strength: float = 3.0
    depth: float = 0.5  # which layer, as a share of the model's
    top_p: float = 1.0

    version: ClassVar[int] = 2
    listing: ClassVar[Listing] = Listing(
        "CAA",
        52,
        "#332288",
        marker="d",
        about="It samples once, with a fixed vector that points to the target added to a middle layer's state.",
    )
    weights_file: ClassVar[str] = MEANS_FILE
    custom_recipe: ClassVar[str] = "custom_means"
    fit: ClassVar[Any] = staticmethod(fit_means)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("method.strength", self.strength, 0)
        require_range("method.depth", self.depth, 0, 1)

    def prepare(self, engine: Engine, constraint: Constraint) -> None:
        super().prepare(engine, constraint)
        means = load_file(self.source.folder(engine.device) / MEANS_FILE)["means"].to(engine.device)
        self._layer = min(int(self.depth * means.shape[1]), means.shape[1] - 1)
        layer_means = means[:, self._layer]  # [labels, width]
        target = layer_means[self._label]
        others = (layer_means.sum(0) - target) / (len(layer_means) - 1)
        self._vector = (-1 if self._avoid else 1) * self.strength * (target - others)

    def generate(self, engine: Engine, constraint: Constraint, chains: Chains) -> Samples:
        with engine.shifted(self._layer, self._vector):
            drafts = engine.decode(chains, sampler(chains, 0, self.temperature, self.top_k, self.top_p, self.min_p))
        return Samples.of(drafts, constraint)
