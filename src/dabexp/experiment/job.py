"""From settings to a job: checks all that it needs, and finds its folder, without loading any weights."""

import datetime
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from dabexp.checkpoints import Checkpoint, digest, locate
from dabexp.constraints import Constraint
from dabexp.constraints.base import Combination, Ready
from dabexp.constraints.occurrences import Forbidden
from dabexp.engine import Decoding
from dabexp.engine.chat import FIXED_DATE
from dabexp.engine.hardware import DTYPES, pick_device, pick_precision
from dabexp.engine.server import connect
from dabexp.engine.vocabulary import Vocabulary
from dabexp.engine.weights import require_causal, require_precision
from dabexp.errors import require_folder_name
from dabexp.experiment.config.compose import instantiate, presets_of, target_of
from dabexp.experiment.config.schema import CommonConfig, ModelConfig, RunConfig
from dabexp.experiment.metrics import choose_metrics
from dabexp.experiment.store.folder import RunFolder
from dabexp.experiment.train.cache import cached_training
from dabexp.fingerprint import code_hash, plain
from dabexp.generation.cues import choose_cue
from dabexp.generation.request import REPLY_LENGTH, Names, Request, require_room, wants_keywords
from dabexp.generation.rules import banned_words, stated_rules, with_rules
from dabexp.methods import Method
from dabexp.metrics.base import TextMetric
from dabexp.tasks import Unit
from dabexp.tasks.topics import forbidden_words
from dabexp.tasks.units import load_units, prompt_source
from dabexp.words import as_typed


def constraint_spec(values: dict[str, Any], node: str = "constraint") -> Constraint:
    target = target_of(values, Constraint, node)
    if not target.kind:
        settings = {key: value for key, value in values.items() if key not in ("kind", "weight")}
        kind, weight = values.get("kind", target.__name__), values.get("weight", 1.0)
        return Ready(kind, weight, instantiate(settings, Constraint, node))
    spec = instantiate(values, Constraint, node)
    if isinstance(spec, Combination):
        spec.parts = {name: constraint_spec(part, f"{node}.parts.{name}") for name, part in spec.parts.items()}
    return spec


def located(model: ModelConfig) -> Checkpoint:
    checkpoint = locate(str(model.name))
    if model.url is None:
        return checkpoint
    return connect(model.url, checkpoint, model.timeout, model.parallel, model.served_name)


def build_request(config: RunConfig, model: Checkpoint) -> Request:
    """As generation/settings.py builds one from a Python call. It is not yet checked."""
    task = config.task if config.prompt is None else replace(config.task, prompts=[config.prompt])
    method, constraint = instantiate(config.method, Method, "method"), constraint_spec(config.constraint)
    require_folder_name("method.name", method.name)
    chat = bool(config.model.chat)
    vocabulary = Vocabulary(model, chat, task.system, config.model.date or FIXED_DATE, config.model.template)
    units = load_units(task, wants_keywords(constraint))
    constraint, refused = with_rules(constraint, task, units, vocabulary, task.length or REPLY_LENGTH)
    return Request(
        units=units,
        constraint=constraint,
        method=method,
        vocabulary=vocabulary,
        decoding=Decoding(stop=task.stop, logit_scale=method.logit_scale, **asdict(config.decoding)),
        length=task.length,
        samples=task.samples,
        seed=config.seed,
        cue=choose_cue(task.cue, presets_of(config), method, chat, Names.cue),
        preamble=task.preamble,
        batch_size=None if config.batch_size == "auto" else int(config.batch_size),
        cache=config.cache,
        trace=config.trace,
        names=Names() if task.forbidden else Names(forbidden="the rule forbid"),
        refused=refused,
    )


@dataclass(kw_only=True)
class Job(Request):
    """A request that is stored and scored."""

    config: RunConfig
    metrics: list[TextMetric]
    device: torch.device
    precision: str
    settings: dict[str, Any]  # all that decides the text

    @cached_property
    def folder(self) -> RunFolder:
        return RunFolder.of(self.config.results_dir, self.settings)

    @property
    def shard(self) -> list[Unit]:
        return [unit for unit in self.units if unit.prompt_index % self.config.shard_count == self.config.shard_index]

    @property
    def checkpoints(self) -> list[Checkpoint]:
        steering = [self.vocabulary.checkpoint, *self.constraint.checkpoints(), *self.method.checkpoints()]
        return [*steering, *(checkpoint for metric in self.metrics for checkpoint in metric.checkpoints())]


def plan(config: RunConfig) -> Job:
    """If the chat template prints the date and none is stated, a run takes the one that is stored, or else today's.

    That is its own if it has been started, and else the latest of this model's runs, so that they compare.
    """
    model = located(config.model)
    require_causal(model, "model.name")
    if config.model.date or not config.model.chat or not Vocabulary(model).template.prints_date:
        return _plan(config, model)
    dates = _stored_dates(config.results_dir, model) or [datetime.date.today().isoformat()]
    jobs = [_plan(replace(config, model=replace(config.model, date=date)), model) for date in dates]
    return next((job for job in jobs if job.folder.path.exists()), jobs[0])


def _stored_dates(results_dir: str, model: Checkpoint) -> list[str]:
    """Latest first."""
    dates = set()
    for path in Path(results_dir).expanduser().glob("runs/*/*/*/run.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):  # another run's damage is no matter here
            stored = json.loads(path.read_bytes())["settings"]["model"]
            if stored["revision"] == model.fingerprint and stored["date"]:
                dates.add(stored["date"])
    return sorted(dates, reverse=True)


def _plan(config: RunConfig, model: Checkpoint) -> Job:
    device = pick_device(config.device)
    precision = pick_precision(config.precision, device)
    request = build_request(config, model)
    constraint = request.constraint  # an id has `task.forbidden` among the task's settings, and not in this
    if words := forbidden_words(config.task):
        request.constraint = Combination.of([constraint, Forbidden(words=list(words))])
    request.checked(cached_training)
    for checkpoint in (model, *constraint.checkpoints()):
        require_precision(checkpoint, DTYPES[precision])
    metrics = choose_metrics(config, constraint, request.units, device)
    for unit in request.units if config.task.length else []:  # a reply seldom takes all of its room
        uses = [(metric.judge, metric.limit, metric.tokens(unit.prompt, "")) for metric in metrics if metric.judge]
        require_room(unit, request.decoding.length, uses)
    if len(set(request.rooms.values())) == 1:
        config = replace(config, task=replace(config.task, length=request.decoding.length))
    settings = _decisive_settings(config, request, constraint, precision)
    return Job(**vars(request), config=config, metrics=metrics, device=device, precision=precision, settings=settings)


def _decisive_settings(config: RunConfig, request: Request, constraint: Constraint, precision: str) -> dict[str, Any]:
    """All that decides the text. Its hash is the run's id, so a key is added only to the runs that it changes."""
    source = prompt_source(config.task) if config.prompt is None else "given"
    task = task_settings(config, request.units, source) | {"samples": request.samples}
    if request.cue.lines:
        task["cue"] = list(request.cue.lines)
    if any(statements := list(map(request.statements, request.units))):
        task["statements"] = digest(statements)
    method, decoding = request.method, asdict(config.decoding)
    if not method.keeps_rules and banned_words(constraint):
        decoding["keeps_out_words_of_rules"] = True
    code = code_hash(type(method))  # the package's methods count their versions; for a user's, any edit is one
    return {
        "task": task,
        "model": model_settings(config, request.vocabulary.checkpoint),
        "constraint": plain(constraint),
        "method": method.identity() | {"version": f"{method.version}+{code}" if code else method.version},
        "decoding": decoding,
        "precision": precision,
        "seed": config.seed,
    }


def classifiers(constraint: Constraint | None) -> list[Checkpoint]:
    return constraint.checkpoints() if constraint else []


def task_settings(config: CommonConfig, units: Sequence[Unit], source: str) -> dict[str, Any]:
    """What two runs must share to be in one table, apart from the model."""
    task = config.task
    prompts = list({unit.prompt_index: _decisive(unit) for unit in units}.values())
    keywords = {unit.topic: as_typed(unit.keywords) for unit in units if unit.keywords and not unit.has_own_keywords}
    rarer = {"forbidden": list(forbidden_words(task)), "preamble": task.preamble, "description": task.description}
    rarer["rules"] = None if task.rules is None else digest(plain(stated_rules(task.rules, "task.rules")))
    return {
        "name": task.name,
        "prompts": {"source": source, "count": len(prompts), "hash": digest(prompts)},
        "length": task.length,
        "stop": task.stop,
        "system": task.system,
        "target": task.target,
        "keywords": keywords or None,
        "require": task.require if units[0].keywords else None,
    } | {key: value for key, value in rarer.items() if value}


def _decisive(unit: Unit) -> Any:
    prompt = unit.messages if unit.history else unit.prompt
    extras = {"keywords": unit.has_own_keywords and as_typed(unit.keywords), "rules": unit.rules}
    extras = {key: value for key, value in extras.items() if value}
    return {"prompt": prompt} | extras if extras else prompt


def model_settings(config: CommonConfig, checkpoint: Checkpoint | None = None) -> dict[str, Any] | None:
    model = config.model
    if model.name is None:
        return None
    checkpoint = checkpoint or locate(model.name)
    settings = plain(checkpoint) | {"chat": bool(model.chat)}
    if model.chat:
        template = Vocabulary(checkpoint, template=model.template).template
        date = (model.date or FIXED_DATE) if template.prints_date else None
        settings |= {"date": date, "template": plain(template.options) or None}
    return settings


def warnings(job: Job) -> list[str]:
    keywords = job.units[0].keywords
    if keywords and not any(leaf.asks_for(keywords) or leaf.capabilities() is None for leaf in job.constraint.leaves()):
        return [*job.warnings(), "The keywords are only measured. To steer for them too, add constraint=combined."]
    return job.warnings()
