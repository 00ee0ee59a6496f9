"""Folders of the first release store no titles. The JSON beside this file holds that release's, and never grows."""

import json
from pathlib import Path
from typing import Any

KNOWN = json.loads(Path(__file__).with_suffix(".json").read_bytes())


def with_kind(entry: dict[str, Any]) -> dict[str, Any]:
    """An entry of metrics.json."""
    return entry if "title" in entry else entry | KNOWN["metrics"].get(entry["name"], {"title": entry["name"]})


def listing_of(info: dict[str, Any]) -> dict[str, Any]:
    return info.get("listing", KNOWN["methods"].get(info["settings"]["method"]["name"], {}))
