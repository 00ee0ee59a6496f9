"""A request's texts as the rows of generations.jsonl."""

import json
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from torch import Tensor

from dabexp.engine import Cost, Drafts, Engine, hardware
from dabexp.generation.batches import Batch, in_batches
from dabexp.generation.request import Request
from dabexp.generation.rules import missed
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
    if batch.request.trace:
        _add_traces(engine, samples, rows)
    seconds = time.perf_counter() - batch.started
    machine = {"device": hardware.describe(engine.device), "batch_size": len(batch.chains)}
    return {
        "samples": rows,
        "cost": {"seconds": seconds, **asdict(engine.cost), "flops": flops, **samples.counts},
        "machine": machine | hardware.peak_memory(engine.device),
    }


def _rows(batch: Batch, samples: Samples) -> list[Row]:
    engine, drafts = batch.engine, Drafts(batch.chains, samples.tokens)
    achieved, missed_kinds = batch.constraint.achieved(drafts).tolist(), missed(batch.constraint, drafts)
    tokens, scores, steps = engine.written(samples.tokens), _numbers(samples.scores), samples.steps.tolist()
    ended, drawn = batch.ended(samples), batch.drawn(samples)
    places = [(unit, index) for unit in batch.units for index in range(batch.request.samples)]
    rows, finished = [], engine.finished(samples.tokens).tolist()
    for at, (unit, index) in enumerate(places):
        text = drafts.texts[at]
        is_unfinished_sentence = engine.decoding.stop == "sentence" and not finished[at]
        satisfied = bool(achieved[at]) and not is_unfinished_sentence and not engine.bans.broken_by(unit.prompt, text)
        outcome = {
            "continuation": text,
            "tokens": tokens[at],
            "constraint_score": scores[at],
            "steps": steps[at],
            "satisfied": satisfied,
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


def _add_traces(engine: Engine, samples: Samples, rows: list[Row]) -> None:
    for step in samples.history:
        biases = [None] * len(step.rows) if step.bias is None else step.bias.tolist()
        columns = step.rows.tolist(), engine.texts(step.tokens), _numbers(step.scores), biases
        for row, text, score, bias in zip(*columns, strict=True):
            pieces = bias and [engine.vocabulary.spell([token]) for token in bias]
            entry = {"continuation": text, "score": score, "bias_tokens": bias, "bias_text": pieces}
            rows[row].setdefault("trace", []).append(entry)


def _numbers(scores: Tensor) -> list[float | None]:
    """JSON has no NaN and no infinity."""
    return [score if math.isfinite(score) else None for score in scores.tolist()]
