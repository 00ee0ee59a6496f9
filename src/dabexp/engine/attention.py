"""Attention for short texts on a CPU, where torch's fused kernel spends most of its time setting up."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

SHORT_ATTENTION = "dabexp_short"


def _attend(
    module: Any,
    query: Tensor,  # [rows, heads, new, d]
    key: Tensor,  # [rows, key heads, all, d]; with `paths`, a pool [slots, key heads, d]
    value: Tensor,
    attention_mask: Tensor | None,  # [rows, 1, new, all], to be added
    scaling: float | None = None,
    paths: Tensor | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:  # [rows, new, heads, d]
    scale, group = scaling or query.shape[-1] ** -0.5, query.shape[1] // key.shape[1]
    if paths is not None:
        return _from_pool(query * scale, key, value, attention_mask, paths), None
    if group > 1:
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    if not query.requires_grad and query.shape[2] > 1:
        return scaled_dot_product_attention(query, key, value, attention_mask, scale=scale).transpose(1, 2), None
    return (_weights((query * scale) @ key.mT, attention_mask) @ value).transpose(1, 2), None


def _from_pool(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, paths: Tensor) -> Tensor:
    """One new token for each row, whose earlier tokens are in the slots `paths` [rows, all]."""
    (rows, heads, _, size), shared = query.shape, keys.shape[1]
    keys = keys.index_select(0, paths.flatten()).view(rows, -1, shared, 1, size)
    scores = (keys * query.reshape(rows, 1, shared, -1, size)).sum(-1).flatten(2).mT  # [rows, heads, all]
    places = paths[:, None] * shared + (torch.arange(heads) // (heads // shared))[:, None]
    weights = _weights(scores[:, :, None], mask).flatten(0, 2)
    mixed = embedding_bag(places.flatten(0, 1), values.flatten(0, 1), mode="sum", per_sample_weights=weights)
    return mixed.view(rows, 1, heads, size)


def _weights(scores: Tensor, mask: Tensor | None) -> Tensor:
    return (scores if mask is None else scores + mask).softmax(-1)


AttentionInterface.register(SHORT_ATTENTION, _attend)
AttentionMaskInterface.register(SHORT_ATTENTION, eager_mask)
