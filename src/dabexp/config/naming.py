"""Options that are chosen by a name in place of a file: `method.name=bolt`, and a preset that `dabexp tune` wrote."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import DictConfig, OmegaConf

from dabexp.config.explaining import explained
from dabexp.config.options import shipped
from dabexp.config.schema import CommonConfig
from dabexp.errors import require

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
                preset = OmegaConf.load(path)
            ConfigStore.instance().store(path.name, preset, "preset", package="_global_")
            return {"method.name": OmegaConf.select(preset, "method.name")}
    return {}
