"""Checks dabexp on a GPU against the CPU, times it there, and writes the verdict and the figures as JSON.

It needs no network and no installed dabexp, as all its models have random weights. Those that are timed have the shapes
of GPT-2 large, RoBERTa and Qwen3-8B. A check that fails does not end the others, and none starts after seven minutes.
"""

import argparse
import itertools
import json
import re
import statistics
import string
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

# ruff: noqa: E402
ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = str(ROOT / "src"), str(ROOT)
sys.modules["dabexp.conf"] = __import__("conf")  # where an install would put it

import torch
import transformers
from timing import AUTHORS_ROWS, dab_steps, generate_rate
from tokenizers.pre_tokenizers import ByteLevel

import dabexp
from dabexp import constraints as c
from dabexp.checkpoints import locate
from dabexp.constraints import Constraint
from dabexp.constraints.classifier import Classification
from dabexp.constraints.keywords import Keywords
from dabexp.engine import Chains, Decoding, Engine, hardware
from dabexp.engine.comparison import relative_error
from dabexp.engine.language_model import load_language_model
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import UserError, first_line
from dabexp.methods import Method
from dabexp.methods.ask_again import AskAgain
from dabexp.methods.beam import Beam
from dabexp.methods.bolt import BOLT
from dabexp.methods.caa import CAA, save_means
from dabexp.methods.cold import COLD
from dabexp.methods.common.steers import Steers
from dabexp.methods.contrast import Contrast
from dabexp.methods.controls import BestOfN, Greedy, Prompt, Sample
from dabexp.methods.dab import DAB
from dabexp.methods.dab_fast import DABFast
from dabexp.methods.lm_steer import LMSteer
from dabexp.methods.mask import Mask
from dabexp.methods.mucola import MuCoLA
from dabexp.methods.rescore import Rescore
from dabexp.methods.search import Search
from dabexp.methods.smc import SMC

Figures = dict[str, Any]  # what a check found. It has failed if its `passed` is false
Check = tuple[str, Callable[[], Figures]]

CPU = torch.device("cpu")
SECONDS_TO_START_CHECKS = 7 * 60
PROMPTS = [string.ascii_lowercase[at : at + 2 + at % 4] for at in range(15)]  # a token a letter: 2 to 5, as the paper's
KEYWORDS = ["x", "yz"]
DAB_LENGTH = 20
LEAST_AGREEMENT = 0.75  # of whole texts: a near-tie may send one chain another way, and a fault sends them all
MOST_GROWTH_MB = 200  # about one dead cache of the large model
LOGIT_TOLERANCES = {"fp32": 1e-3, "bf16": 0.1}  # as a share of the logits' norm, like the engine's probes
FULL = {"vocabulary": 50257, "lm": (36, 20, 1280), "classifier": (12, 12, 768)}  # layers, heads, width
TINY = {"vocabulary": 600, "lm": (2, 2, 32), "classifier": (2, 2, 24)}
QWEN3_8B = {
    **{"vocab_size": 151936, "num_hidden_layers": 36, "hidden_size": 4096, "intermediate_size": 12288},
    **{"num_attention_heads": 32, "num_key_value_heads": 8},
}
SMALL_DECODER = {
    **{"vocab_size": 700, "num_hidden_layers": 2, "hidden_size": 64, "intermediate_size": 96},
    **{"num_attention_heads": 4, "num_key_value_heads": 2},
}
FAMILIES = {
    "llama": (transformers.LlamaConfig, {}),
    "qwen3": (transformers.Qwen3Config, {"head_dim": 16}),
    "smollm3": (transformers.SmolLM3Config, {"no_rope_layer_interval": 2}),
    "granite": (transformers.GraniteConfig, {"logits_scaling": 4.0, "attention_multiplier": 0.2}),
    "phi3": (transformers.Phi3Config, {"sliding_window": 16}),
    "gemma3": (
        transformers.Gemma3TextConfig,
        {"head_dim": 16, "sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]},
    ),
}
_SPECIAL_IDS = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
_NORMAL = Chains.normal


# The models.


def save_models(folder: Path, vocabulary: int, lm: tuple[int, int, int], classifier: tuple[int, int, int]) -> None:
    words = ("Ġ" + "".join(letters) for letters in itertools.product(string.ascii_lowercase, repeat=4))
    pieces = ["<|endoftext|>", *sorted(ByteLevel.alphabet())]
    pieces += itertools.islice(words, vocabulary - len(pieces))
    theirs = ["<s>", "<pad>", "</s>", "<unk>", *pieces, "<mask>"]
    for name, kind, tokens in (("lm", "GPT2Tokenizer", pieces), ("classifier", "RobertaTokenizer", theirs)):
        numbered = {token: number for number, token in enumerate(tokens)}
        getattr(transformers, kind)(vocab=numbered, merges=[]).save_pretrained(folder / name)
    torch.manual_seed(0)
    shape = dict(zip(("n_layer", "n_head", "n_embd"), lm, strict=True))
    config = transformers.GPT2Config(vocab_size=vocabulary, bos_token_id=0, eos_token_id=0, **shape)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder / "lm")
    shape = dict(zip(("num_hidden_layers", "num_attention_heads", "hidden_size"), classifier, strict=True))
    config = transformers.RobertaConfig(vocab_size=len(theirs), intermediate_size=4 * classifier[2], **shape)
    transformers.RobertaForSequenceClassification(config).save_pretrained(folder / "classifier")
    (folder / "steer").mkdir()
    Steers(*torch.randn(2, 2, lm[2], 8)).save(folder / "steer", locate(str(folder / "lm")), ["no", "yes"])
    save_means(torch.randn(2, lm[0], lm[2]) / 100, folder / "steer", locate(str(folder / "lm")), ["no", "yes"])


def cases(folder: Path) -> Iterator[tuple[Method, Constraint]]:
    methods = [
        *(Greedy(), Sample(), Prompt(instruction="Go."), BestOfN(steps=2), DAB(steps=3), DABFast(steps=2)),
        *(BOLT(steps=2), COLD(steps=3), MuCoLA(steps=3), LMSteer(steer=str(folder / "steer"), label="yes")),
        *(Search(steps=2), Beam(width=4), Rescore(top_k=3), Contrast(instruction="Go."), SMC(particles=3)),
        *(CAA(steer=str(folder / "steer"), label="yes"), AskAgain(steps=2), Mask()),
    ]
    specs = classifier_spec(folder), Keywords(kind="keywords")
    return ((method, spec) for method in methods for spec in specs if method.objection(spec) is None)


def classifier_spec(folder: Path) -> Classification:
    return Classification(kind="classifier", name=str(folder / "classifier"), label="1")


def engine_for(model: Path, device: torch.device, precision: str, kv_cache: str, length: int) -> Engine:
    checkpoint = locate(str(model))
    lm = load_language_model(checkpoint, device, hardware.DTYPES[precision])
    engine = Engine(lm, Vocabulary(checkpoint), Decoding(length=length), kv_cache)
    if (engine.static, engine.graph) != (kv_cache != "tree", kv_cache == "graph"):
        raise RuntimeError(f"cache={kv_cache} does not serve {model.name}.")
    return engine


def caches_on(device: torch.device) -> list[str]:
    return ["tree", "static", "graph"] if device.type == "cuda" else ["tree", "static"]


# Every method writes what it writes on the CPU.


def text_checks(folder: Path, device: torch.device) -> Iterator[Check]:
    for method, spec in cases(folder):
        on_cpu = cache(partial(texts, folder, CPU, "tree", method, spec))
        for kv_cache in caches_on(device):
            on_device = partial(texts, folder, device, kv_cache, method, spec)
            yield f"texts {type(method).__name__} {spec.kind} {kv_cache}", partial(same_texts, on_device, on_cpu)


def same_texts(found: Callable[[], torch.Tensor], expected: Callable[[], torch.Tensor]) -> Figures:
    share = (found() == expected()).all(1).float().mean().item()
    return {"passed": share >= LEAST_AGREEMENT, "share_equal": share}


def texts(folder: Path, device: torch.device, kv_cache: str, method: Method, spec: Constraint) -> torch.Tensor:
    """Each chain's result and its last step [chains, 2 x length], as MuCoLA's result may be its starting sample."""
    engine = engine_for(folder / "lm", device, "fp32", kv_cache, 6)
    method.check(engine.vocabulary, spec)
    method.prepare(engine, spec)
    chains = []
    for prompt in PROMPTS[:4]:
        chains += engine.chains(prompt, 2, prompt, read=method.model_input(prompt, KEYWORDS))
    with patch.object(Chains, "normal", _cpu_normal):
        samples = method.generate(engine, spec.build(engine, KEYWORDS), engine.batch(chains))
    last = samples.tokens.index_copy(0, samples.history[-1].rows, samples.history[-1].tokens)
    return torch.cat([samples.tokens, last], dim=1).cpu()


def _cpu_normal(chains: Chains, shape: Sequence[int], *labels: object) -> torch.Tensor:
    """CUDA's generator gives other numbers for the same seed."""
    return _NORMAL(Chains(list(chains), CPU), shape, *labels).to(chains.device)


# Each family's logits are the CPU's, in both precisions and under each cache.


def logit_checks(folder: Path, device: torch.device) -> Iterator[Check]:
    for family, precision, kv_cache in itertools.product(FAMILIES, LOGIT_TOLERANCES, caches_on(device)):
        yield (
            f"logits {family} {precision} {kv_cache}",
            partial(same_logits, folder, family, device, precision, kv_cache),
        )


def same_logits(folder: Path, family: str, device: torch.device, precision: str, kv_cache: str) -> Figures:
    """The rows share a long prompt, so that the tree uses tree attention, and windows slide.

    The logits come by both ways: from a decoder, as for DAB, and from `predict`, as for `search`.
    """
    length = 8  # enough for a graph to be captured and replayed
    engine = engine_for(family_folder(folder, family), device, precision, kv_cache, length)
    chains = engine.batch([*engine.chains("abcdefg" * 20, 4, 0), *engine.chains("ab", 1, 1)])
    written = torch.arange(5, 5 + length * len(chains)).view(len(chains), length)
    decoder, prefixes = engine.decoder(chains), [engine.prefix(chain.context) for chain in chains]
    for tokens in written.T:
        decoder.advance(tokens.to(device))
        prefixes = [prefix.then(token) for prefix, token in zip(prefixes, tokens.tolist(), strict=True)]
        predicted = engine.predict(prefixes)
    logits, rows = decoder.logits()
    reference = transformers.AutoModelForCausalLM.from_pretrained(family_folder(folder, family)).requires_grad_(False)
    ids = [[*chain.context, *tokens] for chain, tokens in zip(chains, written.tolist(), strict=True)]
    expected = torch.stack([reference(torch.tensor([row])).logits[0, -1] for row in ids])
    expected -= expected.mean(-1, keepdim=True)
    error = max(relative_error(found.cpu(), expected, order=2) for found in (logits[rows], predicted))
    return {"passed": error <= LOGIT_TOLERANCES[precision], "relative_error": error}


@cache
def family_folder(folder: Path, family: str) -> Path:
    kind, settings = FAMILIES[family]
    torch.manual_seed(0)
    config = kind(**SMALL_DECODER, **_SPECIAL_IDS, **settings, initializer_range=0.1)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder / family)
    transformers.AutoTokenizer.from_pretrained(folder / "lm").save_pretrained(folder / family)
    return folder / family


# A DAB step on the paper's workload, beside transformers' `generate`.


def speed_checks(folder: Path, device: torch.device) -> Iterator[Check]:
    precision = hardware.pick_precision("auto", device)
    authors = cache(partial(generate_speed, folder, device, "fp32", PROMPTS[:1]))
    same_batch = cache(partial(generate_speed, folder, device, precision, PROMPTS))
    yield "speed generate as the authors run it", authors
    yield "speed generate at the same batch and precision", same_batch

    def compared(kv_cache: str) -> Figures:
        figures = dab_speed(folder, device, precision, kv_cache)
        return figures | {
            "speedup_vs_generate": figures["tokens_per_second"] / authors()["tokens_per_second"],
            "speedup_same_batch": figures["tokens_per_second"] / same_batch()["tokens_per_second"],
        }

    for kv_cache in caches_on(device):
        yield f"speed dab {kv_cache}", partial(compared, kv_cache)


def generate_speed(folder: Path, device: torch.device, precision: str, prompts: list[str]) -> Figures:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder / "lm", dtype=hardware.DTYPES[precision])
    tokenizer, rows = transformers.AutoTokenizer.from_pretrained(folder / "lm"), prompts * AUTHORS_ROWS
    first, *later = (generate_rate(model.to(device), tokenizer, rows, DAB_LENGTH) for _ in range(4))
    rates = {"first_call_tokens_per_second": first, "tokens_per_second": statistics.median(later)}
    return {"precision": precision, "rows": len(rows), **rates}


def dab_speed(folder: Path, device: torch.device, precision: str, kv_cache: str) -> Figures:
    engine = engine_for(folder / "lm", device, precision, kv_cache, DAB_LENGTH)
    constraint = classifier_spec(folder).build(engine, ())

    def batch() -> Chains:
        return engine.batch([chain for prompt in PROMPTS for chain in engine.chains(prompt, AUTHORS_ROWS, prompt)])

    first, second = (seconds_of(lambda: DAB(steps=2).generate(engine, constraint, batch()), device) for _ in range(2))
    chains = batch()
    steps = dab_steps(engine, DAB(), constraint, chains, 3)
    operations = statistics.median(2 * engine.lm.weights * step["lm_tokens"] / step["seconds"] for step in steps)
    return {
        "precision": precision,
        "rows": len(chains),
        "two_steps_first_call_seconds": first,
        "two_steps_second_call_seconds": second,
        "tokens_per_second": len(chains) * DAB_LENGTH / statistics.median(step["seconds"] for step in steps),
        "fraction_of_matmul_peak": operations / hardware.matmul_rate(device, hardware.DTYPES[precision]),
    }


# A large model that the caller has loaded.


class LoadedModel:
    DATE = r"\d{4}-\d\d"

    def __init__(self, folder: Path, device: torch.device, tiny: bool) -> None:
        self.folder, self.device, self.length = folder, device, 16 if tiny else 64
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(
            folder / "lm", padding_side="left", pad_token="<|endoftext|>"
        )
        config = transformers.Qwen3Config(**(SMALL_DECODER if tiny else QWEN3_8B), **_SPECIAL_IDS)
        dtype = hardware.DTYPES[hardware.pick_precision("auto", device)]
        torch.manual_seed(0)
        with device:
            self.lm = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
        self.model = dabexp.Model(self.lm, self.tokenizer)
        self.rules = c.keywords(["x"]) & c.forbid(["aaab"]) & c.count("words", max=self.length)

    def write(self, constraint: Any, length: int | None = None) -> Any:
        return self.model.write("ab", constraint, max_tokens=length or self.length, seed=0)

    def generate(self, rows: int, **options: Any) -> list[str]:
        inputs = self.tokenizer(PROMPTS[:1] * rows, return_tensors="pt").to(self.device)
        ids = self.lm.generate(**inputs, max_new_tokens=self.length, **options)[:, inputs.input_ids.shape[1] :]
        return self.tokenizer.batch_decode(ids, skip_special_tokens=True)

    def keeps_rules(self) -> bool:
        return self.write(self.rules).satisfied

    def takes_a_classifier(self) -> bool:
        return self.write(c.classifier(str(self.folder / "classifier"), "1", threshold=-99)).satisfied

    def keeps_a_regex(self) -> bool:
        """This model has no chat template, so a space may set its text off from the prompt."""
        return bool(re.fullmatch(self.DATE, self.write(c.regex(self.DATE)).text.removeprefix(" ")))

    def keeps_a_schema(self) -> bool:
        schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
        reply = self.write(c.json(schema | {"additionalProperties": False}), 32)
        return isinstance(json.loads(reply.text)["ok"], bool)

    def streams(self) -> bool:
        pieces = self.model.stream("ab", self.rules, max_tokens=self.length, seed=0)
        return "".join(pieces) == self.write(self.rules).text

    def takes_the_processor(self) -> bool:
        processor = dabexp.logits_processor(c.regex(self.DATE), self.tokenizer)
        return all(
            re.fullmatch(self.DATE, text) for text in self.generate(2, logits_processor=[processor], num_beams=2)
        )

    def frees_its_memory(self) -> Figures:
        """What the device holds after each of ten replies, over what it held after the first."""
        held = []
        for _ in range(10):
            self.write(None, 16)
            held.append(torch.cuda.memory_reserved(self.device))
        growth = (max(held) - held[0]) / 1e6
        return {"passed": growth <= MOST_GROWTH_MB, "growth_mb": growth}

    def speed(self, rows: int, method: str, kv_cache: str) -> Figures:
        """`method` is one of dabexp's, or transformers' `generate`."""
        if method == "generate":
            work = partial(self.generate, rows, min_new_tokens=self.length, do_sample=True)
        else:
            options = {"samples": rows, "length": self.length, "cache": kv_cache, "stop": "length"}
            work = partial(self.model.generate, "ab", None, method, **options)
        first, second = (1e3 * seconds_of(work, self.device) / self.length for _ in range(2))
        return {"first_call_ms_per_token": first, "ms_per_token": second}


def loaded_model_checks(folder: Path, device: torch.device, tiny: bool) -> Iterator[Check]:
    loaded = cache(partial(LoadedModel, folder, device, tiny))  # within a check, as it may not fit
    for test in (
        *(LoadedModel.keeps_rules, LoadedModel.takes_a_classifier, LoadedModel.keeps_a_regex),
        *(LoadedModel.keeps_a_schema, LoadedModel.streams, LoadedModel.takes_the_processor),
    ):
        yield f"loaded {test.__name__}", lambda test=test: {"passed": test(loaded())}
    if device.type == "cuda":
        yield "loaded frees_its_memory", lambda: loaded().frees_its_memory()
    ways = [("generate", "auto"), *itertools.product(("search", "sample"), caches_on(device))]
    for rows, way in itertools.product((1, 16), ways):
        yield f"speed loaded {' '.join(way)} x{rows}", lambda rows=rows, way=way: loaded().speed(rows, *way)


def writes_the_same_with_device_map(folder: Path, device: torch.device) -> Figures:
    """One layer is on disk."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "lm")
    load = partial(transformers.GPT2LMHeadModel.from_pretrained, folder / "lm")
    whole = load().to(device)
    names = ["lm_head", *(f"transformer.{name}" for name in ("wte", "wpe", "drop", "ln_f"))]
    names += [f"transformer.h.{layer}" for layer in range(whole.config.n_layer)]
    device_map = dict.fromkeys(names, str(device)) | {"transformer.h.1": "disk"}
    spread = load(device_map=device_map, offload_folder=folder / "offload")
    first, second = (
        dabexp.Model(lm, tokenizer).write("ab", c.keywords(["x"]), max_tokens=8, seed=0).text for lm in (whole, spread)
    )
    return {"passed": first == second}


# Running them.


def all_checks(scratch: Path, device: torch.device, tiny: bool) -> Iterator[Check]:
    small, timed = scratch / "small", scratch / ("small" if tiny else "timed")
    save_models(small, **TINY)
    yield from logit_checks(small, device)
    yield from text_checks(small, device)
    yield "loaded with a device_map", partial(writes_the_same_with_device_map, small, device)
    if not tiny:
        save_models(timed, **FULL)
    yield from speed_checks(timed, device)
    yield from loaded_model_checks(timed, device, tiny)


def run_all(checks: Iterable[Check], deadline: float) -> Iterator[tuple[str, Figures]]:
    for name, check in checks:
        if time.monotonic() > deadline:
            yield name, {"passed": False, "error": "It was not run, for lack of time."}
            continue
        try:
            figures = {"passed": True} | check()
        except Exception as error:  # any fault is a finding, and must not hide the others
            traceback.print_exc()
            figures = {"passed": False, "error": f"{type(error).__name__}: {first_line(error)}"}
        yield name, figures


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    started = time.perf_counter()
    work()
    hardware.synchronise(device)
    return time.perf_counter() - started


def line_for(name: str, figures: Figures) -> str:
    shown = [
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in figures.items()
        if key != "passed"
    ]
    return f"{'ok' if figures['passed'] else 'FAILED':7}{name:48}{' '.join(shown)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda", help="on the CPU, it compares the two caches")
    parser.add_argument("--tiny", action="store_true", help="time small models too, for a run of seconds")
    parser.add_argument("--out", type=Path, default="check_gpu.json", help="where the figures go")
    arguments = parser.parse_args()
    try:
        device = hardware.pick_device(arguments.device)
    except UserError as error:
        sys.exit(str(error))
    transformers.utils.logging.disable_progress_bar()
    warnings.filterwarnings("error", ".*(cannot use the cache|does not serve)")  # a fallback would be timed instead
    started, results = time.monotonic(), {}
    report = {"device": hardware.describe(device), "torch": torch.__version__, "transformers": transformers.__version__}
    report |= {"tiny": arguments.tiny, "passed": False, "checks": results}
    with tempfile.TemporaryDirectory() as scratch:
        checks = all_checks(Path(scratch), device, arguments.tiny)
        for name, figures in run_all(checks, started + SECONDS_TO_START_CHECKS):
            print(line_for(name, figures), flush=True)
            results[name] = figures
            arguments.out.write_text(json.dumps(report, indent=2))  # so that a killed run leaves its figures
    failed = [name for name, figures in results.items() if not figures["passed"]]
    report |= {"passed": not failed, "seconds": time.monotonic() - started, **hardware.peak_memory(device)}
    arguments.out.write_text(json.dumps(report, indent=2))
    print(f"\n{len(results) - len(failed)} of {len(results)} checks passed. The figures are in {arguments.out}.")
    sys.exit(f"FAILED: {'; '.join(failed)}" if failed else None)


if __name__ == "__main__":
    main()
