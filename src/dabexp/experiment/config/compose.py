"""From overrides to checked settings."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict

from dabexp.checkpoints import locate
from dabexp.errors import UserError, require
from dabexp.experiment.config.messages import explained, flattened, given_twice
from dabexp.experiment.config.resolvers import (
    MARK,
    class_defaults,
    facts_of,
    pick,
    preset,
    sampling_of,
    unstated_settings,
)
from dabexp.experiment.config.schema import SCHEMAS, CommonConfig, RunConfig
from dabexp.experiment.config.text import as_typed, literal, restored
from dabexp.experiment.store.old_formats import drop_removed_settings
from dabexp.presets import DEFAULTS, Setting, resolve, section, shipped
from dabexp.tasks import TaskConfig
from dabexp.tasks.units import holds_conversations

PRESETS = "presets"  # the folder, beside the runs, in which `dabexp tune` writes
_NAMED_GROUPS = ("method", "task")  # each option's `name` is its file's


def implied_choices(overrides: Sequence[str], values: Mapping[str, Any]) -> list[str]:
    """`method.name=bolt` means `method=bolt`, and so does a preset for that method."""
    typed = {key: value.strip("'\"") for key, _, value in (entry.partition("=") for entry in overrides)}
    stated = {**_stored_preset(typed, values), **typed, **values}
    names = {
        group: (values[group].get("name") if isinstance(values.get(group), Mapping) else None)
        or stated.get(f"{group}.name")
        for group in _NAMED_GROUPS
    }
    return [f"{group}={name}" for group, name in names.items() if group not in typed and str(name) in shipped(group)]


def require_own_names(config: DictConfig) -> None:
    """One shipped option may not be filed under another's name."""
    for group in _NAMED_GROUPS:
        chosen, name = config.hydra.runtime.choices.get(group), OmegaConf.select(config, f"{group}.name")
        require(
            chosen == name or not {chosen, str(name)} <= shipped(group).keys(),
            f"{group}.name={name} belongs to another {group} than {chosen}. To choose that, write {group}={name}.",
        )


def _stored_preset(typed: Mapping[str, str], values: Mapping[str, Any]) -> dict[str, Any]:
    """Offers it to Hydra, from this run's `results_dir` or the default one. Returns the name of its method."""
    folders = (
        [values.get("results_dir", typed.get("results_dir")), CommonConfig.results_dir] if "preset" in typed else []
    )
    for folder in filter(None, folders):
        if (path := Path(folder, PRESETS, f"{typed['preset']}.yaml").expanduser()).is_file():
            with explained():
                stored = OmegaConf.load(path)
            ConfigStore.instance().store(path.name, stored, "preset", package="_global_")
            return {"method.name": OmegaConf.select(stored, "method.name")}
    return {}


Settings = TypeVar("Settings")
SPACE = "_space_"  # in a method's file, and no setting of it
_STORED_SCHEMAS: dict[str, object] = {}  # Hydra's entries for them


def register() -> None:
    """Storing the schemas takes a third of a composition, so it is repeated only if a caller has replaced one."""
    store = ConfigStore.instance()
    for name, schema in SCHEMAS.items():
        entry = f"{name}_schema.yaml"
        if entry not in _STORED_SCHEMAS or store.repo.get(entry) is not _STORED_SCHEMAS[entry]:
            asked = [f"{key}=${{preset:{key}}}" for key in DEFAULTS if issubclass(schema, RunConfig)]
            store.store(entry, OmegaConf.merge(schema, OmegaConf.from_dotlist(asked)))
            _STORED_SCHEMAS[entry] = store.repo[entry]
    for resolver in (preset, pick):
        OmegaConf.register_new_resolver(resolver.__name__, resolver, replace=True)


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


def compose(
    loader: Any, root: str, overrides: Sequence[str], sweep: bool = False, values: Mapping[str, Any] | None = None
) -> DictConfig:
    """The config, with Hydra's own node still in it. `values` are Python's, by dotted key or nested dict."""
    values = values or {}
    if sweep:
        return _load(loader, root, overrides, RunMode.MULTIRUN)
    words = [*implied_choices(overrides, values), *map(as_typed, overrides)]
    # Of other keys, the last wins. Two filters would be merged into one that picks other runs than either.
    require(sum(word.startswith("where=") for word in words) < 2, given_twice("where"))
    config = _load_with_presets(loader, root, words)
    with explained(words, lambda: config):
        drop_removed_settings(config)
        for key, value in values.items():
            OmegaConf.update(config, key, literal(value))
        require_own_names(config)
        if "model" in config and config.model.chat is None:
            config.model.chat = _is_chat(config)
        resolve(None, facts_of(config))  # within an interpolation, a mistake would be laid to another key
    return config


def _load_with_presets(loader: Any, root: str, words: Sequence[str]) -> DictConfig:
    """Each setting of the method and the constraint that no file states becomes `${preset:…}`.

    Only a composition tells which classes are chosen, and so which keys they have. So if some of those are typed,
    there is a second one, whose overrides add the keys first.
    """
    late = [word for word in words if word.lstrip("+~").startswith(("method.", "constraint."))]
    early = [word for word in words if word not in late]
    config, unstated = _load(loader, root, early), dict[str, dict[str, str]]()
    with explained(words):
        for path in ("method", "constraint"):
            if OmegaConf.is_dict(config.get(path)):
                unstated |= unstated_settings(config[path], path)
    if late:
        added = [f"+{path}.{key}={value}" for path, node in unstated.items() for key, value in node.items()]
        return _load(loader, root, [*early, *added, *(f"~{path}.{MARK}" for path in unstated), *late])
    for path, settings in unstated.items():
        with open_dict(node := OmegaConf.select(config, path)):
            del node[MARK]
            node.update(settings)
    return config


def _is_chat(config: DictConfig) -> bool:
    """Conversations are a chat, and so is whatever a model with a chat template writes."""
    prompts, column = (OmegaConf.select(config, f"task.{key}") for key in ("prompts", "column"))
    if holds_conversations(prompts, str(column)):
        return True
    if "method" not in config or not config.model.name:  # the texts were written elsewhere
        return False
    from dabexp.generation.defaults import is_chat_model  # it imports torch

    return is_chat_model(locate(config.model.name))


def _load(loader: Any, root: str, words: Sequence[str], mode: RunMode = RunMode.RUN) -> DictConfig:
    def defaults() -> DictConfig:
        with suppress(UserError):  # the mistake may be a group that this command lacks
            return compose(loader, root, choices if (choices := _choices(loader, words)) != words else [])
        return compose(loader, root, [])

    with explained(words, defaults if words else None):
        return loader.load_configuration(root, list(words), mode)


def _groups(loader: Any) -> list[str]:
    """As `loader.list_groups`, which copies every stored config first."""
    return loader.repository.get_group_options("", ObjectType.GROUP)


def _choices(loader: Any, overrides: Sequence[str]) -> list[str]:
    groups = _groups(loader)
    return [entry.split(",")[0] for entry in overrides if entry.partition("=")[0] in groups]


def configure(
    overrides: Sequence[str] = (), options: Mapping[str, Any] | None = None, config_dir: str | None = None
) -> RunConfig:
    """One run's settings. An option is a config group's choice, or a value by dotted key or nested dict."""
    values = dict(options or {})
    make_importable(config_dir)
    with config_loader(config_dir) as loader:
        groups = [group for group in _groups(loader) if isinstance(values.get(group), str)]
        choices = [f"{group}={values.pop(group)}" for group in groups]
        config = compose(loader, "run", [*overrides, *choices], values=values)
    return checked(config, RunConfig)


def make_importable(config_dir: str | None) -> None:
    """A user's method may lie in the current folder, or beside its config."""
    for folder in filter(None, [".", config_dir]):
        if (path := str(Path(folder).resolve())) not in sys.path:
            sys.path.append(path)


def checked(config: DictConfig, schema: type[Settings]) -> Settings:
    with explained():
        settings = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        values: Any = OmegaConf.to_container(settings, resolve=True, throw_on_missing=True)
    values.get("method", {}).pop(SPACE, None)
    return typed(schema, restored(values))


def typed(schema: type[Settings], values: Any, node: str = "") -> Settings:
    """A dataclass from plain values, with their names and types checked. `node` is their place in the config."""
    with explained(node=node):
        settings = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(schema), literal(values)))
    assert isinstance(settings, schema)
    return restored(settings)


def target_of(values: Mapping[str, Any], base: type[Settings], node: str) -> type[Settings]:
    require("_target_" in values, f"{node} needs a _target_: the class that implements it.")
    with explained(node=node):
        target = hydra.utils.get_object(values["_target_"])
    require(isinstance(target, type) and issubclass(target, base), f"{values['_target_']} is no class for {node}.")
    return target


def instantiate(values: Mapping[str, Any], base: type[Settings], node: str) -> Settings:
    """The class that `_target_` names. A dataclass is checked like any other."""
    target, settings = target_of(values, base, node), {key: values[key] for key in values if key != "_target_"}
    require(is_dataclass(target) or not settings, f"Make {target.__name__} a dataclass, so that it can have settings.")
    return typed(target, settings, node) if is_dataclass(target) else target()


def to_yaml(settings: Any) -> str:
    return OmegaConf.to_yaml(literal(asdict(settings)))


def presets_of(config: RunConfig) -> dict[str, Setting]:
    name, facts = config.method.get("name"), facts_of(OmegaConf.create(literal(asdict(config))))
    if name not in shipped("method"):
        return resolve(None, facts)
    return resolve(name, facts) | sampling_of(name, facts)


def default_judges(task: TaskConfig) -> dict[str, Any]:
    """The settings of metrics=default for this task, by dotted key."""
    register()
    stated = literal({"name": task.name, "target": task.target})
    judges = OmegaConf.create({"task": stated, "metrics": shipped("metrics")["default"]}).metrics
    settings = flattened(restored(OmegaConf.to_container(judges, resolve=True)))
    return {key: value for key, value in settings if not isinstance(value, dict)}


def changed_settings(config: RunConfig) -> list[str]:
    """Those of a shipped method that are not as the presets have them."""
    if (name := config.method.get("name")) not in shipped("method"):
        return []
    usual = class_defaults(name) | {"name": name} | section(presets_of(config), "method")
    return [key for key, value in usual.items() if config.method.get(key, value) != value]
