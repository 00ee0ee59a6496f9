"""Trains LM-Steer's two steers on a frozen language model."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from rich.progress import track
from scipy.optimize import brentq
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div

from dabexp.checkpoints import Checkpoint
from dabexp.console import err
from dabexp.engine.hardware import DTYPES, pick_precision
from dabexp.engine.language_model import LanguageModel, load_language_model
from dabexp.engine.vocabulary import Vocabulary
from dabexp.engine.weights import require_causal
from dabexp.errors import require
from dabexp.experiment.config.training import RecipeConfig
from dabexp.experiment.train.data import Example, Split, batches_by_length
from dabexp.methods.common.steers import Steers

INITIAL_DEVIATION = 0.01
DEFAULT_VALUE = 2.0  # `method.value` in LM-Steer's default preset. Training sees 1
_KL_TOKENS = 512  # the held-out predictions on which a steer's strength is measured


@dataclass(frozen=True)
class Predictions:
    """Every next-token prediction in some texts. A steer leaves these states alone, so they are computed once."""

    hidden: Tensor  # [tokens, width]
    targets: Tensor  # [tokens]
    texts: Tensor  # [tokens], the number of each one's text
    signs: Tensor  # [texts], -1 or +1


def train_steer(
    model: Checkpoint, recipe: RecipeConfig, examples: Split, folder: Path, device: torch.device, seed: int
) -> dict[str, float]:
    """Writes the steer to `folder` and returns its held-out scores."""
    require_causal(model, "recipe.base")
    lm = load_language_model(model, device, DTYPES[pick_precision("auto", device)])
    train, test = (predictions(lm, part, recipe) for part in examples)
    generator = torch.Generator().manual_seed(seed)
    steers, fitted = _fit(lm, train, recipe, generator), {}
    if recipe.max_kl is not None:
        rows = torch.randperm(len(test.hidden), generator=generator)[:_KL_TOKENS]
        scale = fitted["scale"] = _fitted_scale(lm, steers, test.hidden[rows], recipe.max_kl)
        # Both factors of the attribute's map take a share, so that neither becomes too small for fp16.
        factors = steers.up.new_tensor([scale**0.5, 1.0])[:, None, None]
        steers = Steers(steers.down * factors, steers.up * factors)
    steers.save(folder, model, recipe.labels)
    return _evaluate(lm, Steers.load(folder, device), test, recipe.batch_size) | fitted


@torch.no_grad()
def predictions(lm: LanguageModel, examples: Sequence[Example], recipe: RecipeConfig) -> Predictions:
    vocabulary = Vocabulary(lm.checkpoint)
    ids = [vocabulary.context(example.text)[: min(recipe.max_tokens, vocabulary.limit)] for example in examples]
    usable = [row for row, tokens in enumerate(ids) if len(tokens) > 1]
    require(usable, "A steer learns from texts of two tokens or more, and the data has none.")
    parts, batches = [], batches_by_length([len(ids[row]) for row in usable], 16, random.Random(0))
    for batch in track(batches, "reading", console=err):
        rows = [usable[at] for at in batch]
        padded = torch.nn.utils.rnn.pad_sequence([torch.tensor(ids[row]) for row in rows], True, -1).to(lm.device)
        inputs, real = padded[:, :-1].clamp_min(0), padded[:, 1:] >= 0
        texts = torch.tensor(rows, device=lm.device)[:, None].expand_as(real)
        parts.append((lm.hidden(inputs, torch.ones_like(inputs))[real], padded[:, 1:][real], texts[real]))
    hidden, targets, texts = map(torch.cat, zip(*parts, strict=True))
    signs = torch.tensor([2.0 * row.label - 1 for row in examples], device=lm.device)
    return Predictions(hidden, targets, texts, signs)


def _losses(lm: LanguageModel, hidden: Tensor, targets: Tensor) -> Tensor:  # -> [tokens]
    return cross_entropy(lm.logits(hidden, centred=True), targets, reduction="none")


@torch.enable_grad()
def _fit(lm: LanguageModel, data: Predictions, recipe: RecipeConfig, generator: torch.Generator) -> Steers:
    initial = INITIAL_DEVIATION * torch.randn(2, 2, data.hidden.shape[1], recipe.rank, generator=generator)
    weights = initial.to(lm.device).requires_grad_()
    optimiser = torch.optim.Adam([weights], recipe.learning_rate)
    order = torch.empty(0, dtype=torch.long)
    for _ in track(range(recipe.steps), "training", console=err):
        if len(order) < recipe.batch_size:
            order = torch.randperm(len(data.targets), generator=generator)
        rows, order = order[: recipe.batch_size], order[recipe.batch_size :]
        steered = Steers(*weights)(data.hidden[rows], data.signs[data.texts[rows], None])
        optimiser.zero_grad()
        (_losses(lm, steered, data.targets[rows]).mean() + recipe.penalty * weights.square().sum()).backward()
        optimiser.step()
    return Steers(*weights.detach())


@torch.no_grad()
def divergence(lm: LanguageModel, steers: Steers, hidden: Tensor, value: float) -> float:
    """The mean KL of the steered next-token distribution from the model's own, toward the label where it is larger."""

    def log_probabilities(attribute: float) -> Tensor:  # -> [tokens, vocabulary]
        return lm.logits(steers(hidden, attribute, 0.0), centred=True).log_softmax(-1)

    unsteered = log_probabilities(0.0)
    return max(
        kl_div(unsteered, log_probabilities(sign * value), reduction="batchmean", log_target=True).item()
        for sign in (-1, 1)
    )


def _fitted_scale(lm: LanguageModel, steers: Steers, hidden: Tensor, max_kl: float) -> float:
    """The factor, at most 1, that keeps the steer within `max_kl` at the default value.

    A steer from few texts grows large on their few words, and at full strength the model then repeats one of them.
    """

    def excess(scale: float) -> float:
        return divergence(lm, steers, hidden, scale * DEFAULT_VALUE) - max_kl

    return 1.0 if excess(1.0) <= 0 else float(brentq(excess, 0.0, 1.0, rtol=0.02))


@torch.no_grad()
def _evaluate(lm: LanguageModel, steers: Steers, data: Predictions, batch_size: int) -> dict[str, float]:
    """Accuracy is the share of texts that are likelier under their own label than under the other."""

    def losses(attribute: float, domain: float) -> Tensor:  # -> [tokens]
        signs = attribute * data.signs[data.texts, None]
        parts = zip(*(part.split(batch_size) for part in (data.hidden, signs, data.targets)), strict=True)
        return torch.cat([_losses(lm, steers(hidden, sign, domain), ids) for hidden, sign, ids in parts])

    labelled = losses(1, 1)
    gains = torch.zeros_like(data.signs).index_add_(0, data.texts, losses(-1, 1) - labelled)
    scores = {"accuracy": (gains > 0).float().mean(), "loss": labelled.mean(), "loss unsteered": losses(0, 0).mean()}
    return {name: value.item() for name, value in scores.items()}
