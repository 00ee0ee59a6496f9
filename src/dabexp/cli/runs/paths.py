"""Takes the paths of this machine out of a run that is about to be exported. Their last names stay."""

import re
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

from omegaconf import OmegaConf

from dabexp import files
from dabexp.console import warn
from dabexp.experiment.store.folder import RunFolder

# The keys under which a string names a file or a folder, whether or not that still exists.
_FILE_KEYS = {"prompts", "rules", "references", "input", "train", "test", "json", "evaluate", "add", "names"}
_MODEL_KEYS = {"name", "classifier", "steer", "guide", "backward_model", "base", "embeddings"}
# The keys of what a model reads or must write. Such a text may look like a path, and stays as it is.
_TEXT_KEYS = {
    *("prompt", "system", "instruction", "preamble", "description", "cue", "content", "about"),
    *("keywords", "words", "forbidden", "forbid", "banned", "regex", "starts_with", "ends_with", "choice"),
}
_ROOTED = re.compile(r"[/\\]|~[\w.-]*[/\\]|\.\.?[/\\]|[A-Za-z]:[/\\]")  # how a path starts, and no Hub id does
_EVALUATE = "evaluate:"  # before the path of a metric's module


def remove_paths(folder: RunFolder) -> None:
    """Rewrites the folder, which must be a copy. The run keeps its id, and its checksums stay true."""
    config: Any = OmegaConf.to_container(OmegaConf.load(folder.config_file))
    shortened = _shortened(config) | ({"results_dir": "results"} if "results_dir" in config else {})
    if shortened != config:
        text = OmegaConf.to_yaml(shortened)
        files.replace(folder.config_file, text)
        folder.record(folder.config_file, text.splitlines())
    settings = folder.info()["settings"]
    if (named := _with_short_sources(settings)) != settings:
        folder.update_info(settings=named)
    for key in _keys_with_paths(named):
        warn(f"{folder.path.name}: {key} is a path, and part of the run's id, so the export holds it.")


def _shortened(value: Any, key: str = "") -> Any:
    if key in _TEXT_KEYS or (key == "prompts" and isinstance(value, list)):
        return value
    if isinstance(value, dict):
        return {name: _shortened(entry, str(name)) for name, entry in value.items()}
    if isinstance(value, list):
        return [_shortened(entry, key) for entry in value]
    if isinstance(value, str) and value.startswith(_EVALUATE):
        return _EVALUATE + _shortened(value.removeprefix(_EVALUATE), key)
    if not isinstance(value, str) or not _is_path(value, key):
        return value
    # Without its "./", a model's folder would be taken for a name on the Hub.
    return ("./" if key in _MODEL_KEYS else "") + _last_name(value)


def _is_path(text: str, key: str) -> bool:
    """Under a key that is not known to hold one, as in a user's method, it must start as a path does, and exist."""
    if key in _FILE_KEYS | _MODEL_KEYS:
        return bool(_ROOTED.match(text)) or (_last_name(text) != text and _exists(text))
    return bool(_ROOTED.match(text)) and bool(_last_name(text)) and _exists(text)


def _exists(text: str) -> bool:
    try:
        return Path(text).expanduser().exists()
    except (OSError, RuntimeError, ValueError):  # too long for a path, or in the home of an unknown user
        return False


def _last_name(path: str) -> str:
    return PureWindowsPath(path).name  # it splits at both kinds of slash


def _with_short_sources(settings: Any) -> Any:
    """A `source` only names what a hash identifies, so it is no part of the id."""
    if not isinstance(settings, dict):
        return settings
    return {
        key: _last_name(value)
        if key == "source" and isinstance(value, str) and _ROOTED.match(value)
        else _with_short_sources(value)
        for key, value in settings.items()
    }


def _keys_with_paths(settings: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from _keys_with_paths(value, f"{prefix}{key}.")
        elif _shortened(value, key) != value:
            yield prefix + key
