"""Checks everything that a job needs, and finds its folder, without loading any weights."""

import hashlib
import inspect
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from dabexp.checkpoints import Checkpoint, digest, locate
from dabexp.config.composing import instantiate
from dabexp.config.schema import CommonConfig, RunConfig, require_folder_name
from dabexp.constraints.specs import ClassifierSpec, CombinationSpec, ConstraintSpec, KeywordSpec
from dabexp.engine import Decoding
from dabexp.engine.hardware import pick_device, pick_precision
from dabexp.engine.loading import require_causal
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import UnsupportedError, require
from dabexp.methods import Method
from dabexp.methods.lm_steer import LMSteer
from dabexp.metrics.base import TextMetric
from dabexp.metrics.choosing import choose_metrics
from dabexp.runner.steer_cache import cached_steer
from dabexp.store.folder import RunFolder
from dabexp.tasks import Unit
from dabexp.tasks.topics import HOW_TO_CHOOSE
from dabexp.tasks.units import load_units, prompt_source


@dataclass(frozen=True)
class Job:
    config: RunConfig
    units: list[Unit]
    vocabulary: Vocabulary
    decoding: Decoding
    method: Method
    constraint: ConstraintSpec
    metrics: list[TextMetric]
    device: torch.device
    precision: str
    settings: dict[str, Any]  # all that decides the text

    @property
    def folder(self) -> RunFolder:
        return RunFolder.of(self.config.results_dir, self.settings)

    @property
    def shard(self) -> list[Unit]:
        return [unit for unit in self.units if unit.prompt_index % self.config.shard_count == self.config.shard_index]

    @property
    def checkpoints(self) -> list[Checkpoint]:
        steering = [self.vocabulary.checkpoint, *classifiers(self.constraint), *self.method.checkpoints()]
        return [*steering, *(metric.judge for metric in self.metrics if metric.judge)]


def plan(config: RunConfig) -> Job:
    device = pick_device(config.device)
    precision = pick_precision(config.precision, device)
    method, constraint = instantiate(config.method, Method, "method"), constraint_spec(config.constraint)
    require_folder_name("method.name", method.name)
    if constraint.kind not in method.supports:
        raise UnsupportedError(
            f"method={method.name} cannot serve constraint={constraint.kind}. {method.why_not}".strip()
        )
    task = config.task if config.prompt is None else replace(config.task, prompts=[config.prompt])
    units = load_units(task)
    decoding = Decoding(int(task.length or 0), task.stop, method.logit_scale, **asdict(config.decoding))
    model = locate(str(config.model.name))
    require_causal(model, "model.name")
    vocabulary = Vocabulary(model, config.model.chat, task.system)
    for name in decoding.banned:
        if name != "newline":  # it cannot be wrong, and is slow to list
            vocabulary.named_tokens(name)
    if isinstance(method, LMSteer) and method.steer is None:
        method.source = cached_steer(method, model)
    method.check(vocabulary, constraint)
    settings = {
        "task": task_settings(config, units, prompt_source(task)) | {"samples": task.samples},
        "model": model_settings(config),
        "constraint": constraint.identity(),
        "method": method.identity() | {"version": _version(method)},
        "decoding": asdict(config.decoding),
        "precision": precision,
        "seed": config.seed,
    }
    metrics = choose_metrics(config, constraint, units, device)
    job = Job(config, units, vocabulary, decoding, method, constraint, metrics, device, precision, settings)
    _check_keywords(job)
    _check_lengths(job)
    return job


def constraint_spec(values: dict[str, Any], node: str = "constraint") -> ConstraintSpec:
    spec = instantiate(values, ConstraintSpec, node)
    if isinstance(spec, CombinationSpec):
        spec.parts = {name: constraint_spec(part, f"{node}.parts.{name}") for name, part in spec.parts.items()}
    return spec


def classifiers(constraint: ConstraintSpec | None) -> list[Checkpoint]:
    return [leaf.checkpoint for leaf in (constraint.leaves() if constraint else []) if isinstance(leaf, ClassifierSpec)]


def task_settings(config: CommonConfig, units: Sequence[Unit], source: str) -> dict[str, Any]:
    """What two runs must share to stand in one table, apart from the model."""
    task = config.task
    prompts = list({unit.prompt_index: unit.prompt for unit in units}.values())
    keywords = {unit.topic: list(unit.keywords) for unit in units if unit.keywords}
    return {
        "name": task.name,
        "prompts": {"source": source, "count": len(prompts), "hash": digest(prompts)},
        "length": task.length,
        "stop": task.stop,
        "system": task.system,
        "target": task.target,
        "keywords": keywords or None,
        "require": task.require if keywords else None,
    }


def model_settings(config: CommonConfig) -> dict[str, Any] | None:
    if config.model.name is None:
        return None
    model = locate(config.model.name)
    return {"source": model.name, "revision": model.fingerprint, "chat": config.model.chat}


def warnings(job: Job) -> list[str]:
    found = []
    spaced = [unit for unit in job.units if unit.prompt.endswith(" ") and not job.config.model.chat]
    if spaced:
        found.append(
            f"{spaced[0].where} ends in a space ({len({unit.prompt_index for unit in spaced})} in all). "
            "The space becomes a token of its own, which changes the text: remove it unless you mean it."
        )
    if job.units[0].keywords and not _steers_keywords(job):
        found.append("The keywords are only measured. To steer for them too, add constraint=combined.")
    return found


def _version(method: Method) -> int | str:
    """The package's methods count their versions. For a user's, any edit of its file is one."""
    outside = [
        kind for kind in type(method).__mro__ if issubclass(kind, Method) and not kind.__module__.startswith("dabexp.")
    ]
    sources = b"".join(Path(inspect.getfile(kind)).read_bytes() for kind in outside)
    return f"{method.version}+{hashlib.sha256(sources).hexdigest()[:8]}" if outside else method.version


def _steers_keywords(job: Job) -> bool:
    return any(isinstance(leaf, KeywordSpec) for leaf in job.constraint.leaves())


def _check_keywords(job: Job) -> None:
    if not _steers_keywords(job):
        return
    require(job.units[0].keywords, f"There are no keywords. {HOW_TO_CHOOSE}")
    for keywords in {unit.keywords for unit in job.units}:
        sizes = [len(job.vocabulary.word(keyword)) for keyword in keywords]
        needed = sum(sizes) if job.config.task.require == "all" else max(sizes)
        require(
            needed <= job.decoding.length,
            f"The keywords ({', '.join(keywords)}) need {needed} tokens. Raise task.length from {job.decoding.length}.",
        )


def _check_lengths(job: Job) -> None:
    readers = [leaf.reader for leaf in job.constraint.leaves() if isinstance(leaf, ClassifierSpec)]
    for unit in job.units:
        context = job.vocabulary.context(job.method.model_input(unit.prompt, unit.keywords))
        rooms = [(job.vocabulary.checkpoint, job.vocabulary.limit, len(context))]
        rooms += [(reader.checkpoint, reader.limit, len(reader.ids(unit.prompt, ""))) for reader in readers]
        rooms += [
            (metric.judge, metric.limit, metric.tokens(unit.prompt, "")) for metric in job.metrics if metric.judge
        ]
        for checkpoint, limit, used in rooms:
            require(
                used + job.decoding.length <= limit,
                f"{unit.where}: {used} tokens and task.length={job.decoding.length} exceed the limit of {limit} "
                f"of {checkpoint.name}. Shorten the prompt or the length.",
            )
