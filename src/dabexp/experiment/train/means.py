"""Trains CAA's steer, and fits its strength."""

from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from scipy.optimize import brentq
from torch import Tensor
from torch.nn.functional import kl_div

from dabexp.checkpoints import Checkpoint
from dabexp.engine.classifier import by_length
from dabexp.engine.hardware import DTYPES, pick_precision
from dabexp.engine.language_model import LanguageModel, load_language_model
from dabexp.engine.vocabulary import Vocabulary
from dabexp.experiment.config.training import RecipeConfig
from dabexp.experiment.train.data import Example, Split
from dabexp.methods.caa import MEANS_FILE, fit_means, save_means

_KL_TEXTS = 16  # the held-out texts on which a steer's strength is measured
_LARGEST_SCALE = 8.0  # means that need more differ by little but noise


def train_means(
    model: Checkpoint, recipe: RecipeConfig, examples: Split, folder: Path, device: torch.device, seed: int
) -> dict[str, float]:
    """Writes the steer to `folder` and returns its held-out scores.

    The means of pairs lie far apart, and those of other texts close together. With `recipe.max_kl` they are scaled, so
    that one `method.strength` suits both.
    """
    scores, max_kl = fit_means(model, recipe, examples, folder, device, seed), recipe.max_kl
    if max_kl is None:
        return scores
    lm = load_language_model(model, device, DTYPES[pick_precision("auto", device)])
    means = load_file(folder / MEANS_FILE)["means"].to(device, copy=True)

    def excess(scale: float) -> float:
        return divergence(lm, scale * means, examples[1], recipe.max_tokens) - max_kl

    scale = _LARGEST_SCALE if excess(_LARGEST_SCALE) <= 0 else float(brentq(excess, 0.0, _LARGEST_SCALE, rtol=0.05))
    save_means(scale * means, folder, model, recipe.labels)
    return scores | {"scale": scale}


@torch.no_grad()
def divergence(lm: LanguageModel, means: Tensor, examples: Sequence[Example], max_tokens: int) -> float:
    """The mean KL of the steered next-token distribution from the model's own, toward the label where it is largest.

    `means` is [labels, layers, width]. The steer has a strength of 1, at the middle layer: CAA's defaults.
    """
    vocabulary, layer = Vocabulary(lm.checkpoint), means.shape[1] // 2
    texts = [tuple(vocabulary.context(example.text)[:max_tokens]) for example in examples]
    batches = [ids for _, ids in by_length([text for text in texts if len(text) > 1][:_KL_TEXTS], lm.device)]

    def log_probabilities(vector: Tensor) -> Tensor:  # -> [tokens, vocabulary]. No vector is added at position 0
        with lm.shifted(layer, vector):
            hidden = torch.cat([lm.hidden(ids, torch.ones_like(ids))[:, 1:].flatten(0, 1) for ids in batches])
        return lm.logits(hidden, centred=True).log_softmax(-1)

    targets = means[:, layer]  # [labels, width]
    vectors = targets - (targets.sum(0) - targets) / (len(targets) - 1)
    unsteered = log_probabilities(torch.zeros_like(vectors[0]))
    return max(
        kl_div(unsteered, log_probabilities(vector), reduction="batchmean", log_target=True).item()
        for vector in vectors
    )
