"""The keyword arguments that the functions of `dabexp.constraints` share."""

from typing import TypedDict


class Settings(TypedDict, total=False):
    kind: str
    weight: float


class ScoreSettings(Settings, total=False):
    threshold: float | None
