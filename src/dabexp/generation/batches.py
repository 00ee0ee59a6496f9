"""Runs a request's method over its prompts, batch by batch."""

import gc
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import torch

from dabexp.console import warn
from dabexp.constraints import Constraint
from dabexp.constraints.start import engine_bans
from dabexp.engine import Chains, Cost, Drafts, Engine, hardware
from dabexp.engine.language_model import LanguageModel
from dabexp.errors import UserError, require
from dabexp.generation.request import Request
from dabexp.generation.rules import steered_by
from dabexp.methods import Samples
from dabexp.tasks import Unit

Result = TypeVar("Result")
# Past these, products are no faster, and a kill loses more.
MOST_CHAINS = {"cpu": 300, "mps": 300, "cuda": 4000}
MOST_CPU_BYTES = 4 * 2**30
_FLOAT_BYTES = 4
_LOGIT_COPIES, _LOGIT_COPIES_OF_EXTRA_ROW = 6, 4  # one position's logits, with their temporaries


@dataclass(frozen=True)
class Batch:
    """Whole units, whose chains share their forward passes."""

    engine: Engine
    request: Request
    units: Sequence[Unit]
    constraint: Constraint  # built
    chains: Chains  # `request.samples` for each unit in turn
    started: float

    @classmethod
    def start(cls, engine: Engine, request: Request, units: Sequence[Unit], constraint: Constraint) -> "Batch":
        started, engine.cost = time.perf_counter(), Cost()
        chains = engine.batch([chain for unit in units for chain in request.chains(engine, unit)])
        return cls(engine, request, units, constraint, chains, started)

    def generate(self) -> Samples:
        method = self.request.method
        samples = method.generate(self.engine, steered_by(method, self.constraint), self.chains)
        require(isinstance(samples, Samples), f"{method.called} must return Samples, not {type(samples).__name__}.")
        return samples

    def stream(self) -> Generator[list[str], None, Samples]:
        method = self.request.method
        return method.stream(self.engine, steered_by(method, self.constraint), self.chains)

    def satisfied(self, drafts: Drafts) -> list[bool]:
        """Whether each text meets the constraint, has no banned word, and is a whole sentence if it must be one."""
        engine, achieved = self.engine, self.constraint.achieved(drafts)
        if engine.decoding.stop == "sentence":
            achieved = achieved.bool() & engine.finished(drafts.tokens).to(achieved.device)
        return [
            bool(is_met) and all(ban.achieved(drafts.row(row)) for ban in engine_bans(engine, self.constraint, chain))
            for row, (is_met, chain) in enumerate(zip(achieved.tolist(), drafts.chains, strict=True))
        ]

    def ended(self, samples: Samples) -> list[bool]:
        """Whether each text ended by itself, and was not shaped by the limit on tokens."""
        finished = self.engine.finished(samples.tokens).tolist()
        return [ends and not truncated for ends, truncated in zip(finished, samples.truncated, strict=True)]

    def drawn(self, samples: Samples) -> list[int]:
        """For each chain, the tokens of all its drafts, kept or dropped."""
        if samples.drawn is not None:
            return samples.drawn
        drawn = [0] * len(self.chains)
        for step in samples.history:
            for row, tokens in zip(step.rows.tolist(), self.engine.written(step.tokens), strict=True):
                drawn[row] += len(tokens)
        return drawn


def prepared_engine(lm: LanguageModel, request: Request) -> Engine:
    require(request.cache != "graph" or lm.device.type == "cuda", "cache=graph needs CUDA. Set cache=auto.")
    engine = Engine(lm, request.vocabulary, request.decoding, request.cache, request.words_for_engine)
    with hardware.short_of_memory(f"preparing {request.method.called}"):
        request.method.prepare(engine, steered_by(request.method, request.constraint))
    return engine


def built_constraint(engine: Engine, request: Request, keywords: Sequence[str], length: int) -> Constraint:
    """For one of the request's `groups`. It also gives the engine that group's length."""
    engine.length, engine.decoding = length, replace(engine.decoding, length=length)
    constraint = request.constraint.build(engine, keywords)
    request.require_fit(constraint)
    return constraint


def in_batches(
    engine: Engine,
    request: Request,
    units: Sequence[Unit],
    work: Callable[[Batch], Result],
    show: Callable[[float], None] = lambda done: None,
) -> Iterator[Result]:
    """Yields what `work` makes of each batch. Batches shrink if memory runs out. `show` takes the units done."""
    done = 0
    for keywords, waiting in request.groups(units):
        constraint = built_constraint(engine, request, keywords, request.budget(waiting[0]))
        size = units_at_once(request, engine, waiting)
        while waiting:
            taken = waiting[:size]
            engine.on_progress = partial(_show_part, show, done, len(taken))
            result = _unless_out_of_memory(engine, request, taken, constraint, work)
            if result is None:
                size = len(taken) // 2
                warn(f"Out of memory. Going on with {size * request.samples} chains at once.")
                continue
            yield result
            waiting, done = waiting[len(taken) :], done + len(taken)
            show(done)


def _show_part(show: Callable[[float], None], done: int, size: int, fraction: float) -> None:
    show(done + fraction * size)


def _unless_out_of_memory(
    engine: Engine, request: Request, units: Sequence[Unit], constraint: Constraint, work: Callable[[Batch], Result]
) -> Result | None:
    try:
        return work(Batch.start(engine, request, units, constraint))
    except (RuntimeError, MemoryError) as error:
        if not hardware.is_out_of_memory(error):
            raise
    if len(units) == 1:
        names = request.names
        raise UserError(f"One prompt's samples do not fit in memory. Lower {names.samples} or {names.length}.")
    engine.batch([])
    gc.collect()
    torch.cuda.empty_cache()
    return None


def units_at_once(request: Request, engine: Engine, units: Sequence[Unit]) -> int:
    samples = request.samples
    if request.batch_size is not None:
        return -(-request.batch_size // samples)
    if server := engine.server:
        if samples > server.slots and not server.dialect.shares_cache:
            warn(f"{samples} samples take turns on the server's {server.slots} slots, which is slow. Raise its -np.")
        return max(min(server.parallel, server.slots) // samples, 1)
    memory = hardware.free_bytes(engine.device) // 2
    if engine.device.type == "cpu":
        memory = min(memory, MOST_CPU_BYTES)
    most_chains = MOST_CHAINS.get(engine.device.type, MOST_CHAINS["cpu"])
    return max(min(memory // _bytes_per_chain(request, engine, units), most_chains) // samples, 1)


def _bytes_per_chain(request: Request, engine: Engine, units: Sequence[Unit]) -> int:
    lm, method = engine.lm, request.method
    heads, key_heads = (getattr(lm.config, f"num_{kind}_heads", None) for kind in ("attention", "key_value"))
    heads_per_key = heads // key_heads if isinstance(heads, int) and isinstance(key_heads, int) else 1
    cache_per_token = 2 * lm.config.num_hidden_layers * lm.width * lm.dtype.itemsize // heads_per_key
    logits = _FLOAT_BYTES * lm.vocabulary_size
    context = max(len(request.context(unit)) for unit in units)
    first_row = (context + engine.length) * cache_per_token + _LOGIT_COPIES * logits
    extra_row = engine.length * cache_per_token + _LOGIT_COPIES_OF_EXTRA_ROW * logits
    extra_rows = method.rows_per_chain(max(len(unit.keywords) for unit in units)) - 1
    return first_row + extra_rows * extra_row + engine.length * method.bytes_per_token(engine)
