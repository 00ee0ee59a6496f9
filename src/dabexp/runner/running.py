"""Does what is missing of a job: generate, merge, score."""

import platform
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from dabexp.config.composing import to_yaml
from dabexp.console import say, warn
from dabexp.methods import Listing
from dabexp.runner.adopting import ADOPTED_BY
from dabexp.runner.generating import generate_batches
from dabexp.runner.planning import Job
from dabexp.runner.scoring import score
from dabexp.store import parts
from dabexp.store.folder import RunFolder
from dabexp.store.identity import run_id


def versions() -> dict[str, Any]:
    return {"python": platform.python_version()} | {name: version(name) for name in ("dabexp", "torch", "transformers")}


def run_job(job: Job) -> RunFolder:
    config, folder, keys = job.config, job.folder, [unit.key for unit in job.units]
    # The stored config repeats the whole run, wherever it is read.
    stored = replace(config, precision=job.precision, shard="0/1", force=False, grids=[])
    info = {"settings": job.settings, "samples": len(keys) * config.task.samples, "precision": job.precision}
    info |= {"notes": job.method.notes(), "versions": versions()}
    info |= {"listing": asdict(vars(type(job.method)).get("listing", Listing()))}
    with parts.open_part(folder, config.shard_index, config.shard_count) as append:
        folder.create(to_yaml(stored), info, config.table, erase=config.force)
        if config.trace and folder.generations_file.exists() and not folder.trace_file.exists():
            say("This run is finished, and kept no trace. Add force=true to generate it again with one.")
        with folder.locked():
            _claim(folder, run_id(job.settings))
            missing = parts.missing_units(folder, keys)
        if units := [unit for unit in job.shard if unit.key in missing]:
            with folder.marking_failure():
                for batch in generate_batches(job, units):
                    append(batch)
    if absent := parts.merge(folder, keys):
        say(f"Shard {config.shard} is done. Other shards still owe {absent} of {len(keys)} prompts.")
    else:
        score(folder, job.units, job.metrics, job.constraint.checkpoints())
    return folder


def _claim(folder: RunFolder, own_id: str) -> None:
    """The caller holds the folder's lock."""
    info = folder.info()
    if folder.path.name != own_id and ADOPTED_BY not in info:
        if run_id(info["settings"]) != own_id:
            warn(f"{folder.path} is from a release that did not hash all your code. If that changed, add force=true.")
        folder.update_info(**{ADOPTED_BY: own_id})
