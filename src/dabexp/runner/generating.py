"""Loads a job's model, and generates with a progress bar."""

from collections.abc import Iterator, Sequence

from dabexp.console import progress
from dabexp.engine import Engine
from dabexp.engine.hardware import DTYPES, peak_memory, short_of_memory
from dabexp.engine.language_model import load_language_model
from dabexp.generation.batches import batches, prepared_engine, units_at_once
from dabexp.runner.planning import Job
from dabexp.store.folder import Row
from dabexp.tasks import Unit

__all__ = ["build_engine", "generate_batches", "peak_memory", "units_at_once"]


def build_engine(job: Job) -> Engine:
    with short_of_memory(f"loading {job.vocabulary.checkpoint.name}"):
        lm = load_language_model(job.vocabulary.checkpoint, job.device, DTYPES[job.precision])
    return prepared_engine(lm, job)


def generate_batches(job: Job, units: Sequence[Unit]) -> Iterator[Row]:
    engine = build_engine(job)
    with progress(f"{job.method.name} on {job.config.task.name}", len(units)) as show:
        yield from batches(engine, job, units, show)
