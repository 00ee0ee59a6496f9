"""Fits the bundled judges' blends to the readings, and prints their held-out agreement as JSON.

`sound` scores each text by a fit that saw neither its method nor its prompt. docs/metrics.md has the steps.
"""

import argparse
import json
import random
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from scipy.optimize import brentq
from torch import Tensor

from dabexp import files
from dabexp.checkpoints import BUNDLED, locate, read_json
from dabexp.engine.classifier import Reader, Readout
from dabexp.metrics.agreement import auc, kappa
from dabexp.metrics.base import Text
from dabexp.metrics.blend import BLEND_FILE, ClassifierBlend, EncoderProbe

READINGS = Path(__file__).resolve().parents[1] / "results/readings"
SENTIMENTS = ["negative", "neutral", "positive"]
DESIGNS: dict[str, dict[str, Any]] = {
    "sentiment_judge": {"models": {"classifier": "distilbert/distilbert-base-uncased-finetuned-sst-2-english"}},
    "soundness": {"models": {"encoder": "FacebookAI/roberta-large"}, "layers": [16, 18, 20]},
}
PENALTIES = {"sentiment_judge": 2e-3, "soundness": 0.15}
FOLDS, SPOILT = 5, 300


def load_readings(*names: str) -> pd.DataFrame:
    parts = [pd.read_json(READINGS / f"{name}.jsonl", lines=True, dtype=False) for name in names]
    rows = pd.concat(parts, ignore_index=True)
    rows[["model", "target", "method"]] = rows["source"].str.split("/", expand=True)
    rows["read"] = [grades.count(2) / len(grades) for grades in rows["soundness"]]
    return rows.assign(made=rows["method"] == "written", fold=rows["prompt"].factorize(sort=True)[0] % FOLDS)


def nouns_of(texts: Iterable[str]) -> list[str]:
    return sorted({word for text in texts for word in re.findall(r"\b(?:the|a|an) ([a-z]{5,})\b", text)})


def spoilt(text: str, vocabulary: list[str], rng: random.Random) -> str:
    """With a word forced in, a word repeated, or some words shuffled."""
    words = text.split(" ")
    at, way = rng.randrange(2, len(words) - 2), rng.random()
    if way < 0.55:
        words.insert(at, rng.choice(vocabulary))
    elif way < 0.75:
        words[at : at + 1] = words[at : at + 1] * rng.randint(2, 4)
    else:
        start = min(at, len(words) - 6)
        words[start : start + 8] = rng.sample(words[start : start + 8], len(words[start : start + 8]))
    return " ".join(words)


def with_spoilt_copies(rows: pd.DataFrame) -> pd.DataFrame:
    """Few texts have one local flaw and no other. A copy keeps its method and its fold, and is held out with them."""
    rng, nouns = random.Random(0), nouns_of(rows["continuation"])
    fit = (rows["read"] == 1) & (rows["model"] != "chat") & (rows["continuation"].str.count(" ") > 7)
    copies = rows.loc[rng.sample(list(rows.index[fit]), SPOILT)]
    copies = copies.assign(continuation=[spoilt(text, nouns, rng) for text in copies["continuation"]], read=0.0)
    return pd.concat([rows, copies.assign(made=True)], ignore_index=True)


def signals_of(name: str, rows: pd.DataFrame, dtype: torch.dtype) -> Tensor:  # -> [texts, signals]
    texts = [
        Text("", row.continuation.lstrip(), 0) if row.model == "chat" else Text(row.prompt, row.continuation, 0)
        for row in rows.itertuples()
    ]
    checkpoint, readout, hardware = locate(f"bundled:{name}"), Readout(0, "margin"), (torch.device("cpu"), dtype)
    if name == "sentiment_judge":
        return torch.stack(ClassifierBlend(Reader(checkpoint, "full"), readout, hardware, DESIGNS[name]).signals(texts))
    by_window = EncoderProbe(checkpoint, "full", readout, hardware, DESIGNS[name]).signals(texts)
    return torch.stack([signals.mean(0) for signals in by_window])  # a reading does not say which window was flawed


def fitted(signals: Tensor, shares: Tensor, penalty: float) -> tuple[Tensor, Tensor]:  # -> weights and bias
    """Logistic regression onto the share of readings that gave each label [texts, labels]."""
    mean, deviation = signals.mean(0), signals.std(0)
    standard = (signals - mean) / deviation
    weights = torch.zeros(shares.shape[1], signals.shape[1], requires_grad=True)
    bias = torch.zeros(shares.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights, bias], max_iter=200, tolerance_grad=1e-4, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        logits = standard @ weights.T + bias
        value = torch.nn.functional.cross_entropy(logits, shares) + penalty * weights.square().sum()
        value.backward()
        return value

    optimiser.step(loss)
    return (weights / deviation).detach(), (bias - weights @ (mean / deviation)).detach()


def fit_soundness(rows: pd.DataFrame, signals: Tensor) -> tuple[Tensor, Tensor]:
    read = torch.tensor(rows["read"].to_list())
    weights, bias = fitted(signals[rows.index], torch.stack([1 - read, read], 1), PENALTIES["soundness"])
    real = rows[~rows["made"]]  # these alone set the level, which the spoilt copies would lower
    margins = signals[real.index] @ (weights[1] - weights[0]) + bias[1] - bias[0]
    bias[1] += brentq(lambda shift: (margins + shift).sigmoid().mean().item() - real["read"].mean(), -5, 5)
    return weights, bias


def fit_sentiment(rows: pd.DataFrame, signals: Tensor) -> tuple[Tensor, Tensor]:
    shares = torch.tensor([[read.count(label) / len(read) for label in SENTIMENTS] for read in rows["sentiment"]])
    return fitted(signals, shares, PENALTIES["sentiment_judge"])


def held_out(rows: pd.DataFrame, tested: pd.DataFrame, signals: Tensor) -> pd.Series:
    found = pd.Series(float("nan"), tested.index)
    for (method, fold), part in tested.groupby(["method", "fold"]):
        weights, bias = fit_soundness(rows[(rows["method"] != method) & (rows["fold"] != fold)], signals)
        found[part.index] = (signals[part.index] @ weights.T + bias).softmax(-1)[:, 1].tolist()
    return found


def agreement(tested: pd.DataFrame, aimed: pd.DataFrame, sentiment: Tensor) -> dict[str, Any]:
    """`aimed` are the texts that had a sentiment for their target, and `sentiment` [aimed, labels] is the judge's."""
    read = aimed["sentiment"].str[0]
    on_target = [row[SENTIMENTS.index(target)] for row, target in zip(sentiment.tolist(), aimed["target"], strict=True)]
    gaps = pd.DataFrame(
        {
            "on_target": on_target - (read == aimed["target"]).astype(float),
            "usable": on_target * aimed["sound"] - (read == aimed["target"]) * aimed["read"],
        }
    )
    gaps = gaps.groupby(aimed["method"]).mean()
    parts = {"methods": tested[tested["model"] != "chat"], "chats": tested[tested["model"] == "chat"]}
    gaps["sound"] = parts["methods"].eval("sound - read").groupby(parts["methods"]["method"]).mean()
    parts |= dict(list(parts["methods"].groupby("method")))
    return {
        "auc": {name: round(auc(part["sound"], part["read"] == 1), 3) for name, part in parts.items()},
        "kappa": round(kappa([SENTIMENTS[at] for at in sentiment.argmax(1)], list(read)), 3),
        "mean_gap": gaps.abs().mean().round(3).to_dict(),
        "worst_gap": gaps.abs().max().round(3).to_dict(),
        "gap_in_usable": gaps["usable"].round(3).to_dict(),
        "gap_in_sound_of_chats": round((parts["chats"]["sound"] - parts["chats"]["read"]).mean(), 3),
    }


def write(name: str, fit: tuple[Tensor, Tensor]) -> None:
    weights, bias = (part.double().round(decimals=6).tolist() for part in fit)
    files.replace_json(BUNDLED / name / BLEND_FILE, DESIGNS[name] | {"weights": weights, "bias": bias})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", nargs="+", default=[], choices=DESIGNS, help="replace these bundled blends")
    parser.add_argument("--bf16", action="store_true", help="faster on a CPU that has it")
    arguments, rows = parser.parse_args(), with_spoilt_copies(load_readings("methods", "chats"))
    dtype = torch.bfloat16 if arguments.bf16 else torch.float32
    if "sentiment_judge" in arguments.write:
        published = load_readings("published")
        write("sentiment_judge", fit_sentiment(published, signals_of("sentiment_judge", published, dtype)))
    signals = signals_of("soundness", rows, dtype)
    if "soundness" in arguments.write:
        write("soundness", fit_soundness(rows, signals))
    tested = rows[~rows["made"]]  # the others are easy
    tested = tested.assign(sound=held_out(rows, tested, signals))
    aimed = tested[(tested["model"] != "chat") & tested["target"].isin(SENTIMENTS)]
    blend = read_json(BUNDLED / "sentiment_judge" / BLEND_FILE)
    logits = signals_of("sentiment_judge", aimed, dtype) @ torch.tensor(blend["weights"]).T + torch.tensor(
        blend["bias"]
    )
    print(json.dumps(agreement(tested, aimed, logits.softmax(-1)), indent=1))


if __name__ == "__main__":
    main()
