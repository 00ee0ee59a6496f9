"""A request's texts as the rows of generations.jsonl."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from dabexp.engine import Cost, Drafts, Engine, hardware
from dabexp.generation.batches import Batch, in_batches
from dabexp.generation.request import Request
from dabexp.generation.rules import missed
from dabexp.generation.traces import finite, traces
from dabexp.methods import Samples
from dabexp.tasks import Unit
from dabexp.words import as_typed

Row = dict[str, Any]


def row_batches(
    engine: Engine, request: Request, units: Sequence[Unit], show: Callable[[float], None] = lambda done: None
) -> Iterator[Row]:
    """Yields {"samples", "cost", "machine"} for each batch. `show` takes the units done."""
    refused = [unit for unit in units if unit.key in request.refused]
    accepted = [unit for unit in units if unit.key not in request.refused]
    yield from in_batches(engine, request, accepted, _generate, show)
    if refused:
        rows = [_refused_row(request, unit, index) for unit in refused for index in range(request.samples)]
        machine = {"device": hardware.describe(engine.device), "batch_size": 0} | hardware.peak_memory(engine.device)
        yield {"samples": rows, "cost": {"seconds": 0.0, **asdict(Cost())}, "machine": machine}


def _generate(batch: Batch) -> Row:
    engine, samples = batch.engine, batch.generate()
    flops = engine.cost.flops  # the check of each row is no part of the method
    rows = _rows(batch, samples)
    cost = {"seconds": time.perf_counter() - batch.started, **asdict(engine.cost), "flops": flops, **samples.counts}
    if batch.request.trace:  # after the cost is taken, as it checks every step's text
        rows = [row | {"trace": trace} for row, trace in zip(rows, traces(batch, samples), strict=True)]
    machine = {"device": hardware.describe(engine.device), "batch_size": len(batch.chains)}
    return {"samples": rows, "cost": cost, "machine": machine | hardware.peak_memory(engine.device)}


def _rows(batch: Batch, samples: Samples) -> list[Row]:
    engine, drafts = batch.engine, Drafts(batch.chains, samples.tokens)
    satisfied, missed_kinds = batch.satisfied(drafts), missed(batch.constraint, drafts)
    tokens, scores, steps = engine.written(samples.tokens), finite(samples.scores), samples.steps.tolist()
    ended, drawn = batch.ended(samples), batch.drawn(samples)
    places = [(unit, index) for unit in batch.units for index in range(batch.request.samples)]
    rows = []
    for at, (unit, index) in enumerate(places):
        outcome = {
            "continuation": drafts.texts[at],
            "tokens": tokens[at],
            "constraint_score": scores[at],
            "steps": steps[at],
            "satisfied": satisfied[at],
            "ended": ended[at],
            "finish_reason": "stop" if ended[at] else "length",
            "forced": [list(span) for span in samples.forced[at]],
            "drawn_tokens": drawn[at],
        }
        rows.append(_row(unit, index, outcome | ({} if missed_kinds is None else {"missed": missed_kinds[at]})))
    return rows


def _refused_row(request: Request, unit: Unit, index: int) -> Row:
    """Nothing is written for a prompt whose rules cannot be kept. Its rows count as failures."""
    outcome: Row = {
        "continuation": "",
        "tokens": [],
        "constraint_score": None,
        "steps": 0,
        "satisfied": False,
        "ended": False,
        "finish_reason": None,
        "forced": [],
        "drawn_tokens": 0,
        "missed": ["refused"],
        "refused": request.refused[unit.key],
    }
    return _row(unit, index, outcome)


def _row(unit: Unit, index: int, outcome: Row) -> Row:
    row: Row = {"prompt_index": unit.prompt_index, "topic": unit.topic, "sample_index": index, "prompt": unit.prompt}
    row |= outcome
    if unit.is_conversation:
        row["messages"] = unit.messages
    if unit.has_own_keywords:
        row["keywords"] = as_typed(unit.keywords)
    if unit.rules:
        row["rules"] = json.loads(unit.rules)
    return row
