"""What a config file can ask of the rest of the config: `${preset:…}` and `${pick:…}`."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from functools import partial
from typing import Any

import hydra
from omegaconf import DictConfig, OmegaConf

from dabexp.checkpoints import locate
from dabexp.errors import require, require_choice
from dabexp.experiment.config.messages import explained, flattened, unknown_key
from dabexp.presets import COMMON, DEFAULTS, SAMPLING, Facts, Setting, degree, resolve, ruled, shipped

MARK = "_presets_"  # in a node, it names the shipped method or constraint whose settings it has
_INNER = r"^hydra|\._space_"  # no settings of a run


def facts_of(config: DictConfig) -> Facts:
    """Each is read from a value, not from a file's name, so that it also holds for a user's own files."""
    value, parts = partial(OmegaConf.select, config), ("", "parts.classifier.", "parts.first.")
    return Facts(
        task=value("task.name"),
        constraint=value("constraint.kind"),
        classifier=value("constraint.name") if value("constraint.kind") == "classifier" else None,
        avoid=any(value(f"constraint.{part}avoid") for part in parts),
        degree=next(filter(None, (degree(value(f"constraint.{part}between")) for part in parts)), None),
        label=value("constraint.label"),
        model=value("model.name"),
        chat=bool(value("model.chat")),
        profile=value("profile", default="default"),
        tuned=bool(value("tuned")),
        **{key: value(f"task.{key}") for key in ("target", "description", "instruction")},
    )


def class_defaults(owner: str) -> dict[str, Any]:
    """The settings of a shipped method or constraint."""
    files = shipped("method") | shipped("constraint")
    require_choice(MARK, owner, files)
    return {
        field.name: field.default if field.default_factory is MISSING else field.default_factory()
        for field in fields(hydra.utils.get_class(files[owner]["_target_"]))
    }


def unstated_settings(node: DictConfig, path: str) -> dict[str, dict[str, str]]:
    """For each marked node from this one down, by its path: `${preset:…}` for the settings that no file has stated."""
    found = {}
    if owner := node.get(MARK):
        keys = class_defaults(owner)
        shared = (key.partition(".")[2] for key in ruled(COMMON) if key.startswith(f"{owner}."))
        for key in ruled(owner) if owner in shipped("method") else shared:
            require_choice(f"conf/presets: {owner}", key, keys)
        found[path] = {key: f"${{preset:{owner}.{key}}}" for key in keys if key not in node.keys()}  # noqa: SIM118
    for name, child in node.items_ex(resolve=False):
        if isinstance(child, DictConfig):
            found |= unstated_settings(child, f"{path}.{name!s}")
    return found


def sampling_of(method: str, facts: Facts) -> dict[str, Setting]:
    """The settings of a shipped method that a chat model's generation_config states."""
    if not facts.chat or not facts.model:
        return {}
    from dabexp.generation.defaults import model_sampling  # it imports torch

    stated = model_sampling(hydra.utils.get_class(shipped("method")[method]["_target_"]), locate(facts.model))
    return {f"method.{key}": Setting(value, "the model's generation_config") for key, value in stated.items()}


def setting(config: DictConfig, key: str, *unless_ruled: Any) -> Setting:
    """`key` is `dab.weight`, or one of the common file. It is read last of all, so the facts are final."""
    owner, _, name = key.partition(".")
    found = None
    if owner in shipped("method") and name in (*ruled(owner), *SAMPLING):
        facts = facts_of(config)
        found = (resolve(owner, facts) | (sampling_of(owner, facts) if name in SAMPLING else {})).get(f"method.{name}")
    elif key in ruled(COMMON) and (key not in DEFAULTS or "method" in config):  # those are for writing, not scoring
        method = OmegaConf.select(config, "method.name")
        found = resolve(method if method in shipped("method") else None, facts_of(config)).get(key)
    if found and found.rule:
        return found
    if unless_ruled:
        return Setting(unless_ruled[0])
    return Setting(DEFAULTS[key] if key in DEFAULTS else class_defaults(owner)[name])


def preset(key: str, *unless_ruled: Any, _root_: DictConfig) -> Any:
    return setting(_root_, key, *unless_ruled).value


def why(config: DictConfig, key: str) -> Iterator[str]:
    """The value of a key, or of each one under it, and where it comes from."""
    written = {name: value for name, value in flattened(OmegaConf.to_container(config)) if not re.search(_INNER, name)}
    require(key in written, unknown_key(key, list(written)))
    for name, text in written.items():
        if isinstance(text, dict) or not f"{name}.".startswith(f"{key}."):
            continue
        with explained():
            value = OmegaConf.select(config, name)
        source = f"stated as {text}" if "${" in str(text) else "no preset: it is stated, or the default"
        if asked := re.fullmatch(r"\$\{preset:([\w.]+).*\}", str(text)):
            source = setting(config, asked[1], None).rule or "the default: no rule sets it here"
        yield f"{name}={json.dumps(value, ensure_ascii=False, default=list)}  # {source}"


def pick(key: str, values: Mapping[str, Any], otherwise: Any = None) -> Any:
    """`${pick:${task.target},{negative: 0, positive: 1}}`."""
    return values.get(key, otherwise)
