"""Which metrics a run gets."""

import importlib
import inspect
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from dabexp import metrics
from dabexp.constraints import Constraint
from dabexp.engine.hardware import DTYPES, pick_precision
from dabexp.errors import UserError, require, require_choice
from dabexp.experiment.config.compose import target_of, typed
from dabexp.experiment.config.schema import CommonConfig, ModelConfig
from dabexp.generation.request import Request
from dabexp.metrics.base import Scene, TextMetric
from dabexp.metrics.config import MetricsConfig
from dabexp.tasks import TaskConfig, Unit

_EVALUATE_PREFIX = "evaluate:"


def _shipped() -> list[type[TextMetric]]:
    """Every class in the folder of metrics that names its `kinds`."""
    found = [
        value
        for module in pkgutil.iter_modules(metrics.__path__, f"{metrics.__name__}.")
        if not module.name.endswith(".evaluate_module")  # it is slow to import, and holds no shipped metric
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, type)
        and issubclass(value, TextMetric)
        and value.__module__ == module.name
        and vars(value).get("kinds")
    ]
    return sorted(found, key=lambda metric: min(kind.order for kind in metric.kinds.values()))


SHIPPED = _shipped()
KINDS = {name: kind for metric in SHIPPED for name, kind in metric.kinds.items()}


def choose_metrics(
    config: CommonConfig, constraint: Constraint | None, units: Sequence[Unit], device: torch.device
) -> list[TextMetric]:
    judges = config.metrics
    hardware = device, DTYPES[pick_precision(judges.precision, device)]
    scene = Scene(judges, config.task, constraint, units, config.model.name, bool(config.model.chat), hardware)
    entries = [*(judges.names or []), *judges.add]
    asked = list(filter(_is_shipped_name, entries))
    for name in asked:
        require_choice("metrics.names", name, KINDS)
    chosen = [
        build()
        for metric in SHIPPED
        if metric.kinds.keys() & asked or (judges.names is None and not metric.on_request)
        for build in metric.builders(scene)
    ]
    for name in asked:
        require(
            any(name in metric.kinds for metric in chosen),
            f"{name} does not apply here: this run lacks its judge, keywords, rules, references or prompts.",
        )
    others = [entry for entry in entries if not _is_shipped_name(entry)]
    return [*chosen, *(_evaluate_module(entry, units) if _names_module(entry) else _users(entry) for entry in others)]


def _is_shipped_name(entry: Any) -> bool:
    return isinstance(entry, str) and "." not in entry and not _names_module(entry)


def _names_module(entry: Any) -> bool:
    """Whether it is "evaluate:NAME", settings with the key `evaluate`, or a module that `evaluate.load` gave."""
    if isinstance(entry, str):
        return entry.startswith(_EVALUATE_PREFIX)
    if isinstance(entry, Mapping):
        return "evaluate" in entry and "_target_" not in entry
    return not isinstance(entry, TextMetric) and hasattr(entry, "compute")


def _evaluate_module(entry: Any, units: Sequence[Unit]) -> TextMetric:
    from dabexp.metrics.evaluate_module import EvaluateModule, ModuleSettings  # `evaluate` takes seconds to import

    stated = dict(entry) if isinstance(entry, Mapping) else {"evaluate": entry}
    module = stated["evaluate"]
    settings = typed(ModuleSettings, stated | {"evaluate": None}, "metrics.add")  # a config holds no loaded module
    settings.evaluate = module.removeprefix(_EVALUATE_PREFIX) if isinstance(module, str) else module
    return EvaluateModule(settings, units)


def metrics_for(
    names: Sequence[Any], judges: Mapping[str, Any], task: TaskConfig, request: Request, device: torch.device
) -> list[TextMetric]:
    """For a Python call. `judges` are settings by dotted key."""
    config = MetricsConfig(list(names))
    for key, value in judges.items():
        judge, setting = key.split(".")
        setattr(getattr(config, judge), setting, value)
    model = ModelConfig(request.vocabulary.checkpoint.name, request.vocabulary.chat)
    return choose_metrics(CommonConfig(task, model, metrics=config), request.constraint, request.units, device)


def _users(entry: Any) -> TextMetric:
    """From `module.Class`, from a `_target_` with settings, or as it is."""
    if not isinstance(entry, TextMetric):
        settings: dict[str, Any] = dict(entry) if isinstance(entry, Mapping) else {"_target_": str(entry)}
        target = target_of(settings, TextMetric, "metrics.add")
        del settings["_target_"]
        try:
            inspect.signature(target.__init__).bind(None, **settings)
        except TypeError as error:
            raise UserError(f"metrics.add: {target.__name__} {error}.") from None
        entry = target(**settings)
    require(entry.kinds, f'{type(entry).__name__} needs `kinds`, such as {{"my_score": Kind("My score")}}.')
    return entry
