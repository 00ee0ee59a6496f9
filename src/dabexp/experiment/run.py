"""Does what is missing of a job: generate, merge, score."""

import gc
import platform
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from dabexp.console import progress, say
from dabexp.engine import Engine
from dabexp.engine.hardware import DTYPES, short_of_memory
from dabexp.engine.language_model import load_language_model
from dabexp.errors import DamageError
from dabexp.experiment.config.compose import changed_settings, to_yaml
from dabexp.experiment.job import Job
from dabexp.experiment.score import missing_metrics, score
from dabexp.experiment.store import checksums, parts
from dabexp.experiment.store.checksums import run_id
from dabexp.experiment.store.condition import verify_scores
from dabexp.experiment.store.folder import Row, RunFolder, is_listed
from dabexp.experiment.store.old_formats import verify_texts_without_checksum
from dabexp.generation.batches import prepared_engine
from dabexp.generation.rows import row_batches
from dabexp.methods import Listing
from dabexp.tasks import Unit

LARGE = 2 * 10**9  # weights. A smaller generator stays loaded for the next job of a sweep


def build_engine(job: Job) -> Engine:
    with short_of_memory(f"loading {job.vocabulary.checkpoint.name}"):
        lm = load_language_model(job.vocabulary.checkpoint, job.device, DTYPES[job.precision])
    return prepared_engine(lm, job)


def generate_batches(job: Job, units: Sequence[Unit]) -> Iterator[Row]:
    engine = build_engine(job)
    with progress(f"{job.method.name} on {job.config.task.name}", len(units)) as show:
        yield from row_batches(engine, job, units, show)
    if engine.lm.weights > LARGE and not engine.server:  # the judges need its room
        del engine
        load_language_model.cache_clear()  # type: ignore[attr-defined]
        gc.collect()


def versions() -> dict[str, Any]:
    return {"python": platform.python_version()} | {name: version(name) for name in ("dabexp", "torch", "transformers")}


def run_job(job: Job) -> RunFolder:
    config, folder, keys = job.config, job.folder, [unit.key for unit in job.units]
    if not config.force and folder.generations_file.exists():
        _verify_text(job)
        if config.trace and not folder.trace_file.exists():
            say("This run is finished, and kept no trace. Add force=true to generate it again with one.")
        if _is_done(job):  # nothing is locked or written, so the folder may be read-only
            return folder
    # The stored config repeats the whole run, wherever it is read.
    stored = replace(config, precision=job.precision, shard="0/1", force=False, grids=[])
    info = {"settings": job.settings, "samples": len(keys) * config.task.samples, "precision": job.precision}
    info |= {"notes": job.method.notes(), "versions": versions(), "changed": changed_settings(config)}
    info |= {"listing": asdict(vars(type(job.method)).get("listing", Listing()))}
    with parts.open_part(folder, config.shard_index, config.shard_count) as append:
        folder.create(to_yaml(stored), info, config.table, erase=config.force, about=config.about.stated())
        with folder.locked():
            missing = parts.missing_units(folder, keys)
        if units := [unit for unit in job.shard if unit.key in missing]:
            with folder.marking_failure():
                for batch in generate_batches(job, units):
                    append(batch)
        # The shard's lock is kept to the end, so that the run never looks idle between its stages.
        if absent := parts.merge(folder, keys):
            say(f"Shard {config.shard} is done. {absent} of {len(keys)} prompts are left for the other shards.")
        else:
            score(folder, job.units, job.metrics, job.constraint.checkpoints())
    return folder


def _verify_text(job: Job) -> None:
    """Raises DamageError unless the stored texts and trace are those that this job wrote."""
    folder, info = job.folder, job.folder.info()
    if run_id(info["settings"]) != folder.path.name:
        raise DamageError(folder.info_file, "has been changed")
    rows = folder.generations(info)  # reading a file checks it
    folder.trace(info)
    if not info.get(checksums.KEY, {}).get(folder.generations_file.name):
        prompts = {unit.key: unit.prompt for unit in job.units}
        verify_texts_without_checksum(folder.generations_file, rows, prompts, job.vocabulary)


def _is_done(job: Job) -> bool:
    folder, info = job.folder, job.folder.info()
    try:
        verify_scores(folder, info)
    except DamageError:
        return False
    listed = is_listed(info, job.config.table or job.config.task.name, job.config.about.stated())
    finished = info["status"] == "complete" and not missing_metrics(folder, job.metrics)
    return finished and listed and folder.has_its_config() and not any(folder.path.glob("part.*"))
