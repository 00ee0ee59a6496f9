"""The ways to steer. A method is a dataclass of settings with one function, `generate`."""

from dabexp.methods.base import Method, Samples

__all__ = ["Method", "Samples"]
