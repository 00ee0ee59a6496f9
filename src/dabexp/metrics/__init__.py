"""Text in, numbers out. `kind` and `intervals` load no model code, so reports can use them."""

from typing import TYPE_CHECKING, Any

from dabexp.metrics.kind import Kind

if TYPE_CHECKING:
    from dabexp.metrics.base import Text, TextMetric

__all__ = ["Kind", "Text", "TextMetric"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from dabexp.metrics import base

    return getattr(base, name)
