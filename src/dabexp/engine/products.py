"""Two operations on vocabulary-sized tensors that torch's plain forms make needlessly slow on a CPU."""

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

_BLOCK = 16


@torch.enable_grad()
def row_dots(table: Tensor, ids: Tensor, vectors: Tensor, starts: Tensor | None = None) -> Tensor:
    """table[ids[i, j]] . vectors[i], with no copy of those rows. Ragged `ids` are flat, and list i begins at starts[i].

    It is the gradient of a weighted sum of the rows in its weights, for which torch has a kernel.
    """
    weights = table.new_zeros(ids.shape, requires_grad=True)
    sums = embedding_bag(ids, table, starts, mode="sum", per_sample_weights=weights)
    return torch.autograd.grad(sums, weights, vectors)[0]


def top_k(values: Tensor, k: int) -> tuple[Tensor, Tensor]:  # [..., size] -> values and ids [..., k], largest first
    """The k largest values lie in the k blocks with the largest maxima, and maxima are quick to find."""
    size = values.shape[-1]
    blocks = size // _BLOCK
    if values.device.type != "cpu" or blocks < 4 * k:
        largest, ids = values.topk(min(k, size))
        return largest, ids
    maxima = values[..., : _BLOCK * blocks].unflatten(-1, (_BLOCK, blocks)).amax(-2)
    members = maxima.topk(k, sorted=False).indices[..., None] + blocks * torch.arange(_BLOCK)
    rest = torch.arange(_BLOCK * blocks, size).expand(*values.shape[:-1], -1)
    ids = torch.cat([members.flatten(-2), rest], dim=-1)
    largest, ranks = values.gather(-1, ids).topk(k)
    return largest, ids.gather(-1, ranks)
