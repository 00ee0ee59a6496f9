"""What the baselines that differentiate the language model have in common."""

from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor
from torch.nn.functional import cross_entropy

from dabexp.engine import Drafts, Engine
from dabexp.errors import require_range
from dabexp.methods.base import Method

# The released code takes means over its batch of 20. A constant keeps that scale, whatever the batch.
PAPER_BATCH = 20


@dataclass(kw_only=True)
class RelaxedMethod(Method):
    steps: int = 1

    uses: ClassVar = "gradients"
    combines: ClassVar[bool] = False
    vocabulary_rows: ClassVar[int] = 0  # vocabulary-sized tensors that it holds for each token

    def __post_init__(self) -> None:
        require_range("method.steps", self.steps, 1)

    def bytes_per_token(self, engine: Engine) -> int:
        lm = engine.lm
        activations = (20 + engine.length) * lm.config.num_hidden_layers * lm.width * lm.dtype.itemsize
        return activations + 4 * self.vocabulary_rows * lm.vocabulary_size

    def passes(self) -> tuple[float, float]:
        return 2 * self.steps, 2 * self.steps


def negative_log_likelihood(engine: Engine, drafts: Drafts, embeddings: Tensor) -> Tensor:  # -> [rows]
    """An embedding gets a gradient as an input to later positions, and as the target at its position."""
    hidden = engine.read(drafts.chains, embeddings)
    target_logits = engine.lm.logit_of(hidden.detach(), embeddings, drafts.tokens)[..., None]
    gradient_only = target_logits - target_logits.detach()
    logits = engine.logits(hidden).scatter_add(-1, drafts.tokens[..., None], gradient_only)
    return cross_entropy(logits.flatten(0, 1), drafts.tokens.flatten(), reduction="none").view_as(drafts.tokens).sum(1)
