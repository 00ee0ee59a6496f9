"""The README beside trained weights."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from dabexp.config.composing import to_yaml
from dabexp.config.recipe import TrainConfig


def write_card(folder: Path, config: TrainConfig, rows: Sequence[int], scores: Mapping[str, float]) -> None:
    """Also writes recipe.yaml. Both name a data file by name and hash, never by path."""
    recipe, data = config.recipe, config.recipe.data
    named = replace(data, train=_name(data.train), test=data.test and _name(data.test))
    stored = TrainConfig(recipe=replace(recipe, data=named), output=f"results/trained/{recipe.name}", seed=config.seed)
    (folder / "recipe.yaml").write_text(to_yaml(stored), encoding="utf-8")
    half = "" if data.half is None else f", half {data.half}"
    facts = {
        "Base model": recipe.base,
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
    return (
        f"`{path.name}` (SHA-256 {hashlib.sha256(path.read_bytes()).hexdigest()[:12]})"
        if path.is_file()
        else f"`{source}`"
    )
