"""Runs one job or many. All are checked first, and one that fails does not stop the others."""

import traceback
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from dabexp.cli import grids, launchers
from dabexp.cli.failures import explain, is_unexplained
from dabexp.console import say, warn
from dabexp.errors import UnsupportedError, UserError
from dabexp.experiment.config.compose import checked, compose
from dabexp.experiment.config.schema import CommonConfig, RunConfig

if TYPE_CHECKING:
    from dabexp.experiment.job import Job


@dataclass
class Item:
    name: str
    overrides: list[str]
    config: RunConfig | None = None
    job: "Job | None" = None
    folder: Path | None = None
    error: BaseException | None = None


class Sweep:
    def __init__(
        self, loader: Any, root: str, typed: list[str], lists: list[list[str]], config_dir: str | None
    ) -> None:
        self.loader, self.root, self.typed, self.config_dir = loader, root, typed, config_dir
        shared = set.intersection(*map(set, lists))
        self.items = [
            Item(" ".join(entry for entry in overrides if entry not in shared or len(lists) == 1), overrides)
            for overrides in lists
        ]

    def run(self, multirun: bool, present: Callable[[dict[Path, str], CommonConfig], None]) -> None:
        master = grids.master_config(self.loader, self.root, self.typed) if multirun else None
        launcher = launchers.launcher_name(master) if master else "basic"
        ready = self._plan(elsewhere=launcher == "slurm")
        if any(item.config and item.config.dry_run for item in ready):
            from dabexp.cli.dry_run import print_plan

            print_plan([(item.name, item.job) for item in ready if item.job])
        else:
            if master is None or launcher == "basic":
                self._run_here(ready)
            elif ready:
                outcomes = launchers.launch(self.loader, master, [item.overrides for item in ready], self.config_dir)
                for item, outcome in zip(ready, outcomes, strict=True):
                    item.folder, item.error = (outcome, None) if isinstance(outcome, Path) else (None, outcome)
            self._log_refusals()
            done = [(item.folder, item.name, item.config) for item in ready if item.folder and item.config]
            for results_dir, config in {config.results_dir: config for _, _, config in done}.items():
                present({folder: name for folder, name, other in done if other.results_dir == results_dir}, config)
        self._raise_failures()

    def fetch(self) -> None:
        from dabexp.experiment.fetch import fetch

        jobs = [item.job for item in self._plan(elsewhere=True) if item.job]
        fetch([checkpoint for job in jobs for checkpoint in job.checkpoints])
        self._raise_failures()

    def _plan(self, elsewhere: bool) -> list[Item]:
        """Jobs that run `elsewhere` may ask for a device that this machine lacks."""
        for item in self.items:
            self._attempt(item, partial(self._configure, item, elsewhere))
        configured = [item for item in self.items if item.config]
        if not configured:
            return []
        from dabexp.experiment.job import plan, warnings

        for item in configured:
            item.job = self._attempt(item, partial(plan, item.config))  # type: ignore[arg-type]
        for warning in dict.fromkeys(warning for item in configured if item.job for warning in warnings(item.job)):
            warn(warning)
        return [item for item in configured if item.job]

    def _configure(self, item: Item, elsewhere: bool) -> None:
        item.config = checked(compose(self.loader, self.root, item.overrides), RunConfig)
        item.config.device = "cpu" if elsewhere else item.config.device

    def _run_here(self, ready: list[Item]) -> None:
        for number, item in enumerate(ready, start=1):
            if len(self.items) > 1:
                say(f"[{number}/{len(ready)}] {item.name}", "bold")
            item.folder = self._attempt(item, partial(launchers.run_tracked, item.job))  # type: ignore[arg-type]

    def _attempt(self, item: Item, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as error:
            if len(self.items) == 1:
                raise
            if isinstance(error, UnsupportedError):
                say(f"Skipping {item.name}: {error}", "yellow")
                return None
            if is_unexplained(error):
                traceback.print_exc()
            if all(other.error is None or str(other.error) != explain(error) for other in self.items):
                say(f"{item.name} failed: {explain(error)}", "red")
            item.error = UserError(explain(error))  # the error's own frames would hold the job's tensors
            return None

    def _log_refusals(self) -> None:
        """A job that failed its checks is a failed run to the logger too."""
        for item in self.items:
            if item.error and item.config and not item.job and item.config.logger.name != "none":
                from dabexp.experiment.logger import tracked

                self._attempt(item, partial(tracked, item.config, partial(_raise, item.error)))

    def _raise_failures(self) -> None:
        names_by_cause = defaultdict(list)
        for item in self.items:
            if item.error:
                names_by_cause[explain(item.error)].append(f"  {item.name}")
        if failed := sum(map(len, names_by_cause.values())):
            lists = [",\n".join(names) + f": {cause}" for cause, names in names_by_cause.items()]
            raise UserError("\n".join([f"{failed} of {len(self.items)} jobs failed.", *lists]))


def _raise(error: BaseException) -> NoReturn:
    raise error
