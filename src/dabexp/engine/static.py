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

from dabexp.engine.attention_masks import finished_mask, may_take_masks
from dabexp.engine.borrowed import hook_ids, kept_with_argument
from dabexp.engine.chains import Chains
from dabexp.engine.comparison import attempt, is_close
from dabexp.engine.decoders import Steer
from dabexp.engine.graphs import Graphs, waits_forbidden
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.prefix_tree import PADDING, PrefixTree

_PROBE_CONTEXT, _PROBE_TOKEN = (5, 6, 7, 8, 9, 10), 11


@kept_with_argument
def fits_static_cache(lm: LanguageModel) -> bool:
    """Whether a token step gives the logits of a plain forward pass, on one device and with no wait for the host."""
    on_one_device = len({weight.device for weight in lm.model.parameters()}) == 1
    if not on_one_device or not may_take_masks(lm) or _waits_for_host(lm.config):
        return False

    def after_step() -> Tensor:
        step = _probe_step(lm)
        step.run()
        return lm.logits(step.hidden[0], centred=False)

    expected = lm.plain_logits(torch.tensor([[*_PROBE_CONTEXT, _PROBE_TOKEN]], device=lm.device), 1)[0, 0]
    return is_close(lm, attempt(after_step), expected)


@kept_with_argument
def fits_graph(lm: LanguageModel) -> bool:
    """For a model on CUDA that fits the static cache. A graph replays kernels alone, so it would skip any hook."""

    def without_waiting() -> Tensor:
        step = _probe_step(lm)
        with waits_forbidden():
            step.run()
        return step.hidden

    return not any(map(hook_ids, lm.model.base_model.modules())) and attempt(without_waiting) is not None


def _probe_step(lm: LanguageModel) -> "TokenStep":
    tree = PrefixTree(lm, computed=lambda tokens: None)
    contexts = [_PROBE_CONTEXT, (*_PROBE_CONTEXT, 12, 13)]  # so that the first has padding before it
    tree.add(contexts)
    paths = tree.start(contexts)
    step = TokenStep(lm, len(paths), paths.shape[1] + 3, tree.heads, graph=False)
    step.load(tree, paths)
    step.tokens.fill_(_PROBE_TOKEN)
    return step


def _waits_for_host(config: Any) -> bool:
    """Routing to experts, and RoPE that rescales by length, read values on the host. A CUDA graph cannot."""
    rope = getattr(config, "rope_parameters", None) or {}
    return bool(getattr(config, "num_experts_per_tok", 0)) or rope.get("rope_type") in ("dynamic", "longrope")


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
        key_heads, head_size = heads
        zeros = partial(torch.zeros, device=lm.device)
        self.states = zeros(lm.config.num_hidden_layers, 2, rows, key_heads, width, head_size, dtype=lm.dtype)
        self.hidden = zeros(rows, lm.width, dtype=lm.dtype)
        self.visible = zeros(rows, width, dtype=torch.bool)  # the columns that hold a token of the row
        self.tokens = zeros(rows, 1, dtype=torch.long)
        self.column = zeros(1, dtype=torch.long)  # where the next token's key goes
        self._columns = torch.arange(width, device=lm.device)
        self._cache = Cache(layers=[_StaticLayer(states, self.column) for states in self.states])
        self._graphs = Graphs(lm.device) if graph else None

    def load(self, tree: PrefixTree, paths: Tensor) -> None:  # paths: [rows in use, longest context]
        """Starts the first rows from contexts that the tree has computed."""
        rows, filled = paths.shape
        for layer, states in enumerate(self.states):
            states[:, :rows, :, :filled] = torch.stack(tree.states(layer, paths))
        self.visible.zero_()[:rows, :filled] = paths != PADDING
        self.hidden[:rows] = tree.hidden(paths[:, -1])
        self.column.fill_(filled)

    def run(self) -> None:
        if self._graphs is None:
            self._compute()
        else:
            self._graphs.run(self._compute)

    @torch.no_grad()
    def _compute(self) -> None:
        positions = self.visible.sum(1, keepdim=True)
        self.visible.index_fill_(1, self.column, True)
        mask = finished_mask(self.lm, self._visible_within)
        self.hidden.copy_(self.lm.forward(self.tokens, mask, positions, self._cache)[:, 0])
        self.column.add_(1)

    def _visible_within(self, window: int | None) -> Tensor:  # -> [rows, 1, 1, width]
        visible = self.visible if window is None else self.visible & (self._columns > self.column - window)
        return visible[:, None, None]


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
        self._step = cache.step_for(self, self._rows)
        self._step.load(cache.tree, paths)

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
