"""Times replies under a JSON schema: a token beside one of transformers' `generate`, and the growth with the keys.

Each figure is a median, and the two sides take turns. The first call of each side is not timed.
"""

import argparse
import json
import statistics

import torch
import transformers
from replies import RECORDS, SCHEMA, Plain, timed

import dabexp
from dabexp import constraints as c
from dabexp.cli.allocator import tune_memory
from dabexp.engine.hardware import describe

FEW_KEYS, MANY_KEYS = 10, 100
_TOKENS_PER_KEY = 30  # room for a key, its value and any white space


def token_time(name: str, runs: int) -> dict[str, float]:
    """For each token that is returned, so the drafts that were dropped count against dabexp. Both read the prompt."""
    model, plain = dabexp.Model.load(name, "cpu", "fp32"), Plain(name)
    ours, theirs = [], []
    for prompt in RECORDS[: runs + 1]:
        seconds, reply = timed(model.write, prompt, c.json(SCHEMA), seed=0)
        tokens = reply.usage.completion_tokens + 1  # with the end
        ours.append(seconds / tokens)
        theirs.append(timed(plain.continued, reply.read, tokens)[0] / tokens)
    ratios = [mine / other for mine, other in zip(ours[1:], theirs[1:], strict=True)]
    return {
        "token_ms": 1000 * statistics.median(ours[1:]),
        "generate_token_ms": 1000 * statistics.median(theirs[1:]),
        "token_vs_generate": statistics.median(ratios),
    }


def key_growth(runs: int) -> dict[str, float]:
    """A random model is refused at nearly every token, which is the most work that a schema can make."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_embd=32, n_layer=2, n_head=2, n_positions=MANY_KEYS * _TOKENS_PER_KEY + 8)
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    model = dabexp.Model(transformers.GPT2LMHeadModel(config).eval(), tokenizer)
    seconds: dict[int, list[float]] = {FEW_KEYS: [], MANY_KEYS: []}
    for seed in range(runs + 1):
        for keys, times in seconds.items():
            times.append(timed(_write_object, model, keys, seed)[0])
    few, many = (statistics.median(times[1:]) for times in seconds.values())
    return {"few_keys_seconds": few, "many_keys_seconds": many, "ten_times_the_keys": many / few}


def _write_object(model: dabexp.Model, keys: int, seed: int) -> None:
    """The keys are new for each seed, so that compiling the schema is timed too."""
    properties = {f"field_{seed}_{100 + number}": {"type": "boolean"} for number in range(keys)}
    schema = {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}
    if model.write("Hi", c.json(schema), seed=seed, max_tokens=keys * _TOKENS_PER_KEY).parsed is None:
        raise SystemExit(f"The object of {keys} keys was not finished, so its time would mean nothing.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("figure", choices=["token", "keys"])
    parser.add_argument("--model", default="ibm-granite/granite-4.0-350m", help="for token: a Hub id or a folder")
    parser.add_argument("--runs", type=int, default=5, choices=range(1, len(RECORDS)), metavar="N")
    arguments = parser.parse_args()
    tune_memory()
    figures = token_time(arguments.model, arguments.runs) if arguments.figure == "token" else key_growth(arguments.runs)
    machine = {"device": describe(torch.device("cpu")), "threads": torch.get_num_threads()}
    print(json.dumps(machine | {name: round(value, 3) for name, value in figures.items()}))


if __name__ == "__main__":
    main()
