"""`dabexp tune`: searches a method's settings. Each trial is a stored run, so the same command resumes."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import optuna

from dabexp.console import say
from dabexp.errors import require
from dabexp.experiment.config.compose import presets_of
from dabexp.experiment.config.schema import MetricsConfig, RunConfig, TuneConfig
from dabexp.experiment.job import plan
from dabexp.experiment.run import run_job
from dabexp.generation.cues import AUTO
from dabexp.tasks import Unit
from dabexp.words import as_typed

Settings = dict[str, Any]
_RANDOM_TRIALS = 4  # after these, Optuna's TPE proposes from the results so far


@dataclass(frozen=True)
class Outcome:
    settings: Settings
    usable: float  # by the constraint's own probability, and no judge of the target
    distinct_2: float
    value: float  # `usable`, or below zero by as much as variety falls short


@dataclass(frozen=True)
class Study:
    trials: list[Outcome]  # the first has the settings that it started from
    rematch: list[Outcome]  # of the first and the best, on other samples
    chosen: Settings


def tune(variants: list[TuneConfig], space: Mapping[str, Any]) -> Study:
    """`variants` differ in their target, and share out the prompts."""
    config = variants[0]
    require(space, f"method={config.method['name']} has nothing to tune: its YAML file declares no _space_.")
    require(config.metrics.sound.name, "Tuning needs a judge of soundness: metrics.sound.name.")
    for key in space:
        require(key in config.method, f"_space_ names {key}, which method={config.method['name']} does not have.")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(
        direction="maximize", sampler=optuna.samplers.TPESampler(seed=config.seed, n_startup_trials=_RANDOM_TRIALS)
    )
    first, trials = {key: config.method[key] for key in space}, list[Outcome]()
    study.enqueue_trial({key: _nearest(first[key], key, bounds) for key, bounds in space.items()})
    while len(trials) < config.trials:
        trial = study.ask()
        settings = {key: _suggest(trial, key, bounds) for key, bounds in space.items()}
        title = f"Trial {len(trials) + 1} of {config.trials}"
        trials.append(_try(variants, settings if trials else first, config.seed, title))
        study.tell(trial, trials[-1].value)
    start, best = trials[0], max(trials, key=lambda outcome: outcome.value)
    if best is start:
        return Study(trials, [], start.settings)
    # The best of several noisy trials flatters itself, so it must win again.
    rematch = [_try(variants, outcome.settings, config.seed + 1, "Rematch") for outcome in (start, best)]
    wins = best.value + rematch[1].value > start.value + rematch[0].value
    return Study(trials, rematch, (best if wins else start).settings)


def _nearest(value: Any, key: str, bounds: Any) -> Any:
    """The start as the study knows it, since it may lie outside the space. A setting that is off counts as lowest."""
    if isinstance(bounds, list):
        return bounds.index(value) if value in bounds else 0
    require(
        isinstance(bounds, dict) and {"low", "high"} <= bounds.keys() <= {"low", "high", "log"},
        f"_space_: {key} needs a list of choices, or {{low, high}} with an optional log.",
    )
    return bounds["low"] if value is None else min(max(value, bounds["low"]), bounds["high"])


def _suggest(trial: Any, key: str, bounds: Any) -> Any:
    """`bounds` is a list of choices, or {low, high, log}. Rounding keeps a preset readable."""
    if isinstance(bounds, list):
        return bounds[trial.suggest_categorical(key, list(range(len(bounds))))]
    if isinstance(bounds["low"], int) and isinstance(bounds["high"], int):
        return trial.suggest_int(key, **bounds)
    return float(f"{trial.suggest_float(key, **bounds):.2g}")


def _try(variants: list[TuneConfig], settings: Settings, seed: int, title: str) -> Outcome:
    say(f"{title}: {' '.join(f'{key}={value}' for key, value in settings.items())}", "bold")
    rows = []
    for number, variant in enumerate(variants):
        config = _trial_config(variant, settings, seed)
        prompts = list({unit.prompt_index: unit for unit in plan(config).units}.values())[number :: len(variants)]
        if given := list(map(_as_given, prompts)):
            job = plan(replace(config, prompt=None, task=replace(config.task, prompts=given)))
            names = {metric.field(name): name for metric in job.metrics for name in metric.kinds}
            rows += [{name: row[field] for field, name in names.items()} for row in run_job(job).scores()]
    usable, variety = (statistics.fmean(row[name] or 0 for row in rows) for name in ("usable", "distinct_2"))
    floor = variants[0].min_distinct_2
    varied = variety >= floor or math.isclose(variety, floor)
    return Outcome(settings, usable, variety, usable if varied else variety - floor)


def _as_given(unit: Unit) -> Any:
    prompt = unit.messages if unit.is_conversation else unit.prompt
    return {"prompt": prompt, "keywords": as_typed(unit.keywords)} if unit.has_own_keywords else prompt


def _trial_config(config: TuneConfig, settings: Settings, seed: int) -> RunConfig:
    """Every judge but that of soundness is left out, so `usable` falls back on the constraint's own probability."""
    metrics = MetricsConfig(["usable", "distinct_2"], precision=config.metrics.precision, sound=config.metrics.sound)
    shared = {field.name: getattr(config, field.name) for field in fields(RunConfig)}
    folder = str(Path(config.results_dir, "tuning"))
    shared |= {"method": config.method | settings, "task": replace(config.task, cue=_trial_cue(config))}
    return replace(RunConfig(**shared), metrics=metrics, seed=seed, results_dir=folder)


def _trial_cue(config: TuneConfig) -> Any:
    """The settings must serve with the shipped cue and without, so every other prompt has it, in every method.

    A prompt's samples read the same line, or the lines alone would make them vary.
    """
    if config.task.cue != AUTO:
        return config.task.cue
    return [line for cue in presets_of(config)["cues"].value for line in (cue, "") for _ in range(config.task.samples)]
