"""What Hydra's launchers and sweepers are started with. The one import of Hydra's internals stands here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hydra._internal.callbacks import Callbacks  # HydraContext is public, and has no public way to get its callbacks
from hydra.types import HydraContext
from omegaconf import DictConfig

from dabexp.config.composing import situated


@dataclass(frozen=True)
class _JobLoader:
    """Hydra's loader, composing each job as dabexp does."""

    loader: Any
    shared: Sequence[str]

    def load_sweep_config(self, master: DictConfig, overrides: Sequence[str]) -> DictConfig:
        _, words = situated(self.loader, master.hydra.job.config_name, [*self.shared, *overrides])
        return self.loader.load_sweep_config(master, words)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "loader"), name)


def plugin_context(loader: Any, master: DictConfig, shared: Sequence[str] = ()) -> HydraContext:
    """`shared` are overrides for every job."""
    jobs: Any = _JobLoader(loader, shared)
    return HydraContext(config_loader=jobs, callbacks=Callbacks(master))
