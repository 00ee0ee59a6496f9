"""Steer a language model, and compare the ways of doing it."""

import importlib
from typing import TYPE_CHECKING, Any

from dabexp.api import Result, generate, report, run
from dabexp.errors import UserError
from dabexp.memory import limit_kernel_caches

if TYPE_CHECKING:
    from dabexp import constraints
    from dabexp.engine.tool_calls import ToolCall
    from dabexp.generation.reply import Reply
    from dabexp.model import Model
    from dabexp.processor import logits_processor
    from dabexp.steps.terminal import print_steps

__all__ = [
    "Model",
    "Reply",
    "Result",
    "ToolCall",
    "UserError",
    "constraints",
    "generate",
    "logits_processor",
    "print_steps",
    "report",
    "run",
]

limit_kernel_caches()  # at import, since the program's own use of torch would fix the limits first


def __getattr__(name: str) -> Any:
    """Imports torch only when it is needed."""
    if name in ("Model", "Reply"):
        return getattr(importlib.import_module("dabexp.model"), name)
    if name == "ToolCall":
        return importlib.import_module("dabexp.engine.tool_calls").ToolCall
    if name == "logits_processor":
        return importlib.import_module("dabexp.processor").logits_processor
    if name == "print_steps":
        return importlib.import_module("dabexp.steps.terminal").print_steps
    if name in ("constraints", "methods", "metrics"):
        return importlib.import_module(f"dabexp.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
