"""All that knows how earlier releases stored a run. Nothing else may depend on a folder's age.

ff28502 stored no checksums, and no titles or descriptions of its methods and metrics. Neither it nor 791d3c4 stored a
score's version. Any release's config.yaml may hold settings that its method has since lost.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.utils import get_class
from omegaconf import DictConfig, OmegaConf, open_dict

from dabexp.console import warn
from dabexp.errors import DamageError
from dabexp.metrics.kind import STATED
from dabexp.metrics.versions import is_outdated

if TYPE_CHECKING:
    from dabexp.engine.vocabulary import Vocabulary

# By name, how reports show the methods of the first release.
LISTINGS = json.loads(resources.files(__package__).joinpath("old_listings.json").read_bytes())
_FIRST_RELEASE = "0.1.0"


def listing_of(info: dict[str, Any]) -> dict[str, Any]:
    """How to show the method of a run.json. Those of the first release do not say."""
    return info.get("listing", LISTINGS.get(info["settings"]["method"]["name"], {}))


def with_kind(entry: dict[str, Any]) -> dict[str, Any]:
    """An entry of metrics.json. Where it has no title or description, it gets those that its metric has today."""
    kind = STATED.get(entry["name"], {})
    if "title" in entry:
        return entry | {"about": entry.get("about", kind.get("about", ""))}
    return entry | {"title": entry["name"]} | kind


def is_stale(entry: Mapping[str, Any], info: Mapping[str, Any]) -> bool:
    """Whether an entry of metrics.json is from an older definition of its metric. `info` is the run's run.json.

    Scores with no version count as 1 if they are from the first release, and as 2 if from the second.
    """
    unrecorded = 1 if info.get("versions", {}).get("dabexp") == _FIRST_RELEASE else 2
    return is_outdated(entry, entry.get("version", unrecorded), info["settings"]["task"]["length"])


def verify_texts_without_checksum(
    path: Path, rows: Sequence[Mapping[str, Any]], prompts: Mapping[Any, str], vocabulary: "Vocabulary"
) -> None:
    """Raises DamageError unless each row has the run's prompt for its place, and the text that its tokens spell."""
    size = len(vocabulary.tokenizer)
    for row in rows:
        tokens = row.get("tokens")
        has_tokens = isinstance(tokens, list) and all(type(token) is int and 0 <= token < size for token in tokens)
        if (
            prompts.get((row["prompt_index"], row["topic"])) != row["prompt"]
            or not has_tokens
            or vocabulary.continuation(row["tokens"]) != row["continuation"]
        ):
            raise DamageError(path, f"has been changed at prompt {row['prompt_index']}")


def drop_removed_settings(config: DictConfig) -> None:
    """Takes out of a stored config the settings that its method no longer has, and names them in a warning.

    A key that was typed is left in, to be refused. A stored config is told from any other by choosing no `method`
    group: it states all of the method itself.
    """
    target = str(OmegaConf.select(config, "method._target_"))
    if "method" in config.hydra.runtime.choices or not target.startswith("dabexp.methods."):
        return
    method = get_class(target)
    known = {"_target_", "_presets_", "_space_", *(field.name for field in fields(method))}
    typed = {word.lstrip("+").partition("=")[0] for word in config.hydra.overrides.task}
    removed = [str(key) for key in config.method if key not in known and f"method.{key}" not in typed]
    version = method.version  # type: ignore[attr-defined]
    if removed and version > 1:  # a method loses a setting only when its version rises
        with open_dict(config.method):
            for key in removed:
                del config.method[key]
        warn(
            f"{config.method.get('name', target)} is now at version {version}, so this config makes a new run. "
            f"These settings no longer exist: {', '.join(removed)}."
        )
