"""How a probe tries another way to run a model, and compares the logits with the true ones."""

from collections.abc import Callable

import torch
from torch import Tensor

from dabexp.engine.hardware import is_out_of_memory
from dabexp.engine.language_model import LanguageModel


def attempt(compute: Callable[[], Tensor]) -> Tensor | None:
    """None if the model cannot do it."""
    try:
        return compute()
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
        if is_out_of_memory(error):  # it says nothing of the model, and must not be remembered
            raise
        return None


def relative_error(found: Tensor, expected: Tensor, order: float = torch.inf) -> float:
    """Both may forbid a token with -inf."""
    if found.shape != expected.shape:
        return torch.inf
    difference = torch.where(found == expected, 0, found - expected)
    return (difference.norm(order) / expected.nan_to_num(neginf=0).norm(order).clamp_min(1e-12)).item()


def is_close(lm: LanguageModel, found: Tensor | None, expected: Tensor | None) -> bool:
    tolerance = 1e-3 if lm.precision.itemsize >= 4 else 0.1
    return found is not None and expected is not None and relative_error(found, expected, 2) <= tolerance
