"""Gives LM-Steer a steer for a model that has none: trained from a recipe once, and kept in the Hugging Face cache."""

from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import huggingface_hub as hub
import torch
from filelock import FileLock

from dabexp.checkpoints import Checkpoint, digest
from dabexp.config.composing import typed
from dabexp.config.recipe import RecipeConfig, TrainConfig
from dabexp.console import say
from dabexp.errors import UnsupportedError
from dabexp.methods.lm_steer import LMSteer
from dabexp.methods.steers import SteerSource
from dabexp.training.data import load_examples


def cached_steer(method: LMSteer, model: Checkpoint) -> SteerSource:
    """It reads the data, so that a fault there is found before any job starts."""
    if not method.recipe:
        raise UnsupportedError(
            "method=lm_steer has no recipe for this task. Train a steer with `dabexp train recipe=custom_steer`, "
            "and give it as method.steer=FOLDER."
        )
    config = TrainConfig(replace(typed(RecipeConfig, method.recipe, "method.recipe"), base=model.source), force=True)
    examples = [[asdict(example) for example in part] for part in load_examples(config.recipe, config.seed)]
    key = digest([asdict(config.recipe) | {"base": model.fingerprint, "data": examples}])
    return SteerSource(config.recipe.name, key, config.recipe.labels, partial(_trained, config, key))


def _trained(config: TrainConfig, key: str, device: torch.device) -> Path:
    from dabexp.training.training import train

    folder = hub.cached_assets_path("dabexp", "steers", key)
    finished = folder / ".finished"
    with FileLock(folder / ".lock"):
        if not finished.exists():
            say(f"Training a steer for this model, once. It is kept in {folder}")
            train(replace(config, output=str(folder), device=str(device)))
            finished.touch()
    return folder
