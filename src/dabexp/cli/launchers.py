"""Hands jobs to Hydra's launchers, and to sweepers such as Optuna's. The one import of its internals stands here."""

import contextlib
import io
import itertools
import statistics
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import BaseFileLock, FileLock, Timeout
from hydra._internal.callbacks import Callbacks  # HydraContext is public, and has no public way to get its callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from dabexp.cli import grids
from dabexp.cli.allocator import tune_memory
from dabexp.cli.failures import explain, is_unexplained
from dabexp.console import out, say, terminal, visible
from dabexp.errors import UserError, first_line, require, require_choice
from dabexp.experiment.config.compose import checked, compose, make_importable
from dabexp.experiment.config.schema import RunConfig
from dabexp.experiment.store.folder import RunFolder

if TYPE_CHECKING:
    from dabexp.experiment.job import Job


@dataclass(frozen=True)
class _JobLoader:
    """Hydra's loader, composing each job as dabexp does."""

    loader: Any
    shared: Sequence[str]

    def load_sweep_config(self, master: DictConfig, overrides: Sequence[str]) -> DictConfig:
        words = [*master.hydra.overrides.hydra, *self.shared, *overrides]
        config = compose(self.loader, master.hydra.job.config_name, words)
        OmegaConf.copy_cache(master, config)  # one ${now:…} for the whole sweep
        return config

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "loader"), name)


def plugin_context(loader: Any, master: DictConfig, shared: Sequence[str] = ()) -> HydraContext:
    """`shared` are overrides for every job."""
    jobs: Any = _JobLoader(loader, shared)
    return HydraContext(config_loader=jobs, callbacks=Callbacks(master))


def launcher_name(config: DictConfig) -> str:
    """basic, joblib, local or slurm."""
    return config.hydra.launcher._target_.rpartition(".")[2].removesuffix("Launcher").lower()


def run_tracked(job: "Job") -> Path:
    from dabexp.experiment.logger import tracked
    from dabexp.experiment.run import run_job

    return tracked(job.config, lambda: run_job(job)).path


def launch(
    loader: Any, master: DictConfig, jobs: Sequence[list[str]], config_dir: str | None
) -> list[Path | BaseException]:
    """Each job's folder, or its error."""
    worker, context = worker_for(master, config_dir), plugin_context(loader, master)
    launcher = Plugins.instance().instantiate_launcher(hydra_context=context, task_function=worker, config=master)
    say(f"Launching {len(jobs)} jobs. Their logs go to {master.hydra.sweep.dir}")
    try:
        returns = launcher.launch(jobs, initial_job_idx=0)
    except Exception as error:  # a worker was killed or a node was lost, in each launcher's own words
        raise UserError(
            f"The launcher lost a job: {first_line(error)}\n"
            "Finished batches are kept. dry_run=true lists what is left, and the same command does it."
        ) from None
    return list(map(_outcome, returns))


def _outcome(result: Any) -> Path | BaseException:
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # Hydra announces the error that it raises
            return result.return_value
    except Exception as error:
        return error


def worker_for(master: DictConfig, config_dir: str | None) -> "Worker":
    master.hydra.sweep.dir = logs = str(Path(master.hydra.sweep.dir).resolve())
    return Worker(config_dir and str(Path(config_dir).resolve()), None if launcher_name(master) == "slurm" else logs)


@dataclass(frozen=True)
class Worker:
    """Is pickled, and called in another process with one job's config."""

    config_dir: str | None
    gpu_locks: str | None  # where workers on one machine share out its GPUs

    @terminal()
    def __call__(self, composed: DictConfig) -> Path:
        import torch

        from dabexp.experiment.job import plan

        make_importable(self.config_dir)
        tune_memory()
        try:
            config = checked(composed, RunConfig)
            if self.gpu_locks and config.device in ("auto", "cuda") and torch.cuda.device_count() > 1:
                config.device = f"cuda:{claim_seat(self.gpu_locks)[0] % torch.cuda.device_count()}"
            return run_tracked(plan(config))
        except Exception as error:
            if is_unexplained(error):
                traceback.print_exc()
            raise UserError(explain(error)) from None  # the one kind that is sure to unpickle


@cache
def claim_seat(folder: str) -> tuple[int, BaseFileLock]:
    """The lowest worker number that no living worker holds. It is cached, so a worker keeps its GPU from job to job."""
    for seat in itertools.count():
        lock = FileLock(Path(folder, f".seat{seat}.lock"))
        with contextlib.suppress(Timeout):
            lock.acquire(blocking=False)
            return seat, lock
    raise AssertionError


def is_searched(master: DictConfig) -> bool:
    return not master.hydra.sweeper._target_.endswith(".BasicSweeper")


def search(loader: Any, root: str, master: DictConfig, typed: Sequence[str], config_dir: str | None) -> RunConfig:
    """Returns the settings that its jobs share."""
    from dabexp.experiment.job import plan

    parsed = list(zip(typed, grids.parse(loader, typed), strict=True))
    swept = [entry for entry, override in parsed if override.is_sweep_override()]
    shared = [entry for entry, override in parsed if entry not in swept and not override.is_hydra_override()]
    config = checked(compose(loader, root, shared), RunConfig)
    require(not config.dry_run, "A sweeper chooses each job from the last, so dry_run cannot list them.")
    kinds = {name: kind for metric in plan(config).metrics for name, kind in metric.kinds.items()}
    if config.objective is not None:
        require_choice("objective", config.objective, kinds)
    if "direction" in master.hydra.sweeper and not any(entry.startswith("hydra.sweeper.direction") for entry in typed):
        lower = config.objective is not None and kinds[config.objective].lower_is_better
        master.hydra.sweeper.direction = "minimize" if lower else "maximize"
    task, context = Objective(worker_for(master, config_dir)), plugin_context(loader, master, shared)
    Plugins.instance().instantiate_sweeper(hydra_context=context, task_function=task, config=master).sweep(swept)
    for best in Path(master.hydra.sweep.dir).glob("optimization_results.yaml"):
        out.print(*map(visible, best.read_text(encoding="utf-8").splitlines()), sep="\n")
    return config


@dataclass(frozen=True)
class Objective:
    """Gives a sweeper a number for each job."""

    worker: Worker

    def __call__(self, composed: DictConfig) -> float:
        folder = RunFolder(self.worker(composed))
        if composed.objective is None:
            scores = [row["constraint_score"] for row in folder.generations()]
            return statistics.fmean(-float("inf") if score is None else score for score in scores)
        return next(entry["mean"] for entry in folder.metrics() if entry["name"] == composed.objective)
