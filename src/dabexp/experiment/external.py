"""`dabexp score`: a run folder for generations made elsewhere."""

import re
from pathlib import Path

from dabexp.checkpoints import digest
from dabexp.console import warn
from dabexp.engine.hardware import pick_device
from dabexp.errors import require, require_folder_name
from dabexp.experiment.config.compose import to_yaml
from dabexp.experiment.config.schema import ScoreConfig
from dabexp.experiment.job import classifiers, constraint_spec, model_settings, task_settings
from dabexp.experiment.metrics import choose_metrics
from dabexp.experiment.run import versions
from dabexp.experiment.score import score
from dabexp.experiment.store.folder import SAMPLE_KEYS, RunFolder
from dabexp.generation.request import wants_keywords
from dabexp.tasks.imported import load_generations
from dabexp.words import as_typed


def score_file(config: ScoreConfig) -> RunFolder:
    label = config.label or re.sub(r"[^\w.+-]+", "_", Path(config.input).stem).lstrip(".+-")
    require_folder_name("label", label)
    constraint = constraint_spec(config.constraint)
    generations = load_generations(config.input, config.task, wants_keywords(constraint))
    units = list(generations)
    metrics = choose_metrics(config, constraint, units, pick_device(config.device))
    pairs = [(unit, index, text) for unit, texts in generations.items() for index, text in enumerate(texts)]
    for metric in metrics:
        for unit, index, text in pairs if metric.judge else []:
            require(
                metric.tokens(unit.prompt, text) <= metric.limit,
                f"Sample {index} of the prompt at {unit.where} exceeds the {metric.limit} tokens that "
                f"{metric.judge and metric.judge.name} reads. Shorten it, or choose another judge.",
            )
    if sum(unit.prompt[-1:].isalnum() and text[:1].isalnum() for unit, _, text in pairs) > len(pairs) / 2:
        warn("Most continuations start with no space, so they are glued to their prompts' last words.")
    counts = {len(texts) for texts in generations.values()}
    settings = {
        "task": task_settings(config, units, Path(config.input).name)
        | {"samples": max(counts) if len(counts) == 1 else f"{min(counts)} to {max(counts)}"},
        "model": model_settings(config),
        "method": {"name": label, "texts": digest(list(generations.values()))},
    }
    folder = RunFolder.of(config.results_dir, settings)
    notes = ["Generated elsewhere, and scored here."]
    info = {"settings": settings, "samples": len(pairs), "notes": notes, "listing": {}, "versions": versions()}
    rows = [
        dict(zip(SAMPLE_KEYS, (*unit.key, index), strict=True))
        | {"prompt": unit.prompt, "continuation": text, "tokens": None, "constraint_score": None, "steps": None}
        | ({"keywords": as_typed(unit.keywords)} if unit.has_own_keywords else {})
        for unit, index, text in pairs
    ]
    with folder.locked("import"):  # so that the run never looks idle between its stages
        folder.create(to_yaml(config), info, config.table, erase=config.force, about=config.about.stated())
        with folder.locked():
            folder.write_lines(folder.generations_file, rows)
        score(folder, units, metrics, classifiers(constraint))
    return folder
