"""A classifier that reads a language model's frozen embeddings through a linear map, as MuCoLA's does.

Its folder is an adapter's, with the map beside it. The language model's name is `embeddings_of` in its config.
"""

from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor

from dabexp.checkpoints import Checkpoint, locate
from dabexp.engine.weights import load_config, load_tokenizer, quiet_loading, require_causal
from dabexp.errors import require

MAP_FILE = "embedding_map.safetensors"


def embeddings_owner(classifier: Checkpoint) -> Checkpoint | None:
    """The language model whose embeddings it was trained on, if any."""
    name = classifier.base and getattr(load_config(classifier), "embeddings_of", None)
    return locate(name) if name else None


def stored_map(classifier: Checkpoint) -> Tensor:  # -> [model's width, classifier's width]
    path = Path(classifier.source, MAP_FILE)
    require(path.exists(), f"{classifier.name} lacks its {MAP_FILE}. Copy or train it again.")
    return load_file(path)["map"].float()


def shared_rows(owner: Checkpoint, tokenizer: Any) -> tuple[Tensor, Tensor]:
    """The classifier's ids [tokens] for the model's tokens, and the model's embeddings of them [tokens, width]."""
    require_causal(owner, "recipe.embeddings")
    source, known = load_tokenizer(owner), tokenizer.get_vocab()
    pieces = {token: piece for piece, token in source.get_vocab().items() if token not in source.added_tokens_decoder}
    require(
        known.keys() >= set(pieces.values()),
        f"The classifier does not spell with the tokens of {owner.name}, so it cannot read its embeddings. "
        "RoBERTa has GPT-2's.",
    )
    with quiet_loading(owner.name):
        table = transformers.AutoModel.from_pretrained(**owner.loader_arguments).get_input_embeddings().weight
    tokens = sorted(pieces)
    return torch.tensor([known[pieces[token]] for token in tokens]), table.detach()[tokens].float()


class MappedEmbedding(torch.nn.Module):
    """For training. Only the map learns, from the least-squares fit. Special tokens keep their rows."""

    def __init__(self, table: Tensor, ids: Tensor, rows: Tensor) -> None:  # the classifier's table, and `shared_rows`
        super().__init__()
        exact = rows.double()
        self.map = torch.nn.Parameter((torch.linalg.pinv(exact.T @ exact) @ (exact.T @ table[ids].double())).float())
        self.shared = torch.nn.Embedding.from_pretrained(
            rows.new_zeros(len(table), rows.shape[1]).index_copy(0, ids, rows)
        )
        self.unshared = torch.nn.Embedding.from_pretrained(table.index_fill(0, ids, 0))

    def forward(self, ids: Tensor) -> Tensor:
        with torch.autocast(ids.device.type, enabled=False):
            return self.shared(ids) @ self.map + self.unshared(ids)


@torch.no_grad()
def share_embeddings(model: Any, classifier: Checkpoint) -> None:
    """Folds a trained map into the loaded model's table, so that it runs as any classifier does."""
    if owner := embeddings_owner(classifier):
        ids, rows = shared_rows(owner, load_tokenizer(classifier))
        table = model.get_input_embeddings().weight
        table[ids.to(table.device)] = (rows @ stored_map(classifier)).to(table)
