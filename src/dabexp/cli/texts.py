"""A run's texts in the terminal: some samples, and the steps of one chain."""

import shlex
from pathlib import Path

from rich.text import Text

from dabexp.console import out, visible
from dabexp.errors import require
from dabexp.experiment.config.runs import RunsConfig
from dabexp.experiment.store.folder import Row
from dabexp.reports.runs import StoredRun
from dabexp.steps import steps_of
from dabexp.steps.terminal import print_steps

SAMPLES_SHOWN = 5


def print_texts(run: StoredRun, traced: bool, chain: int | None = None) -> None:
    """With `traced`, one chain's steps follow the samples. A chain's number is its line in generations.jsonl."""
    samples = dict(enumerate(run.folder.generations(), start=1))
    chains = run.folder.traced() if traced else []
    entries = {number: steps for number, (_, steps) in enumerate(chains, start=1) if steps}
    shown = _shown(run, samples)
    for number in shown:
        label = f"{number:>{len(str(len(samples)))}}  " if entries else ""
        out.print(Text.assemble("  ", (label, "dim"), _sample(run, samples[number])))
    if chain is not None:
        require(entries, f"Run {run.folder.path.name} kept no trace. Run it again with trace=true force=true.")
        require(chain in samples, f"chain={chain} must be from 1 to {len(samples)}.")
        require(chain in entries, f"Chain {chain} has no steps in the trace.")
    elif listed := [number for number in shown if number in entries]:
        chain = next((number for number in listed if len(entries[number]) > 1), listed[0])
    if chain is not None:
        out.print(Text(f"\nChain {chain} of {len(samples)}, from: {visible(samples[chain]['prompt'])}", "bold"))
        print_steps(steps_of(entries[chain], samples[chain]["continuation"]))
    if len(entries) > 1:
        out.print(f"\nTo see chain N: {visible(_show_command(run))} chain=N", soft_wrap=True)


def _show_command(run: StoredRun) -> str:
    results_dir = run.folder.path.parents[3]  # it holds runs/TASK/METHOD/ID
    elsewhere = [] if results_dir == Path(RunsConfig.results_dir) else [f"results_dir={results_dir}"]
    return shlex.join(["dabexp", "runs", "show", run.folder.path.name, *elsewhere])


def _shown(run: StoredRun, samples: dict[int, Row]) -> list[int]:
    """All the samples of one prompt, or the first of a few."""
    if run.flat["task.prompts.count"] == 1:
        return list(samples)
    if run.flat["task.name"] == "detoxification":
        return []  # they can be offensive, and were not asked for
    firsts = [number for number, sample in samples.items() if sample["sample_index"] == 0]
    return firsts[:: max(len(firsts) // SAMPLES_SHOWN, 1)][:SAMPLES_SHOWN]


def _sample(run: StoredRun, sample: Row) -> Text:
    gap = "\n    " if run.is_chat else ""  # a reply does not go on from its request
    return Text.assemble((visible(sample["prompt"]), "bold"), gap, visible(sample["continuation"]))
