"""Times replies under rules beside transformers' `generate`. docs/performance.md has the method."""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers

import dabexp
from dabexp import constraints as c
from dabexp.records import Record
from dabexp.tasks import collie

SUBJECTS = collie.SUBJECTS[:16]
STORIES = [f"Write the opening of a story about {subject}." for subject in SUBJECTS]
RECORDS = [f"Describe {subject} in JSON, with a name, a year, a description and three tags." for subject in SUBJECTS]
OPENINGS = ["The book", "The city", "The horse", "The lake", "The painting", "The road", "The pizza"]
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "year": {"type": "integer"},
        "description": {"type": "string"},
        "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 3},
    },
    "required": ["name", "year", "description", "tags"],
    "additionalProperties": False,
}
_FEELINGS = "wonder awe peace calm unease dread purpose belonging excitement mystery".split()  # noqa: SIM905
_FRAMES = [
    f"{noun} of {{}}"
    for noun in (
        "a sense",
        "a feeling",
        "a wave",
        "an air",
        "a mix",
        "a symbol",
        "a place",
        "a world",
        "a testament",
        "a beacon",
    )
]
_FRAMES += [
    f"{verb} with {{}}" for verb in ("filled", "alive", "thick", "heavy", "buzzing", "brimming", "tinged", "bright")
]
CLICHES = [frame.format(feeling) for frame, feeling in product(_FRAMES, _FEELINGS)] + [
    *("couldn't help but", "once upon a time", "in the heart of", "as the sun", "a warm glow", "nestled", "bustling"),
    *("tapestry", "delve", "little did", "for the first time", "a deep breath", "the air was", "golden glow"),
    *("seemed to", "as far as the eye", "stood the test", "shiver down", "whispered secrets", "hustle and bustle"),
]


class Plain:
    """transformers' own sampling, in the same process."""

    def __init__(self, name: str) -> None:
        self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
        self.tokenizer.pad_token = self.tokenizer.eos_token

    def tokens(self, prompts: Sequence[str], length: int, at_least: int = 0) -> int:
        tokenizer, end = self.tokenizer, self.tokenizer.eos_token_id
        if tokenizer.chat_template:
            turns = [[{"role": "user", "content": prompt}] for prompt in prompts]
            prompts = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        inputs = tokenizer(list(prompts), padding=True, return_tensors="pt")
        options = {"max_new_tokens": length, "min_new_tokens": at_least, "pad_token_id": end}
        written = self.model.generate(**inputs, do_sample=True, temperature=0.6, **options)
        return int((written[:, inputs.input_ids.shape[1] :] != end).sum())

    def continued(self, text: str, length: int) -> None:
        """Exactly `length` tokens after a text that has its chat template already."""
        inputs = self.tokenizer(text, add_special_tokens=False, return_tensors="pt")
        options = {"max_new_tokens": length, "min_new_tokens": length, "pad_token_id": self.tokenizer.eos_token_id}
        self.model.generate(**inputs, do_sample=True, temperature=0.6, **options)


def timed(work: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - started, result


def second_write(name: str) -> dict[str, float]:
    """A whole call of 40 tokens under a classifier. The first call of each side is not timed."""
    model, plain = dabexp.Model.load(name, "cpu", "fp32"), Plain(name)
    gloomy = c.classifier("bundled:sentiment3", label="negative")
    turns = [
        (timed(model.write, prompt, gloomy, max_tokens=40, seed=0), timed(plain.tokens, [prompt], 40, 40)[0])
        for prompt in ["Hello", *OPENINGS]
    ][1:]
    ours = statistics.fmean(seconds for (seconds, _), _ in turns)
    theirs = statistics.fmean(seconds for _, seconds in turns)
    tokens = statistics.fmean(reply.usage.completion_tokens for (_, reply), _ in turns)
    return {
        "write_seconds": ours,
        "write_tokens": tokens,
        "generate_seconds": theirs,
        "write_vs_generate": ours / theirs,
    }


def first_draft(name: str, runs: int = 5) -> dict[str, float]:
    """A reply whose first draft keeps three rules, beside `generate` for as many tokens after the same prompt."""
    model, plain = dabexp.Model.load(name, "cpu", "fp32"), Plain(name)
    rules = c.forbid(["delve", "tapestry"]) & c.count("words", max=150) & c.keywords(["sea"])
    request = "Describe the sea in three sentences."
    # The first call of each side is not timed.
    seed = next(seed for seed in range(50) if not model.write(request, rules, seed=seed).usage.dropped_tokens)
    plain.tokens([request], 2)
    ours, theirs = [], []
    for _ in range(runs):
        seconds, reply = timed(model.write, request, rules, seed=seed)
        ours.append(seconds)
        theirs.append(timed(plain.continued, reply.read, reply.usage.completion_tokens + 1)[0])
    return {
        "first_draft_tokens": reply.usage.completion_tokens,
        "first_draft_seconds": statistics.median(ours),
        "first_draft_vs_generate": statistics.median(ours) / statistics.median(theirs),
    }


def _written(model: dabexp.Model, prompts: Sequence[Any], rule: Any, length: int) -> int:
    options: Any = {"chat": True, "samples": 1, "length": length, "repetition_penalty": 1.0, "batch_size": 16}
    return int(model.generate(prompts, rule, "search", **options)["tokens"].map(len).sum())


def _collie(path: Path) -> list[dict[str, Any]]:
    records = [Record(str(path), json.loads(line)) for line in path.read_text("utf-8").splitlines()[:16]]
    return [{"prompt": collie.request_of(row, at), "rules": collie.rules_of(row)} for at, row in enumerate(records)]


def under_rules(name: str, tasks: Path | None, length: int = 64) -> dict[str, float]:
    """The time for each token that is returned, over `generate`'s: for replies one by one, and for 16 at once."""
    model, plain, figures = dabexp.Model.load(name, "cpu", "fp32"), Plain(name), {}
    loads = {"bans": (STORIES, c.forbid(CLICHES), length, 2), "schema": (RECORDS, c.json(SCHEMA), 2 * length, 2)}
    loads |= {"collie": (_collie(tasks), None, 320, 4)} if tasks else {}
    plain.tokens(STORIES[:1], 2)
    for load, (prompts, rule, room, singles) in loads.items():
        _written(model, STORIES[:1], c.forbid(CLICHES), 2)
        for size, batches in ((1, [[prompt] for prompt in prompts[::3][:singles]]), (16, [prompts])):
            ours = [timed(_written, model, batch, rule, room) for batch in batches]
            texts = [[row if isinstance(row, str) else row["prompt"] for row in batch] for batch in batches]
            theirs = [timed(plain.tokens, batch, length) for batch in texts]
            rates = [sum(seconds for seconds, _ in side) / sum(tokens for _, tokens in side) for side in (ours, theirs)]
            figures |= {f"{load}_{size}_ms": 1000 * rates[0], f"{load}_{size}_vs_generate": rates[0] / rates[1]}
    return figures


def long_reply(name: str) -> dict[str, float]:
    """One stream of about 1,000 tokens: its first piece, and the time and memory that each half takes."""
    model, tokenizer = dabexp.Model.load(name, "cpu", "fp32"), transformers.AutoTokenizer.from_pretrained(name)
    rule, process = c.forbid(CLICHES) & c.count("words", 800), psutil.Process()
    model.write(STORIES[0], c.forbid(CLICHES), max_tokens=2)
    marks = [(0, time.perf_counter(), process.memory_info().rss)]
    for piece in model.stream("Write a long story about a harbour.", rule, max_tokens=1000, seed=0):
        marks.append((marks[-1][0] + len(tokenizer.tokenize(piece)), time.perf_counter(), process.memory_info().rss))
    middle = min(marks, key=lambda mark: abs(2 * mark[0] - marks[-1][0]))
    figures = {
        "tokens": marks[-1][0],
        "first_piece_tokens": marks[1][0],
        "first_piece_seconds": marks[1][1] - marks[0][1],
    }
    for half, start, end in (("first", marks[0], middle), ("second", middle, marks[-1])):
        figures[f"{half}_half_ms"] = 1000 * (end[1] - start[1]) / (end[0] - start[0])
        figures[f"{half}_half_mb"] = (end[2] - start[2]) / 1e6
    return figures
