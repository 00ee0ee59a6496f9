"""Decoding for a GPU: every tensor has a fixed shape and address, and no token step waits for the host.

A GPU finishes a token step sooner than Python can launch its kernels, so looking for shared prefixes on the
host would cost more than it saves. With nothing left to vary, the step can be captured as one CUDA graph.
"""

from collections.abc import Callable
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer

from dabexp.engine.chains import Chains
from dabexp.engine.decoders import Steer
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.prefix_tree import PADDING, PrefixTree
from dabexp.engine.weights import PLAIN_FAMILIES

_WARM_UP_STEPS = 3  # libraries allocate their workspaces at first use, which a capture forbids


def fits_static_cache(lm: LanguageModel) -> bool:
    """The step hands the model a finished mask, so the model must have no windows of its own."""
    plain = lm.config.model_type in PLAIN_FAMILIES and not getattr(lm.config, "sliding_window", None)
    takes_masks = "flash" not in lm.config._attn_implementation and "flex" not in lm.config._attn_implementation
    return plain and takes_masks and len({weight.device for weight in lm.model.parameters()}) == 1


class _StaticLayer(DynamicLayer):
    def __init__(self, states: Tensor, column: Tensor) -> None:  # [2, rows, heads, width, d], [1]
        super().__init__()
        self.states, self.column, self.is_initialized = states, column, True

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        keys, values = self.states
        return keys.index_copy_(2, self.column, key_states), values.index_copy_(2, self.column, value_states)

    def get_seq_length(self) -> int:
        return self.states.shape[3] - 1


class TokenStep:
    """Reads `tokens` and writes `hidden`. Rows that nobody uses are computed all the same."""

    def __init__(self, lm: LanguageModel, rows: int, width: int, heads: tuple[int, int], graph: bool) -> None:
        self.lm, self.rows, self.width = lm, rows, width
        shape, floats = (
            (lm.config.num_hidden_layers, 2, rows, heads[0], width, heads[1]),
            partial(torch.zeros, device=lm.device),
        )
        self.states = floats(shape, dtype=lm.dtype)
        self.hidden = floats(rows, lm.width, dtype=lm.dtype)
        self.visible = floats(rows, width, dtype=torch.bool)
        self.tokens = floats(rows, 1, dtype=torch.long)
        self.column = floats(1, dtype=torch.long)  # where the next token's key goes
        self._cache = Cache(layers=[_StaticLayer(states, self.column) for states in self.states])
        self.run: Callable[[], None] = self._captured() if graph else self._run

    @torch.no_grad()
    def _run(self) -> None:
        positions = self.visible.sum(1, keepdim=True)
        self.visible.index_fill_(1, self.column, True)
        mask = torch.zeros_like(self.visible, dtype=self.lm.dtype).masked_fill_(~self.visible, -torch.inf)
        self.hidden.copy_(self.lm.forward(self.tokens, mask[:, None, None], positions, self._cache)[:, 0])
        self.column.add_(1)

    def _captured(self) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.device(self.lm.device):
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(_WARM_UP_STEPS):
                    self._run()
                    self.column.zero_()
            torch.cuda.current_stream().wait_stream(side)
            with torch.cuda.graph(graph, stream=side):
                self._run()
        return graph.replay


class StaticCache:
    """Lends each living decoder a step. One step, and so one capture, serves while a batch's rows dwindle to half."""

    def __init__(self, tree: PrefixTree, length: int, graph: bool) -> None:
        self.tree, self._length, self._graph = tree, length, graph
        self._steps: list[TokenStep] = []
        self._lent: WeakKeyDictionary[object, TokenStep] = WeakKeyDictionary()

    def step_for(self, owner: object, rows: int) -> TokenStep:
        previous = self._lent.pop(owner, None)
        width = previous.width if previous else max(map(len, self.tree.roots)) + self._length
        taken = list(self._lent.values())
        fitting = [step for step in self._steps if step not in taken and rows <= step.rows < 2 * rows]
        step = next((step for step in fitting if step.width == width), None)
        if step is None:
            self._steps = taken  # frees the others before the next is allocated
            step = TokenStep(self.tree.lm, rows, width, self.tree.heads, self._graph)
            self._steps.append(step)
        self._lent[owner] = step
        return step


class StaticDecoder:
    """It takes at most `length` tokens."""

    def __init__(
        self, cache: StaticCache, chains: Chains, centred: bool, steer: Steer | None, count: Callable[[int], None]
    ) -> None:
        self._cache, self._centred, self._steer, self._count = cache, centred, steer, count
        paths = cache.tree.start([chain.context for chain in chains])
        self._rows, self._filled = paths.shape
        self._step = step = cache.step_for(self, self._rows)
        for layer, states in enumerate(step.states):
            states[:, : self._rows, :, : self._filled] = torch.stack(cache.tree.states(layer, paths))
        step.visible.zero_()[: self._rows, : self._filled] = paths != PADDING
        step.hidden[: self._rows] = cache.tree.hidden(paths[:, -1])
        step.column.fill_(self._filled)

    def logits(self) -> tuple[Tensor, Tensor]:
        hidden = self._step.hidden[: self._rows]
        logits = self._step.lm.logits(self._steer(hidden) if self._steer else hidden, self._centred)
        return logits, torch.arange(self._rows, device=logits.device)

    def advance(self, tokens: Tensor) -> None:
        if self._filled == self._step.width:  # on the device, it would be an assertion that ends the process
            raise IndexError("A decoder holds task.length new tokens.")
        self._step.tokens[: self._rows, 0] = tokens
        self._step.run()
        self._filled += 1
        self._count(self._step.rows)

    def select(self, rows: Tensor) -> None:
        old, self._rows = self._step, len(rows)
        self._step = new = self._cache.step_for(self, self._rows)
        for source, target in zip(old.states, new.states, strict=True):
            target[:, : self._rows] = source[:, rows]
        new.visible[: self._rows], new.hidden[: self._rows] = old.visible[rows], old.hidden[rows]
        new.column.fill_(self._filled)
