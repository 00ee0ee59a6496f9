"""What each subcommand does with its overrides."""

import errno
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dabexp.cli import grids, launchers, sweeps
from dabexp.cli.allocator import tune_memory
from dabexp.console import miss_line, out, visible, warn
from dabexp.errors import require
from dabexp.experiment.config import schema
from dabexp.experiment.config.compose import checked, compose, config_loader, make_importable, to_yaml
from dabexp.experiment.config.resolvers import why


def execute(command: str, arguments: Namespace) -> None:
    sweeping = arguments.multirun or command == "fetch"
    require(not sweeping or command in ("run", "fetch", "score"), f"dabexp {command} does not sweep. Drop -m.")
    require(not (arguments.why and arguments.multirun), "--why explains one run. Drop -m.")
    make_importable(arguments.config_dir)
    tune_memory()
    with config_loader(arguments.config_dir) as loader:
        root = arguments.config_name
        if arguments.why:
            print(*why(compose(loader, root, arguments.overrides), arguments.why), sep="\n")
            return
        if command == "run" and sweeping and not arguments.cfg:
            master = grids.master_config(loader, root, arguments.overrides)
            if launchers.is_searched(master):
                present({}, launchers.search(loader, root, master, arguments.overrides, arguments.config_dir))
                return
        if command == "tune" and not arguments.cfg:
            from dabexp.cli.tune import tune_method

            tune_method(loader, root, arguments.overrides)
            return
        if command == "score" and (ids := [word for word in arguments.overrides if "=" not in word]):
            require(not arguments.multirun, "dabexp score takes several ids without -m.")
            _score_stored(loader, root, ids, [word for word in arguments.overrides if "=" in word], arguments.cfg)
            return
        words, values = schema.bare_words(arguments.overrides) if command == "runs" else (arguments.overrides, None)
        lists = grids.expand(loader, root, words) if sweeping else [words]
        kind = schema.SCHEMAS["run" if command == "fetch" else command]
        if arguments.cfg or command not in ("run", "fetch"):
            act: Any = (lambda config: print(to_yaml(config))) if arguments.cfg else ACTIONS[command]
            for overrides in lists:
                act(checked(compose(loader, root, overrides, values=values), kind))
            return
        sweep = sweeps.Sweep(loader, root, arguments.overrides, lists, arguments.config_dir)
        if command == "fetch":
            sweep.fetch()
        else:
            sweep.run(arguments.multirun, present)


def present(folders: Mapping[Path, str], config: schema.CommonConfig) -> None:
    """Each folder has the overrides that set its run apart from the others."""
    from dabexp.cli.texts import print_texts
    from dabexp.reports.build import build_report
    from dabexp.reports.runs import StoredRun
    from dabexp.reports.terminal import print_runs

    runs = [StoredRun.at(path) for path in folders]
    print_runs(runs)
    has_one_prompt = isinstance(config, schema.RunConfig) and config.prompt is not None
    traced = isinstance(config, schema.RunConfig) and config.trace
    for run in runs if len(runs) == 1 or has_one_prompt else []:
        out.print(f"\n{visible(folders[run.folder.path])}" if len(runs) > 1 else "", style="bold")
        print_texts(run, traced)
    if len(runs) == 1:
        out.print(f"\nRun folder: {visible(str(runs[0].folder.path))}", soft_wrap=True)
    elif has_one_prompt:
        out.print()
    for run in runs:
        if (rows := run.folder.generations()) and "satisfied" in rows[0]:
            name = f"{run.folder.path.parent.name} {run.folder.path.name}: " if len(runs) > 1 else ""
            advised = [run.settings.get("constraint") or {}] if len(runs) == 1 else []  # a sweep would repeat it
            out.print(name + visible(miss_line(rows, advised, "method.steps" in run.flat)), soft_wrap=True)
    try:
        if config.report:
            _print_paths(build_report(schema.ReportConfig(config.results_dir))[0])
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        warn(f"The report was not rebuilt, as {config.results_dir} is read-only.")


def _print_paths(page: Path) -> None:
    out.print(visible(f"Tables: {page.parent / 'tables'}   Page: {page}"), soft_wrap=True)


def _score(config: schema.ScoreConfig) -> None:
    from dabexp.experiment.external import score_file
    from dabexp.experiment.logger import tracked

    present({tracked(config, lambda: score_file(config)).path: ""}, config)


def _score_stored(loader: Any, root: str, ids: list[str], overrides: list[str], only_print: bool) -> None:
    from dabexp.cli.score import stored_runs

    runs = stored_runs(loader, root, ids, overrides)
    if only_print:
        print(*(to_yaml(config) for _, config in runs), sep="\n")
        return
    from dabexp.experiment.rescoring import score_stored

    present({score_stored(folder, config).path: "" for folder, config in runs}, runs[0][1])


def _report(config: schema.ReportConfig) -> None:
    from dabexp.reports.build import build_report
    from dabexp.reports.terminal import print_table

    page, tables = build_report(config)
    for table in tables if sum(len(table.rows) for table in tables) <= 60 else []:
        print_table(table)
    _print_paths(page)


def _runs(config: schema.RunsConfig) -> None:
    from dabexp.cli.runs.actions import act

    act(config)


def _train(config: schema.TrainConfig) -> None:
    from dabexp.experiment.train.recipe import train

    folder, scores = train(config)
    out.print("Held out: " + ", ".join(f"{name} {value:.3f}" for name, value in scores.items()))
    out.print(visible(f"Written to {folder}"), soft_wrap=True)


def _judge(config: schema.JudgeCheckConfig) -> None:
    from dabexp.experiment.judge import check_judges

    for judge, figures in check_judges(config):
        listed = (
            f"{name} {value:.3f}" if isinstance(value, float) else f"{name} {value}" for name, value in figures.items()
        )
        out.print(visible(f"{judge}: {', '.join(listed)}"), soft_wrap=True)


ACTIONS: dict[str, Any] = {"score": _score, "report": _report, "runs": _runs, "train": _train, "judge": _judge}
