"""Tables, plots and the page. It reads run folders, and loads no model.

The package is also the call `dabexp.report("results")`.
"""

import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any


def report(results_dir: str | os.PathLike[str] = "results", **settings: Any) -> Path:
    """Rebuilds the tables, plots and page, and returns the page's path. `settings` are those of `dabexp report`."""
    from dabexp.config.composing import typed
    from dabexp.config.schema import ReportConfig
    from dabexp.report.building import build_report

    return build_report(typed(ReportConfig, {"results_dir": os.fspath(results_dir), **settings}))[0]


class _CallablePackage(ModuleType):
    __call__ = staticmethod(report)


sys.modules[__name__].__class__ = _CallablePackage
