"""Trains a LoRA adapter that turns an encoder into a classifier."""

import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import peft
import torch
import transformers
from rich.progress import track
from safetensors.torch import save_file

from dabexp.checkpoints import Checkpoint, locate
from dabexp.console import err
from dabexp.engine.shared_embeddings import MAP_FILE, MappedEmbedding, embeddings_owner, shared_rows
from dabexp.engine.weights import load_config, quiet_loading
from dabexp.errors import require
from dabexp.experiment.config.training import RecipeConfig
from dabexp.experiment.train.data import Example, Split, batches_by_length, recased
from dabexp.metrics.agreement import auc

HELD_OUT_TOKENS = 256
MAP_RATE = 0.05  # of the learning rate: a map of embeddings starts fitted, and every token passes through it


def train_adapter(
    base: Checkpoint, recipe: RecipeConfig, examples: Split, folder: Path, device: torch.device, seed: int
) -> dict[str, float]:
    """Writes the adapter to `folder` and returns its held-out scores."""
    train, test = examples
    torch.manual_seed(seed)
    with quiet_loading(recipe.base):
        tokenizer = transformers.AutoTokenizer.from_pretrained((base.base or base).source)
        advice = "Take an encoder, such as RoBERTa."
        require(tokenizer.pad_token, f"recipe.base={recipe.base} has no padding token. {advice}")
        model = _with_lora(base, recipe)
    if recipe.embeddings:
        owner, table = locate(recipe.embeddings), model.get_input_embeddings().weight
        model.set_input_embeddings(MappedEmbedding(table, *shared_rows(owner, tokenizer)))
        model.config.embeddings_of = owner.source
    _fit(model.to(device), tokenizer, train, recipe, random.Random(seed))
    _save(model, recipe, folder)
    scores = _evaluate(model, tokenizer, test)
    if recipe.data.recase:
        scores["accuracy, recased"] = _evaluate(model, tokenizer, [recased(row) for row in test])["accuracy"]
    return scores


def _with_lora(base: Checkpoint, recipe: RecipeConfig) -> Any:
    # A folder's source is its full path, so that the adapter finds it from anywhere.
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        (base.base or base).source, id2label=dict(enumerate(recipe.labels)), dtype=torch.float32
    )
    if base.base:  # an adapter is trained further, with its own rank and layers
        labels = list(load_config(base).id2label.values())
        require(labels == recipe.labels, f"recipe.labels must be those of {base.name}: {', '.join(labels)}.")
        advice = "Start from the adapter that it was trained from."
        require(not embeddings_owner(base), f"{base.name} reads a language model's embeddings. {advice}")
        return peft.PeftModel.from_pretrained(model, base.source, is_trainable=True, torch_device="cpu").eval()
    depth = model.config.num_hidden_layers
    layers = "|".join(map(str, range(max(depth - recipe.top_layers, 0), depth)))
    linears = [name for name, module in model.named_modules() if isinstance(module, torch.nn.Linear)]
    lora = peft.LoraConfig(
        task_type="SEQ_CLS",
        r=recipe.rank,
        lora_alpha=2 * recipe.rank,
        target_modules=[name for name in linears if re.search(rf"\.({layers})\.", name)],
    )
    # eval() for good: over an epoch or two, dropout only costs time.
    return peft.get_peft_model(model, lora).eval()


def _fit(model: Any, tokenizer: Any, train: Sequence[Example], recipe: RecipeConfig, rng: random.Random) -> None:
    ids = tokenizer([row.text for row in train], truncation=True, max_length=recipe.max_tokens).input_ids
    lengths = [len(row) for row in ids]
    batches = [rows for _ in range(recipe.epochs) for rows in batches_by_length(lengths, recipe.batch_size, rng)]
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    maps = [parameter for parameter in model.get_input_embeddings().parameters() if parameter.requires_grad]
    others = [parameter for parameter in parameters if all(parameter is not mapped for mapped in maps)]
    groups: list[dict[str, Any]] = [{"params": others}, {"params": maps, "lr": MAP_RATE * recipe.learning_rate}]
    optimiser = torch.optim.AdamW(groups, lr=recipe.learning_rate)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, len(batches) // 10, len(batches))
    for rows in track(batches, "training", console=err):
        inputs = tokenizer.pad({"input_ids": [ids[row] for row in rows]}, return_tensors="pt").to(model.device)
        labels = torch.tensor([train[row].label for row in rows], device=model.device)
        with torch.autocast(model.device.type, torch.bfloat16, enabled=recipe.precision == "bf16"):
            logits = model(**inputs).logits
        torch.nn.functional.cross_entropy(logits.float(), labels).backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()


@torch.no_grad()
def _save(model: Any, recipe: RecipeConfig, folder: Path) -> None:
    """Stores fp16, and rounds the live weights too, so that the card scores what was stored."""
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.copy_(parameter.half())
    weights = {name: tensor.half().cpu() for name, tensor in peft.get_peft_model_state_dict(model).items()}
    save_file(weights, folder / "adapter_model.safetensors")
    if recipe.embeddings:
        save_file({"map": model.get_input_embeddings().map.half().cpu().contiguous()}, folder / MAP_FILE)
    model.peft_config["default"].save_pretrained(folder)
    model.config.to_json_file(folder / "config.json")  # holds the labels' names


@torch.no_grad()
def _evaluate(model: Any, tokenizer: Any, test: Sequence[Example]) -> dict[str, float]:
    test = sorted(test, key=lambda row: len(row.text))
    limit = min(HELD_OUT_TOKENS, tokenizer.model_max_length)
    logits = []
    for start in range(0, len(test), 16):
        texts = [row.text for row in test[start : start + 16]]
        inputs = tokenizer(texts, padding=True, truncation=True, max_length=limit, return_tensors="pt")
        logits.append(model(**inputs.to(model.device)).logits.cpu())
    return classification_scores(torch.cat(logits).numpy(), np.array([row.label for row in test]))


def classification_scores(logits: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    predicted = logits.argmax(-1)
    scores = {"accuracy": float(np.mean(predicted == labels))}
    if logits.shape[1] == 2:
        margin = logits[:, 1] - logits[:, 0]
        scores["AUC"] = auc(margin, labels == 1)
        scores["Matthews"] = float(np.corrcoef(predicted, labels)[0, 1]) if predicted.std() else 0.0
    return scores
