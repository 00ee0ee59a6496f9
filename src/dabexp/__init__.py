"""Steer a language model, and compare the ways of doing it."""

import importlib
from typing import TYPE_CHECKING, Any

from dabexp.api import Result, generate, run
from dabexp.errors import UserError

if TYPE_CHECKING:
    from dabexp import constraints
    from dabexp.library.model import Model
    from dabexp.report import report

__all__ = ["Model", "Result", "UserError", "constraints", "generate", "report", "run"]


def __getattr__(name: str) -> Any:
    """Imports torch only when it is needed."""
    if name == "Model":
        return importlib.import_module("dabexp.library.model").Model
    if name in ("constraints", "methods", "metrics", "report"):
        return importlib.import_module(f"dabexp.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
