"""A language model that runs on a server: llama.cpp, vLLM or SGLang."""

from dabexp.engine.server.dialects import Sampled
from dabexp.engine.server.discovery import connect
from dabexp.engine.server.model import ServedModel
from dabexp.engine.server.runs import TokenRun
from dabexp.engine.server.sampling import Chances, Sampling, draw_from

__all__ = ["Chances", "Sampled", "Sampling", "ServedModel", "TokenRun", "connect", "draw_from"]
