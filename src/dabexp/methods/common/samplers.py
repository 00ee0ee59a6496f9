"""Ordinary ways to turn logits into a token."""

import math
from functools import partial, reduce

import torch
from torch import Tensor

from dabexp.constraints import Constraint
from dabexp.constraints.masks import Masks, Progress
from dabexp.constraints.start import first_matcher
from dabexp.constraints.strictness import strict
from dabexp.engine import Chains, Engine, NextLogits, Prefix
from dabexp.engine.engine import Choose
from dabexp.errors import require, require_positive, require_range


def greedy(position: int, logits: NextLogits) -> Tensor:
    return logits.values.argmax(-1)[logits.row]


def check_sampling(temperature: float, top_k: int | None, top_p: float, min_p: float | None = None) -> None:
    require_positive("method.temperature", temperature)
    require_positive("method.top_p", top_p)
    require_range("method.top_p", top_p, 0, 1)
    if top_k is not None:
        require_range("method.top_k", top_k, 1)
    if min_p is not None:
        require_range("method.min_p", min_p, 0, 1)


def likeliest(
    logits: NextLogits, top_k: int | None, min_p: float | None, temperature: float = 1.0, top_p: float = 1.0
) -> tuple[Tensor, Tensor]:
    """The top logits over the temperature, and their ids: [chains, k] each. A token that is cut has -inf.

    `min_p` is of the model's own probabilities, as in `search`. The nucleus is of tempered ones, as in transformers.
    """
    values, ids = logits.top(top_k or logits.values.shape[1])
    if min_p:
        values = values.masked_fill(values < values[:, :1] + math.log(min_p), -torch.inf)
    values = values / temperature
    if top_p < 1:
        probabilities = values.softmax(-1)
        values = values.masked_fill(probabilities.cumsum(-1) - probabilities >= top_p, -torch.inf)
    return values, ids


def sampler(
    chains: Chains, attempt: int, temperature: float, top_k: int | None, top_p: float, min_p: float | None = None
) -> Choose:
    """Each `attempt` has its own noise."""

    def choose(position: int, logits: NextLogits) -> Tensor:
        return chains.draw(*likeliest(logits, top_k, min_p, temperature, top_p), "sample", attempt, position)

    return choose


class ChainMasks:
    """Each chain's place in the rules. As in the libraries of grammars, no token is ever taken back."""

    def __init__(self, engine: Engine, constraint: Constraint, chains: Chains, top_k: int | None) -> None:
        require(engine.vocabulary.end_tokens, "method.masked needs a model with an end-of-text token.")
        self._engine, self._masks = engine, Masks(engine.vocabulary, engine.vocabulary.end_tokens, top_k)
        self._roots = [engine.prefix(chain.context) for chain in chains]
        self._rows = [Progress(strict(first_matcher(engine, constraint, chain))) for chain in chains]

    @property
    def are_writing(self) -> list[bool]:
        """For each chain, whether it has neither ended nor broken a rule."""
        return [progress.matcher is not None for progress in self._rows]

    def allowed(self, logits: NextLogits) -> NextLogits:
        look_aheads = [partial(self._look_ahead, root) for root in self._roots]
        rows = list(map(self._masks.masked, self._rows, logits.per_chain().cpu(), look_aheads))
        device = logits.row.device
        return NextLogits(
            torch.stack(rows).to(device), logits.norms[logits.row], torch.arange(len(rows), device=device)
        )

    def _look_ahead(self, root: Prefix, tokens: tuple[int, ...]) -> Tensor:  # -> [vocabulary]
        if len(tokens) >= self._engine.length:  # no token can follow
            return torch.zeros(self._engine.vocabulary_size)
        return self._engine.predict([reduce(Prefix.then, tokens, root)])[0].softmax(-1).cpu()

    def advance(self, tokens: Tensor) -> None:  # [chains]
        self._rows = list(map(self._masks.advance, self._rows, tokens.tolist()))

    def select(self, rows: Tensor) -> None:
        numbers = rows.tolist()
        self._rows, self._roots = [self._rows[row] for row in numbers], [self._roots[row] for row in numbers]


def under_masks(choose: Choose, engine: Engine, constraint: Constraint, chains: Chains, top_k: int | None) -> Choose:
    """`choose`, among the tokens that the rules take."""
    masks = ChainMasks(engine, constraint, chains, top_k)

    def masked(position: int, logits: NextLogits) -> Tensor:
        tokens = choose(position, masks.allowed(logits))
        masks.advance(tokens)
        return tokens

    return masked
