"""Turns units into samples, batch by batch."""

import gc
import resource
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import groupby

import torch

from dabexp.console import progress, warn
from dabexp.constraints import Constraint
from dabexp.engine import Cost, Engine, hardware
from dabexp.engine.language_model import load_language_model
from dabexp.errors import UserError, require
from dabexp.methods import Samples
from dabexp.runner.planning import Job
from dabexp.store.folder import Row
from dabexp.tasks import Unit

# Past these, products are no faster, and a kill loses more.
MOST_CHAINS = {"cpu": 300, "mps": 300, "cuda": 4000}
MOST_CPU_BYTES = 4 * 2**30


def build_engine(job: Job) -> Engine:
    require(job.config.cache != "graph" or job.device.type == "cuda", "cache=graph needs CUDA. Set cache=auto.")
    lm = load_language_model(job.vocabulary.checkpoint, job.device, hardware.DTYPES[job.precision])
    engine = Engine(lm, job.vocabulary, job.decoding, job.config.cache)
    job.method.prepare(engine, job.constraint)
    return engine


def generate_batches(job: Job, units: Sequence[Unit]) -> Iterator[Row]:
    """Yields {"samples", "cost", "machine"}. A batch holds whole units, of one topic."""
    engine, done = build_engine(job), 0
    with progress(f"{job.method.name} on {job.config.task.name}", len(units)) as show:
        for keywords, group in groupby(units, lambda unit: unit.keywords):
            constraint, waiting = job.constraint.build(engine, keywords), list(group)
            size = units_at_once(job, engine, waiting)
            while waiting:
                batch = waiting[:size]
                engine.on_progress = partial(_show_part, show, done, len(batch))
                result = _unless_out_of_memory(job, engine, constraint, batch)
                if result is None:
                    size = len(batch) // 2
                    warn(f"Out of memory. Going on with {size * job.config.task.samples} chains at once.")
                    continue
                yield result
                waiting, done = waiting[len(batch) :], done + len(batch)
                show(done)


def _show_part(show: Callable[[float], None], done: int, size: int, fraction: float) -> None:
    show(done + fraction * size)


def units_at_once(job: Job, engine: Engine, units: Sequence[Unit]) -> int:
    samples = job.config.task.samples
    if job.config.batch_size != "auto":
        return -(-int(job.config.batch_size) // samples)
    lm = engine.lm
    context = max(len(job.vocabulary.context(job.method.model_input(unit.prompt, unit.keywords))) for unit in units)
    cache = 2 * lm.config.num_hidden_layers * lm.table.shape[1] * lm.dtype.itemsize
    per_chain = (context + engine.length) * cache + engine.length * job.method.bytes_per_token(engine)
    per_chain += 6 * 4 * lm.vocabulary_size  # one position's logits, and their temporaries
    budget = hardware.free_bytes(engine.device) // 2
    if engine.device.type == "cpu":
        budget = min(budget, MOST_CPU_BYTES)
    return max(min(budget // per_chain, MOST_CHAINS[engine.device.type]) // samples, 1)


def _unless_out_of_memory(job: Job, engine: Engine, constraint: Constraint, units: Sequence[Unit]) -> Row | None:
    try:
        return _generate(job, engine, constraint, units)
    except (RuntimeError, MemoryError) as error:
        if not hardware.is_out_of_memory(error):
            raise
    if len(units) == 1:
        raise UserError("One prompt's samples do not fit in memory. Lower task.samples or task.length.")
    engine.batch([])
    gc.collect()
    torch.cuda.empty_cache()
    return None


def _generate(job: Job, engine: Engine, constraint: Constraint, units: Sequence[Unit]) -> Row:
    config, started = job.config, time.perf_counter()
    engine.cost = Cost()
    chains = [
        chain
        for unit in units
        for chain in engine.chains(
            unit.prompt,
            config.task.samples,
            config.seed,
            *unit.key,
            read=job.method.model_input(unit.prompt, unit.keywords),
        )
    ]
    samples = job.method.generate(engine, constraint, engine.batch(chains))
    rows = _rows(engine, samples, [(unit, index) for unit in units for index in range(config.task.samples)])
    if config.trace:
        _add_traces(engine, samples, rows)
    return {
        "samples": rows,
        "cost": {"seconds": time.perf_counter() - started, **asdict(engine.cost), **samples.counts},
        "machine": {"device": hardware.describe(job.device), "batch_size": len(chains), **peak_memory(job.device)},
    }


def _rows(engine: Engine, samples: Samples, places: Sequence[tuple[Unit, int]]) -> list[Row]:
    columns = places, engine.written(samples.tokens), samples.scores.tolist(), samples.steps.tolist()
    return [
        {
            "prompt_index": unit.prompt_index,
            "topic": unit.topic,
            "sample_index": index,
            "prompt": unit.prompt,
            "continuation": engine.vocabulary.continuation(tokens),
            "tokens": tokens,
            "constraint_score": score,
            "steps": steps,
        }
        for (unit, index), tokens, score, steps in zip(*columns, strict=True)
    ]


def _add_traces(engine: Engine, samples: Samples, rows: list[Row]) -> None:
    for step in samples.history:
        biases = [None] * len(step.rows) if step.bias is None else step.bias.tolist()
        columns = step.rows.tolist(), engine.texts(step.tokens), step.scores.tolist(), biases
        for row, text, score, bias in zip(*columns, strict=True):
            pieces = bias and [engine.vocabulary.spell([token]) for token in bias]
            entry = {"continuation": text, "score": score, "bias_tokens": bias, "bias_text": pieces}
            rows[row].setdefault("trace", []).append(entry)


def peak_memory(device: torch.device) -> dict[str, float]:
    """Of the process so far."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    on_gpu = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else 0
    return {"peak_rss_gb": round(resident / 1e9, 2), "peak_gpu_gb": round(on_gpu / 1e9, 2)}
