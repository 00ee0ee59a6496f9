"""Controlled LLM decoding with discrete auto-regressive biasing (DAB) and its baselines."""

from dabexp.api import Result, generate, run
from dabexp.errors import UserError

__all__ = ["Result", "UserError", "generate", "run"]
