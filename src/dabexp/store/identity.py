"""A run's id."""

from typing import Any

from dabexp.checkpoints import digest


def run_id(settings: dict[str, Any]) -> str:
    return digest(decisive(settings))


def decisive(settings: Any) -> Any:
    """Without each `source`, a name for what a hash identifies, and without nulls, so a new option keeps old ids."""
    if not isinstance(settings, dict):
        return settings
    return {key: decisive(value) for key, value in settings.items() if key != "source" and value is not None}
