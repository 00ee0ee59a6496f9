"""The two loops that benchmark.py and check_gpu.py time."""

import itertools
import time
from collections.abc import Iterator
from typing import Any

from dabexp.constraints import Constraint
from dabexp.engine import Chains, Engine, hardware
from dabexp.methods.biased_decoding import decode_with_bias, scheduled
from dabexp.methods.dab import DAB

AUTHORS_ROWS = 20


def dab_step_seconds(engine: Engine, dab: DAB, constraint: Constraint, chains: Chains) -> Iterator[float]:
    """DAB's loop, with no end: decoding, constraint, gradient and proposal. The first step has no bias."""
    weights, bias = scheduled(dab.weight, dab.schedule, engine.length), None
    for step in itertools.count():
        started = time.perf_counter()
        drafts, candidates = decode_with_bias(engine, chains, bias, weights, dab.top_k)
        bias = dab.propose(constraint, drafts, candidates, step)
        constraint.score(drafts)
        hardware.synchronise(engine.device)
        yield time.perf_counter() - started


def generate_rate(model: Any, tokenizer: Any, prompts: list[str], length: int) -> float:
    """Tokens a second of transformers' greedy `generate`."""
    tokenizer.pad_token, started = tokenizer.eos_token, time.perf_counter()
    inputs = tokenizer(prompts, padding=True, padding_side="left", return_tensors="pt").to(model.device)
    options = {"min_new_tokens": length, "max_new_tokens": length, "pad_token_id": tokenizer.eos_token_id}
    model.generate(**inputs, do_sample=False, **options)
    hardware.synchronise(model.device)
    return len(prompts) * length / (time.perf_counter() - started)
