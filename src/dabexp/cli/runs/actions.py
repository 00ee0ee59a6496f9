"""From the command's settings to the action that they name."""

from functools import partial
from pathlib import Path

from dabexp.cli.runs.exchange import export, merge, opened, rows
from dabexp.cli.runs.rate import rate
from dabexp.cli.runs.remove import remove
from dabexp.cli.runs.selection import choose
from dabexp.cli.runs.sheet import blind_sheet
from dabexp.cli.runs.show import print_details, print_list
from dabexp.experiment.config.runs import RunsConfig


def act(config: RunsConfig) -> None:
    results_dir = Path(config.results_dir).expanduser()
    if config.action == "merge":
        with opened(Path(str(config.input)).expanduser()) as theirs:
            merge(choose(theirs, config, str(config.input)), theirs, results_dir)
        return
    runs = choose(results_dir, config, config.results_dir)
    if config.output:
        sheet = partial(blind_sheet, results_dir=results_dir, most=config.max_texts, seed=config.shuffle_seed or 0)
        export(runs, Path(config.output).expanduser(), sheet if config.blind else rows)
    elif config.action == "rate":
        rate(runs, str(config.input), results_dir, " ".join(str(config.rater).split()), str(config.by))
    elif config.action == "remove":
        remove(runs, config)
    elif config.action == "show":
        for run in runs:
            print_details(run, config.chain)
    else:
        print_list(runs)
