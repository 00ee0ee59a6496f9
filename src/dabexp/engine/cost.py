"""What generation costs."""

from dataclasses import dataclass

from torch import Tensor

from dabexp.engine.decoders import Decoder


@dataclass
class Cost:
    lm_tokens: int = 0  # those really computed: a shared or remembered prefix counts once
    lm_backward_tokens: int = 0
    constraint_passes: int = 0  # texts through a classifier
    constraint_backward_passes: int = 0
    constraint_tokens: int = 0
    flops: int = 0  # of every model, as if nothing were shared between chains or remembered: no cache changes it

    def charge(self, weights: int, tokens: int, passes: int = 1) -> None:
        """A backward pass that reaches only the inputs costs as much as a forward one."""
        self.flops += 2 * weights * tokens * passes


class Metered:
    """A decoder that charges each row's token."""

    def __init__(self, decoder: Decoder, cost: Cost, weights: int) -> None:
        self._decoder, self._cost, self._weights = decoder, cost, weights
        self.logits, self.select = decoder.logits, decoder.select

    def advance(self, tokens: Tensor) -> None:
        self._decoder.advance(tokens)
        self._cost.charge(self._weights, len(tokens))
