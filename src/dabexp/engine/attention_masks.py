"""Finished attention masks, for the passes whose keys are not simply each row's tokens in order."""

from collections.abc import Callable

import torch
from torch import Tensor

from dabexp.engine.language_model import LanguageModel

_FULL, _SLIDING = "full_attention", "sliding_attention"
# Windows that a family applies by itself, by a key's place in the cache. They are too long for a probe to meet.
_OTHER_WINDOWS = ("attention_chunk_size", "window_size")


def may_take_masks(lm: LanguageModel) -> bool:
    """False for what a probe of a few tokens would not show to be wrong."""
    kernel = lm.config._attn_implementation
    has_other_windows = any(getattr(lm.config, name, None) for name in _OTHER_WINDOWS)
    return "flash" not in kernel and "flex" not in kernel and not has_other_windows


def finished_mask(lm: LanguageModel, visible: Callable[[int | None], Tensor]) -> Tensor | dict[str, Tensor]:
    """What the model takes as `attention_mask` and uses as it is: one mask, or one for each kind of layer.

    `visible(window)` [rows, 1, queries, keys] marks the keys among a query's last `window` tokens, or all of them.
    """

    def additive(window: int | None) -> Tensor:
        marked = visible(window)
        return torch.zeros_like(marked, dtype=lm.dtype).masked_fill_(~marked, -torch.inf)

    window, layer_types = getattr(lm.config, "sliding_window", None), getattr(lm.config, "layer_types", None)
    if not layer_types:
        return additive(window or None)
    return {_FULL: additive(None), _SLIDING: additive(window)} if _SLIDING in layer_types else additive(None)
