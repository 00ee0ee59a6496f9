"""Attention for short texts on a CPU, where torch's fused kernel spends most of its time setting up."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import eager_mask

from dabexp.engine.products import row_dots

SHORT_ATTENTION = "dabexp_short"
PADDING = 0  # the slot that stands before a short prompt
_LONG_ROW = 128  # tokens, past which a row's keys are worth a copy and a call of their own
_CACHED_NUMBERS = 2**20  # a temporary this small stays in the CPU's cache


class Paths(NamedTuple):
    """Which slots of the KV pool hold each row's tokens."""

    shared: slice  # the slots of a prefix that every row has
    unshared: Tensor  # [rows, all - shared], each row's other slots
    columns: Tensor  # [rows, all], the position in its row of each shared slot, and then of each other one
    unpadded: Sequence[Tensor] = ()  # only where rows are long: each row's slots without its padding

    @classmethod
    def around(cls, shared: slice, slots: Tensor) -> "Paths":  # slots: [rows, all]
        """Splits the rows' slots into `shared` and the rest. If some row lacks that prefix, none is shared."""
        if slots.shape[1] > _LONG_ROW:
            paddings = (slots == PADDING).sum(1).tolist()
            return cls(shared, slots, slots, [row[padding:] for row, padding in zip(slots, paddings, strict=True)])
        is_unshared = (slots < shared.start) | (slots >= shared.stop)
        shared_length = shared.stop - shared.start
        if bool((is_unshared.sum(1) != slots.shape[1] - shared_length).any()):
            return cls.around(slice(0, 0), slots)
        columns = is_unshared.byte().argsort(stable=True)
        return cls(shared, slots.gather(1, columns[:, shared_length:]), columns)


def _attend(
    module: Any,
    query: Tensor,  # [rows, heads, new, d]
    key: Tensor,  # [rows, key heads, all, d]; with `paths`, a pool [slots, key heads, d]
    value: Tensor,
    attention_mask: Tensor | None,  # [rows, 1, new, all], to be added
    scaling: float | None = None,
    paths: Paths | None = None,
    **unused: Any,
) -> tuple[Tensor, None]:  # [rows, new, heads, d]
    scale, group = scaling or query.shape[-1] ** -0.5, query.shape[1] // key.shape[1]
    if paths is not None:
        attend = _row_by_row if paths.unpadded else _from_pool
        return attend(query * scale, key, value, attention_mask, paths), None
    if group > 1:
        key, value = key.repeat_interleave(group, 1), value.repeat_interleave(group, 1)
    if not query.requires_grad and query.shape[2] > 1:
        return scaled_dot_product_attention(query, key, value, attention_mask, scale=scale).transpose(1, 2), None
    return (_weights((query * scale) @ key.mT, attention_mask) @ value).transpose(1, 2), None


def _row_by_row(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, paths: Paths) -> Tensor:
    """One new token for each row. The heads that share a key are one call, so it is read once.

    A plain product in bf16 would compile a kernel for each new length, which takes ten times as long as the call.
    """
    rows, heads, _, head_size = query.shape
    queries = query.reshape(rows, 1, keys.shape[1], -1, head_size)  # [rows, 1, key heads, group, d]
    outputs = []
    for row, (row_query, slots) in enumerate(zip(queries, paths.unpadded, strict=True)):
        row_mask = None if mask is None else mask[row : row + 1, :, :, -len(slots) :]
        key, value = (pool.index_select(0, slots).transpose(0, 1)[None] for pool in (keys, values))
        outputs.append(scaled_dot_product_attention(row_query, key, value, row_mask, scale=1.0))
    return torch.stack(outputs).view(rows, 1, heads, head_size)


def _from_pool(query: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, paths: Paths) -> Tensor:
    """One new token for each row, read from the pool with no copy. The shared prefix is one product for all rows."""
    rows, heads, _, head_size = query.shape
    key_heads = keys.shape[1]
    group = heads // key_heads
    query = query.reshape(rows, key_heads, group, head_size)
    shared_length = paths.shared.stop - paths.shared.start
    # [rows x heads, unshared]: what each head reads of a pool that is flattened to [slots x key heads, d]
    indices = (paths.unshared[:, None] * key_heads + (torch.arange(heads) // group)[:, None]).flatten(0, 1)

    scores = _unshared_scores(query, keys, paths.unshared, indices)
    if shared_length:
        shared_scores = torch.einsum("rkgd,skd->rkgs", query, keys[paths.shared]).flatten(1, 2)
        scores = torch.cat([shared_scores, scores], dim=2)
        mask = None if mask is None else mask.expand(rows, -1, -1, -1).gather(3, paths.columns[:, None, None])
    weights = _weights(scores[:, :, None], mask).view(rows, key_heads, group, -1)

    unshared_weights = weights[..., shared_length:].flatten(0, 2)
    output = embedding_bag(indices, values.flatten(0, 1), mode="sum", per_sample_weights=unshared_weights)
    output = output.view_as(query)
    if shared_length:
        output += torch.einsum("rkgs,skd->rkgd", weights[..., :shared_length], values[paths.shared])
    return output.view(rows, 1, heads, head_size)


def _unshared_scores(query: Tensor, keys: Tensor, slots: Tensor, indices: Tensor) -> Tensor:  # -> [rows, heads, slots]
    rows, key_heads, group, head_size = query.shape
    heads = key_heads * group
    rows_at_once = _CACHED_NUMBERS // (slots.shape[1] * heads * head_size)
    if keys.dtype == torch.float32 and rows > rows_at_once:  # the kernel of row_dots is slow to start, and in bf16
        return row_dots(keys.flatten(0, 1), indices, query.view(-1, head_size)).view(rows, heads, -1)
    parts = zip(slots.split(rows_at_once or 1), query.split(rows_at_once or 1), strict=True)
    return torch.cat([_gathered_scores(part_query, keys, part_slots) for part_slots, part_query in parts])


def _gathered_scores(query: Tensor, keys: Tensor, slots: Tensor) -> Tensor:  # -> [rows, heads, slots]
    gathered = keys.index_select(0, slots.flatten()).view(*slots.shape, keys.shape[1], 1, -1)
    return (gathered * query[:, None]).sum(-1).flatten(2).mT


def _weights(scores: Tensor, mask: Tensor | None) -> Tensor:
    return (scores if mask is None else scores + mask).softmax(-1)


AttentionInterface.register(SHORT_ATTENTION, _attend)
AttentionMaskInterface.register(SHORT_ATTENTION, eager_mask)
