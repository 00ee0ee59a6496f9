"""A run's id, and what run.json records of each file so that a change is noticed. Order and spacing are no change."""

from collections.abc import Iterable
from typing import Any

from dabexp.checkpoints import digest


def run_id(settings: dict[str, Any]) -> str:
    return digest(decisive(settings))


def decisive(settings: Any) -> Any:
    """The settings that the id hashes.

    Each `source` is left out, as it only names what a hash identifies. So are nulls, so a new option keeps old ids.
    """
    if not isinstance(settings, dict):
        return settings
    return {key: decisive(value) for key, value in settings.items() if key != "source" and value is not None}


KEY = "checksums"  # in run.json: by file name
_UNCHECKED = (KEY, "tables")  # the parts of run.json that its own checksum leaves out


def of_rows(rows: Iterable[Any]) -> str:
    return digest(sorted(digest(row, size=16) for row in rows))


def of_info(info: dict[str, Any]) -> str:
    others = {name: value for name, value in info.get(KEY, {}).items() if name != "run.json"}
    return digest([{key: value for key, value in info.items() if key not in _UNCHECKED}, others])


def matches(info: dict[str, Any], name: str, rows: Iterable[Any]) -> bool:
    recorded = info.get(KEY, {}).get(name)
    return recorded is None or recorded == of_rows(rows)


def sealed(info: dict[str, Any]) -> dict[str, Any]:
    return info | {KEY: info.get(KEY, {}) | {"run.json": of_info(info)}}
