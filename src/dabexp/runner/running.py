"""Does what is missing of a job: generate, merge, score."""

import platform
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from dabexp.config.composing import to_yaml
from dabexp.console import say
from dabexp.runner.generating import generate_batches
from dabexp.runner.planning import Job, classifiers
from dabexp.runner.scoring import score
from dabexp.store import parts
from dabexp.store.folder import RunFolder


def versions() -> dict[str, Any]:
    return {"python": platform.python_version()} | {name: version(name) for name in ("dabexp", "torch", "transformers")}


def run_job(job: Job) -> RunFolder:
    config, folder, keys = job.config, job.folder, [unit.key for unit in job.units]
    # The stored config repeats the whole run, wherever it is read.
    stored = replace(config, precision=job.precision, shard="0/1", force=False, grids=[])
    info = {"settings": job.settings, "samples": len(keys) * config.task.samples, "precision": job.precision}
    info |= {"notes": job.method.notes(), "versions": versions()}
    with parts.open_part(folder, config.shard_index, config.shard_count) as append:
        folder.create(to_yaml(stored), info, config.table, erase=config.force)
        if config.trace and folder.generations_file.exists() and not folder.trace_file.exists():
            say("This run is finished, and kept no trace. Add force=true to generate it again with one.")
        with folder.locked():
            missing = parts.missing_units(folder, keys)
        if units := [unit for unit in job.shard if unit.key in missing]:
            for batch in generate_batches(job, units):
                append(batch)
    if absent := parts.merge(folder, keys):
        say(f"Shard {config.shard} is done. Other shards still owe {absent} of {len(keys)} prompts.")
    else:
        score(folder, job.units, job.metrics, classifiers(job.constraint))
    return folder
