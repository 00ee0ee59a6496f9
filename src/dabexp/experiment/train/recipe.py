"""`dabexp train`: from a recipe to a folder of weights, with its card."""

import hashlib
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dabexp.checkpoints import Checkpoint, locate
from dabexp.engine.hardware import pick_device
from dabexp.errors import require
from dabexp.experiment.config.compose import to_yaml
from dabexp.experiment.config.training import TrainConfig
from dabexp.experiment.train.adapter import train_adapter
from dabexp.experiment.train.data import load_examples
from dabexp.experiment.train.means import train_means
from dabexp.experiment.train.steer import train_steer
from dabexp.methods.base import Fit


def write_card(folder: Path, config: TrainConfig, rows: Sequence[int], scores: Mapping[str, float]) -> None:
    """Also writes recipe.yaml. Both name a data file by name and hash, never by path."""
    recipe, data = config.recipe, config.recipe.data
    named = replace(data, train=_name(data.train), test=data.test and _name(data.test))
    stored = TrainConfig(recipe=replace(recipe, data=named), output=f"results/trained/{recipe.name}", seed=config.seed)
    (folder / "recipe.yaml").write_text(to_yaml(stored), encoding="utf-8")
    half = "" if data.half is None else f", half {data.half}"
    facts = {
        "Base model": recipe.base,
        **({"Embeddings": f"those of {recipe.embeddings}, frozen"} if recipe.embeddings else {}),
        "Labels": ", ".join(recipe.labels),
        "Training data": f"{rows[0]:,} rows of {_described(data.train)}{half}",
        "Held-out data": f"{rows[1]:,} rows of {_described(data.test or data.train)}",
        "Held-out scores": "; ".join(f"{name} {value:.3f}" for name, value in scores.items()),
        "Credit": data.credit,
        "Licence of the data": data.licence,
    }
    lines = [f"# {recipe.name}", "", recipe.purpose, "", *(f"- **{name}:** {fact}" for name, fact in facts.items())]
    lines += ["", "To rebuild it, with any data files in the current folder:", ""]
    lines += ["    dabexp train --config-dir THIS_FOLDER --config-name recipe", ""]
    (folder / "README.md").write_text("\n".join(lines), encoding="utf-8")


def _name(source: str) -> str:
    path = Path(source).expanduser()
    return path.name if path.exists() else source


def _described(source: str) -> str:
    path = Path(source).expanduser()
    if not path.is_file():
        return f"`{source}`"
    return f"`{path.name}` (SHA-256 {hashlib.sha256(path.read_bytes()).hexdigest()[:12]})"


TRAINERS: dict[str, Fit] = {"adapter": train_adapter, "steer": train_steer, "means": train_means}


def train(config: TrainConfig, base: Checkpoint | None = None, fit: Fit | None = None) -> tuple[Path, dict[str, float]]:
    """The folder that it wrote, and the held-out scores. `base` and `fit` replace the recipe's model and kind."""
    folder, device = Path(config.output).expanduser(), pick_device(config.device)
    taken = folder.exists() and any(folder.iterdir())
    require(config.force or not taken, f"{folder} is not empty. Choose another output=, or add force=true.")
    base, fit = base or locate(config.recipe.base), fit or TRAINERS[config.recipe.kind]
    examples = load_examples(config.recipe, config.seed)
    folder.mkdir(parents=True, exist_ok=True)
    # What was there stays until its replacement is whole.
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        scores = fit(base, config.recipe, examples, Path(scratch), device, config.seed)
        write_card(Path(scratch), config, [len(part) for part in examples], scores)
        for path in Path(scratch).iterdir():
            shutil.copyfile(path, folder / path.name)
    return folder, scores
