"""`dry_run=true`: the jobs, what is left of each, a rough cost, and the models that they need."""

from collections.abc import Sequence

from dabexp.checkpoints import Checkpoint
from dabexp.engine.hardware import DTYPES, describe, matmul_rate
from dabexp.engine.weights import load_config
from dabexp.experiment.job import Job, classifiers
from dabexp.experiment.score import missing_metrics
from dabexp.experiment.store.parts import missing_units
from dabexp.reports.phrases import listed
from dabexp.reports.tables import Cell, Table
from dabexp.reports.terminal import print_table

SHARE_OF_PEAK = 0.6


def print_plan(jobs: Sequence[tuple[str, Job]]) -> None:
    rows, total = [], 0.0
    for name, job in jobs:
        keys = [unit.key for unit in job.shard]
        left = len(keys) if job.config.force else len(missing_units(job.folder, keys))
        unscored = job.folder.generations_file.exists() and missing_metrics(job.folder, job.metrics)
        finished = "to score" if unscored else "done"
        state = finished if not left else "new" if left == len(keys) else "partly done"
        samples = left * job.config.task.samples
        tokens, (lm_passes, classifier_passes) = samples * job.decoding.length, job.method.passes()
        weights = lm_passes * _weights(job.vocabulary.checkpoint, head=True)
        weights += classifier_passes * sum(_weights(reader, head=False) for reader in classifiers(job.constraint))
        flops = 2 * weights * tokens
        minutes = tokens and flops / (SHARE_OF_PEAK * matmul_rate(job.device, DTYPES[job.precision])) / 60
        total += minutes
        texts = (name, job.folder.path.name, state, f"{samples:,}", f"{tokens * lm_passes:,.0f}", f"{minutes:,.1f}")
        rows.append([Cell(text) for text in texts])
    note = (
        f"About {total:,.0f} minutes of generation on this machine ({describe(jobs[0][1].device)}), "
        "from the models' sizes. Shared prefixes and early stops make it less; loading and scoring add to it."
    )
    header = ["Job", "Id", "State", "Samples left", "LM tokens", "Minutes"]
    print_table(Table(f"{len(jobs)} jobs", header, rows, 3, [note, _models([job for _, job in jobs])]))


def _models(jobs: Sequence[Job]) -> str:
    writers = dict.fromkeys(job.vocabulary.checkpoint.name for job in jobs)
    loaded = (checkpoint.base or checkpoint for job in jobs for checkpoint in job.checkpoints)
    others = dict.fromkeys(model.name for model in loaded if not model.local and model.name not in writers)
    downloads = f" Steering and scoring also need {listed(others)}." if others else ""
    return f"The texts are written by {listed(writers)}.{downloads} A model of the Hub downloads at its first use."


def _weights(checkpoint: Checkpoint, head: bool) -> int:
    """The textbook count for a transformer."""
    config = load_config(checkpoint).get_text_config()
    return 12 * config.num_hidden_layers * config.hidden_size**2 + head * config.vocab_size * config.hidden_size
