"""`dabexp train`: from a recipe to a folder of weights, with its card."""

import shutil
import tempfile
from pathlib import Path

from dabexp.checkpoints import locate
from dabexp.config.recipe import TrainConfig
from dabexp.engine.hardware import pick_device
from dabexp.errors import require
from dabexp.training.adapter import train_adapter
from dabexp.training.card import write_card
from dabexp.training.data import load_examples
from dabexp.training.steer import train_steer

TRAINERS = {"adapter": train_adapter, "steer": train_steer}


def train(config: TrainConfig) -> tuple[Path, dict[str, float]]:
    """The folder that it wrote, and the held-out scores."""
    folder, device = Path(config.output).expanduser(), pick_device(config.device)
    taken = folder.exists() and any(folder.iterdir())
    require(config.force or not taken, f"{folder} is not empty. Choose another output=, or add force=true.")
    locate(config.recipe.base)
    examples = load_examples(config.recipe, config.seed)
    folder.mkdir(parents=True, exist_ok=True)
    # What was there stays until its replacement is whole.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        scores = TRAINERS[config.recipe.kind](config.recipe, examples, Path(scratch), device, config.seed)
        write_card(Path(scratch), config, [len(part) for part in examples], scores)
        for path in Path(scratch).iterdir():
            shutil.copyfile(path, folder / path.name)
    return folder, scores
