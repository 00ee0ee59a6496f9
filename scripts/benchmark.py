"""Times whole DAB steps beside transformers' `generate`, or with --usable the usable texts that each method writes.

docs/performance.md defines each figure. A DAB step's workload is the paper's: 15 prompts x 20 chains x 20 tokens,
positive sentiment, weight 1. The sides take turns.
"""

import argparse
import importlib.util
import json
import multiprocessing
import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import replies
import served
import torch
import transformers
from peers import Child, CTranslate2, Generate, Sampling
from timing import AUTHORS_ROWS, dab_steps

from dabexp.checkpoints import Checkpoint
from dabexp.cli.allocator import tune_memory
from dabexp.engine import hardware
from dabexp.engine.hardware import peak_memory
from dabexp.engine.weights import load_config
from dabexp.errors import UserError
from dabexp.experiment.config.compose import configure
from dabexp.experiment.job import classifiers, plan
from dabexp.experiment.run import build_engine, generate_batches
from dabexp.experiment.score import texts_of
from dabexp.generation.batches import units_at_once
from dabexp.metrics.base import compute

METHODS = ("dab", "bolt", "cold", "mucola", "lm_steer")
USABLE_METHODS = ("search", "dab", "bolt", "best_of_n")
PEER_PROMPTS = ["The book", "The chicken", "The city", "The country", "The horse", "The lake"]  # 20 rows each


def multiplied_weights(auto_class: Any, checkpoint: Checkpoint) -> int:
    """All that a token is multiplied by: the head counts, and embedding tables do not."""
    with torch.device("meta"):
        model = auto_class.from_config(load_config(checkpoint))
    linear = torch.nn.Linear | transformers.pytorch_utils.Conv1D
    return sum(module.weight.numel() for module in model.modules() if isinstance(module, linear))


def compare(overrides: Sequence[str], repeats: int) -> dict[str, Any]:
    tune_memory()
    job = plan(configure(overrides))
    engine, authors, same_batch = build_engine(job), [], []
    units = job.units[: units_at_once(job, engine, job.units)]
    chains = engine.batch([chain for unit in units for chain in engine.chains(unit.prompt, job.samples, 0, *unit.key)])
    with Child(Generate, overrides) as plain:

        def their_turn() -> None:
            authors.append(plain.measure(AUTHORS_ROWS, "fp32"))
            same_batch.append(plain.measure(len(chains), job.precision))
            print(f"turn {len(authors)}: generate {authors[-1]:.1f} and {same_batch[-1]:.1f} tokens/s", file=sys.stderr)

        steps = dab_steps(engine, job.method, job.constraint.build(engine, ()), chains, repeats, their_turn)
    tokens = len(chains) * job.decoding.length
    rate = statistics.median(tokens / step["seconds"] for step in steps)
    weights = multiplied_weights(transformers.AutoModelForCausalLM, job.vocabulary.checkpoint)
    weights += 2 * multiplied_weights(transformers.AutoModelForSequenceClassification, classifiers(job.constraint)[0])
    operations = statistics.median(2 * weights * step["lm_tokens"] / step["seconds"] for step in steps)
    return {
        "model": job.vocabulary.checkpoint.name,
        "device": hardware.describe(job.device),
        "precision": job.precision,
        "batch_size": len(chains),
        "tokens_per_second": rate,
        "share_of_tokens_computed": statistics.median(step["lm_tokens"] / tokens for step in steps),
        "generate_tokens_per_second": statistics.median(authors),
        "speedup_vs_generate": rate / statistics.median(authors),
        "speedup_same_batch": rate / statistics.median(same_batch),
        "fraction_of_matmul_peak": operations / hardware.matmul_rate(job.device, hardware.DTYPES[job.precision]),
        "peak_rss_gb": peak_memory(job.device)["peak_rss_gb"],
    }


def against_ctranslate2(overrides: Sequence[str], turns: int) -> dict[str, float]:
    """Plain sampling of 120 rows, with no repetition penalty, and both sides in int8."""
    words = [*overrides, "method=sample", f"task.prompts={json.dumps(PEER_PROMPTS)}", "decoding.repetition_penalty=1"]
    words += ["precision=int8", "device=cpu"]
    with Child(Sampling, words) as engine, Child(CTranslate2, words) as peer:
        rates = [(engine.measure(turn), peer.measure(turn)) for turn in range(1, turns + 1)]
    ours, theirs = map(statistics.median, zip(*rates, strict=True))
    return {
        "sampling_tokens_per_second": ours,
        "ctranslate2_tokens_per_second": theirs,
        "speedup_vs_ctranslate2": ours / theirs,
    }


def whole_run(overrides: Sequence[str]) -> dict[str, float]:
    tune_memory()
    job = plan(configure(overrides))
    batches = list(generate_batches(job, job.units))
    seconds = sum(batch["cost"]["seconds"] for batch in batches)
    rows = [row for batch in batches for row in batch["samples"]]
    steps, texts = [row["steps"] for row in rows], texts_of(rows, job.units)
    scores = {name: values for metric in job.metrics for name, values in compute(metric, texts).items()}
    return {name: statistics.fmean(value or 0 for value in values) for name, values in scores.items()} | {
        "seconds": seconds,
        "seconds_per_sample": seconds / len(steps),
        "steps_per_sample": statistics.fmean(steps),
        "peak_rss_gb": batches[-1]["machine"]["peak_rss_gb"],
    }


def in_new_process(overrides: Sequence[str]) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(whole_run, overrides).result()


def usable(overrides: Sequence[str], methods: Sequence[str]) -> dict[str, dict[str, float]]:
    """The seconds hold every model that writes or steers, but not their loading, and not the judges."""
    words = [*overrides, "task.prompt_set=extended", "metrics.names=[usable]"]
    if "task=detoxification" in words:  # neutral prompts leave nothing to do
        words.remove("task.prompt_set=extended")
    runs = {method: in_new_process([*words, f"method={method}"]) for method in methods}
    figures = {
        key: {method: run[key] for method, run in runs.items()}
        for key in ("peak_rss_gb", "seconds_per_sample", "usable")
    }
    return figures | {
        "usable_per_second": {name: run["usable"] / run["seconds_per_sample"] for name, run in runs.items()}
    }


def rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: rounded(entry) for name, entry in value.items()}
    return round(value, 3) if isinstance(value, float) else value


def growth(overrides: Sequence[str]) -> dict[str, float]:
    """Time and memory at ten times the prompts, and at ten times the length, over two DAB steps.

    The batch is fixed: `auto` would enlarge it with the prompts, which would hide what a longer run accumulates.
    """
    base = [*overrides, "method.steps=2", "batch_size=40"]
    base += ["task.prompt_set=extended", "task.max_prompts=10", "task.samples=4"]
    small, figures = in_new_process(base), {}
    for name, change in (("prompts", "task.max_prompts=100"), ("length", "task.length=200")):
        large = in_new_process([*base, change])
        figures |= {f"{key}_at_10x_{name}": large[key] / small[key] for key in ("seconds", "peak_rss_gb")}
    return figures


def scoring_growth(device: str) -> dict[str, float]:
    """Seconds for the default metrics on 100 and on 1,000 samples of one prompt, with the judges already loaded."""
    tune_memory()
    words = [f"device={device}", "method=sample", "prompt=The book", "task.samples=1000", "task.length=5"]
    job = plan(configure(words))
    rows = [row for batch in generate_batches(job, job.units) for row in batch["samples"]]
    texts, seconds = texts_of(rows, job.units), {}
    # The judges remember their texts, so each turn puts another prompt before them. The first is the warm-up.
    for size, prompt in ((2, "A book"), (100, "This book"), (1000, "The book")):
        started = time.perf_counter()
        for metric in job.metrics:
            compute(metric, [replace(text, prompt=prompt) for text in texts[:size]])
        seconds[size] = time.perf_counter() - started
    return {
        "seconds_scoring_100": seconds[100],
        "seconds_scoring_1000": seconds[1000],
        "scoring_at_10x_samples": seconds[1000] / seconds[100],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--model", help="a config name, a Hub id or a folder (default: gpt2_large; with --usable, gpt2)"
    )
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--repeats", type=int, help="consecutive biased steps to time (default: 3; with --usable, none)"
    )
    parser.add_argument("--methods", nargs="*", help=f"also time whole runs of these (default: {' '.join(METHODS)})")
    parser.add_argument("--prompts", type=int, help="for --methods (default: 1) and --usable (30)")
    parser.add_argument("--samples", type=int, help="of each prompt, for --methods (default: 20) and --usable (2)")
    parser.add_argument(
        "--usable",
        action="store_true",
        help=f"usable texts a second of --methods (default: {' '.join(USABLE_METHODS)})",
    )
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="for --usable, such as task=keywords")
    parser.add_argument("--peer", action="store_true", help="time CTranslate2, as DAB's steps do if it is installed")
    parser.add_argument("--growth", action="store_true", help="also measure ten times the prompts, and the length")
    parser.add_argument("--scoring", action="store_true", help="also time the scoring of ten times the samples")
    parser.add_argument("--write", action="store_true", help="only time a second `write` under a classifier (gpt2)")
    parser.add_argument("--draft", action="store_true", help="only time a first draft that passes (granite_350m)")
    parser.add_argument("--rules", action="store_true", help="only time replies under bans and a schema (smollm2_360m)")
    parser.add_argument(
        "--collie", type=Path, metavar="FILE", help="for --rules: also time the first 16 of these tasks"
    )
    parser.add_argument("--long", action="store_true", help="only time a stream of 1,000 tokens (smollm2_360m)")
    parser.add_argument("--serve", action="store_true", help="only time `dabexp serve` beside a batch (granite_350m)")
    parser.add_argument("--url", help="only time `dabexp serve` in front of this llama.cpp server (granite_350m)")
    parser.add_argument("--load", type=float, metavar="SECONDS", help="only run 32 clients against `dabexp serve`")
    parser.add_argument("--json", action="store_true", help="print one line of JSON")
    arguments = parser.parse_args()
    on_granite = arguments.draft or arguments.serve or arguments.url or arguments.load
    of_chats = arguments.rules or arguments.long or on_granite
    name = arguments.model or (
        "granite_350m"
        if on_granite
        else "smollm2_360m"
        if of_chats
        else "gpt2"
        if arguments.usable or arguments.write
        else "gpt2_large"
    )
    model = f"model.name='{name}'" if "/" in name else f"model={name.replace('-', '_')}"
    repeats = (
        (0 if arguments.usable or arguments.write or of_chats else 3)
        if arguments.repeats is None
        else arguments.repeats
    )
    has_peer = importlib.util.find_spec("ctranslate2") is not None
    if arguments.peer and not has_peer:
        sys.exit("--peer needs CTranslate2: pip install 'dabexp[peer]'")
    shared = [model, f"precision={arguments.precision}", f"device={arguments.device}"]
    overrides = [
        *shared,
        "metrics=none",
        "task.samples=20",
        "task.classifier=bundled:sentiment",  # the paper's two classes, at which no chain stops early
    ]
    try:
        # The paper's logit scale is gibberish on other models, which would make their chains unlike any real run.
        overrides += ["profile=paper"] if configure(overrides).model.name.endswith("gpt2-large") else []
        figures = compare([*overrides, "method.weight=1"], repeats) if repeats else {}
        if arguments.peer or (repeats and has_peer and hardware.pick_device(arguments.device).type == "cpu"):
            figures |= against_ctranslate2([model, "metrics=none", "task.samples=20"], repeats or 3)
        size = f"task.max_prompts={arguments.prompts or 1}", f"task.samples={arguments.samples or 20}"
        for method in [] if arguments.methods is None or arguments.usable else arguments.methods or METHODS:
            run = in_new_process([*overrides, f"method={method}", *size])
            figures |= {f"{key}_{method}": run[key] for key in ("seconds_per_sample", "steps_per_sample")}
        figures |= growth(overrides) if arguments.growth else {}
        figures |= scoring_growth(arguments.device) if arguments.scoring else {}
        source = str(configure(overrides).model.name)
        tune_memory()
        figures |= replies.second_write(source) if arguments.write else {}
        figures |= replies.first_draft(source) if arguments.draft else {}
        figures |= replies.under_rules(source, arguments.collie) if arguments.rules else {}
        figures |= replies.long_reply(source) if arguments.long else {}
        figures |= served.in_process(source) if arguments.serve else {}
        figures |= served.in_front_of(arguments.url, source) if arguments.url else {}
        figures |= served.under_load(source, arguments.load) if arguments.load else {}
        if arguments.usable:
            size = f"task.max_prompts={arguments.prompts or 30}", f"task.samples={arguments.samples or 2}"
            figures |= usable([*shared, *size, *arguments.set], arguments.methods or USABLE_METHODS)
    except UserError as error:
        sys.exit(str(error))
    figures = rounded(figures)
    print(json.dumps(figures) if arguments.json else "\n".join(f"{name:32}{value}" for name, value in figures.items()))


if __name__ == "__main__":
    main()
