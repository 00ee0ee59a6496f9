"""From overrides to checked settings."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from dabexp.config.explaining import explained
from dabexp.config.recipe import TrainConfig
from dabexp.config.schema import ReportConfig, RunConfig, ScoreConfig
from dabexp.config.tuned import pick, tuned
from dabexp.errors import require

Settings = TypeVar("Settings")
SCHEMAS = {"run": RunConfig, "score": ScoreConfig, "report": ReportConfig, "train": TrainConfig}


def register() -> None:
    for name, schema in SCHEMAS.items():
        ConfigStore.instance().store(f"{name}_schema", schema)
    OmegaConf.register_new_resolver("tuned", tuned, replace=True)
    OmegaConf.register_new_resolver("pick", pick, replace=True)


@contextmanager
def config_loader(config_dir: str | None = None) -> Iterator[Any]:
    """Hydra's loader over the package's configs, and the user's. A caller's own Hydra state is put back."""
    register()
    state = GlobalHydra.instance()
    previous, state.hydra = state.hydra, None
    try:
        with hydra.initialize_config_module("dabexp.conf", job_name="dabexp", version_base="1.3"):
            loader: Any = GlobalHydra.instance().config_loader()
            if config_dir is not None:
                require(Path(config_dir).is_dir(), f"--config-dir {config_dir} is not a folder.")
                loader.get_search_path().prepend("command-line", f"file://{Path(config_dir).resolve()}", "schema")
                loader.repository.initialize_sources(loader.get_search_path())
            yield loader
    finally:
        GlobalHydra.instance().hydra = previous


def compose(loader: Any, root: str, overrides: Sequence[str], sweep: bool = False) -> DictConfig:
    """The config, with Hydra's own node still in it."""
    with explained(overrides, lambda: loader.load_configuration(root, _choices(loader, overrides), RunMode.RUN)):
        return loader.load_configuration(root, list(overrides), RunMode.MULTIRUN if sweep else RunMode.RUN)


def _choices(loader: Any, overrides: Sequence[str]) -> list[str]:
    groups = loader.list_groups("")
    return [entry.split(",")[0] for entry in overrides if entry.partition("=")[0] in groups]


def configure(
    overrides: Sequence[str] = (), options: Mapping[str, Any] | None = None, config_dir: str | None = None
) -> RunConfig:
    """One run's settings. An option is a config group's choice, or a value by dotted key or nested dict."""
    values = dict(options or {})
    make_importable(config_dir)
    with config_loader(config_dir) as loader:
        groups = [group for group in loader.list_groups("") if isinstance(values.get(group), str)]
        config = compose(loader, "run", [*overrides, *(f"{group}={values.pop(group)}" for group in groups)])
    with explained():
        for key, value in values.items():
            OmegaConf.update(config, key, literal(value))
    return checked(config, RunConfig)


def make_importable(config_dir: str | None) -> None:
    """A user's method may lie in the current folder, or beside its config."""
    for folder in filter(None, [".", config_dir]):
        if (path := str(Path(folder).resolve())) not in sys.path:
            sys.path.append(path)


def checked(config: DictConfig, schema: type[Settings]) -> Settings:
    with explained():
        own = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        values = OmegaConf.to_container(own, resolve=True, throw_on_missing=True)
    return typed(schema, values)


def typed(schema: type[Settings], values: Any, node: str = "") -> Settings:
    """A dataclass from plain values, with their names and types checked. `node` is their place in the config."""
    with explained(node=node):
        settings = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), literal(values)))
    assert isinstance(settings, schema)
    return settings


def instantiate(values: Mapping[str, Any], base: type[Settings], node: str) -> Settings:
    """The dataclass that `_target_` names, checked like any other."""
    require("_target_" in values, f"{node} needs a _target_: the class that implements it.")
    with explained(node=node):
        target = hydra.utils.get_object(values["_target_"])
    require(isinstance(target, type) and issubclass(target, base), f"{values['_target_']} is not a {base.__name__}.")
    return typed(target, {key: value for key, value in values.items() if key != "_target_"}, node)


def literal(value: Any) -> Any:
    """Escapes text, so that `${HOME}` in it stays those seven characters."""
    if isinstance(value, Mapping):
        return {key: literal(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [literal(entry) for entry in value]
    if isinstance(value, str | Path):
        return re.sub(r"(\\*)\$\{", lambda match: 2 * match[1] + r"\${", str(value))
    return value


def to_yaml(settings: Any) -> str:
    return OmegaConf.to_yaml(literal(asdict(settings)))
