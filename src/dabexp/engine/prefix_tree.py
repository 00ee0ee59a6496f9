"""A key/value cache in which every distinct prefix is computed and stored once.

Each token of each prefix owns one slot of a preallocated pool. A row is only a list of slots, so rows are
copied and dropped for free, and a prefix that two chains or two steps share costs one forward pass.
"""

from array import array
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from os.path import commonprefix
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers.cache_utils import Cache, DynamicLayer

from dabexp.engine.attention import PADDING, Paths
from dabexp.engine.attention_masks import finished_mask, may_take_masks
from dabexp.engine.borrowed import kept_with_argument
from dabexp.engine.chains import left_padded
from dabexp.engine.comparison import attempt, is_close
from dabexp.engine.graphs import Graphs
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.prefixes import Prefix

Tokens = tuple[int, ...]
_PREFILL_TOKENS = 2048
_MIN_SHARED_PREFIX = 5  # a shorter one saves less than its extra passes cost
_MIN_MERGED_LENGTH = 128  # tokens in a row, under which copying its keys costs less than finding the shared ones
_GRAPH_POOL_BLOCK = 1024  # slots by which a pool grows under graphs, as each growth ends them all
_GRAPH_ROW_BLOCK = 128  # slots to which a graph's rows are padded, so that one graph serves for that many tokens
_MAX_GRAPH_SLOTS = 16384  # in all rows. Past it, copying their keys takes longer than launching the kernels


class _Pool:
    """Named tensors [slots, ...], each allocated when first written."""

    def __init__(self, block: int) -> None:
        self.size, self._block = 1, block
        self.tensors: dict[Any, Tensor] = {}

    @property
    def capacity(self) -> int:
        """The slots of each tensor after its next write. While this stays the same, no tensor moves."""
        return self.size + -self.size % self._block

    def write(self, name: Any, slots: Tensor, values: Tensor) -> None:  # [rows, new], [rows, new, ...]
        held = self.tensors.get(name)
        if held is None or len(held) < self.size:
            self.tensors[name] = values.new_empty(self.capacity, *values.shape[2:])
            self.tensors[name][PADDING] = 0
            if held is not None:
                self.tensors[name][: len(held)] = held
        self.tensors[name][slots] = values


class _PooledLayer(DynamicLayer):
    """One layer of the pool, as transformers expects a cache.

    New states go to the slots `written` [rows, new], and attention gets a copy of those in `read` [rows, all].
    With `in_place` it gets the pool itself.
    """

    def __init__(self, pool: _Pool, index: int, written: Tensor, read: Tensor, in_place: bool) -> None:
        super().__init__()
        self.pool, self.index, self.written, self.read = pool, index, written, read
        self.in_place, self.is_initialized = in_place, True

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        return self._exchange("keys", key_states), self._exchange("values", value_states)

    def _exchange(self, kind: str, states: Tensor) -> Tensor:  # [rows, heads, new, d] -> [rows, heads, all, d]
        device = states.device  # `device_map` may spread the layers
        self.pool.write((kind, self.index), self.written.to(device), states.transpose(1, 2))
        held = self.pool.tensors[kind, self.index]
        return held if self.in_place else held[self.read.to(device)].transpose(1, 2)

    def get_seq_length(self) -> int:
        return self.read.shape[1] - self.written.shape[1]


@dataclass(slots=True, weakref_slot=True)
class _Entry:
    """A prefix's entry in the cache. Once it is freed, its slot keeps the states until another prefix needs it."""

    key: int  # a hash of the whole prefix
    path: "array[int]"  # its slots, and then those of a descendant that shares the array
    length: int
    order: int = 0  # rises with each entry made, so that the oldest slots are reused first
    idle: dict[int, tuple[int, int]] | None = None  # where its slot goes when it is freed; None for a context

    @property
    def slot(self) -> int:
        return self.path[self.length - 1]

    def __del__(self) -> None:
        if self.idle is not None:
            self.idle[self.key] = self.order, self.slot


class PrefixTree:
    def __init__(
        self, lm: LanguageModel, computed: Callable[[int], None], graph: bool = False, keeps_contexts: bool = True
    ) -> None:
        """`computed` is told of the tokens that go through the model. With `graph`, CUDA graphs run a token's pass.

        Without `keeps_contexts`, a context gives up its slots once no `Prefix` starts from it.
        """
        self.lm, self._count, self._pool = lm, computed, _Pool(_GRAPH_POOL_BLOCK if graph else 1)
        self._graphs, self._graphs_capacity = Graphs(lm.device) if graph else None, self._pool.capacity
        self.may_merge = lm.device.type != "cpu"  # see `_merged_pass`
        self.roots: dict[Tokens, list[int]] = {}
        self._keeps_contexts = keeps_contexts
        self._in_use = WeakValueDictionary[Tokens, _Entry]()  # the contexts that a `Prefix` starts from
        self._unshared: dict[Tokens, list[int]] = {}  # the slots that only one context holds
        self._vacated: list[int] = []  # by contexts, for later ones
        self._idle: OrderedDict[int, tuple[int, int]] = OrderedDict()  # freed entries: key -> (order, slot)
        self._free: list[int] = []  # never used
        self._reserved, self._order = 0, count()
        self._waiting: list[tuple[Tokens, int]] = []  # contexts to compute, and how many tokens of each are cached
        self._shared_slots = slice(0, 0)  # of the latest prefix that several contexts share

    @property
    def slots(self) -> int:
        return self._pool.size

    def add(self, contexts: Sequence[Tokens]) -> None:
        """Gives slots to new contexts. A prefix that they all have, such as a system prompt, is stored once."""
        new = sorted(set(contexts) - self.roots.keys(), key=len)
        shared = tuple(commonprefix([context[:-1] for context in new])) if len(new) > 1 else ()  # noqa: RUF071
        shared = shared if len(shared) >= _MIN_SHARED_PREFIX else ()
        if shared and shared not in self.roots:
            self._add(shared, (), reused=[])  # attention reads it as one slice
            self._shared_slots = slice(self._pool.size - len(shared), self._pool.size)
        self._unshared.pop(shared, None)
        for context in new:
            needed = len(context) - len(shared)
            reused, self._vacated = self._vacated[:needed], self._vacated[needed:]
            self._add(context, shared, reused)

    def _add(self, context: Tokens, shared: Tokens, reused: list[int]) -> None:
        first, self._pool.size = self._pool.size, self._pool.size + len(context) - len(shared) - len(reused)
        self._unshared[context] = [*reused, *range(first, self._pool.size)]
        self.roots[context] = [*self.roots.get(shared, ()), *self._unshared[context]]
        self._waiting.append((context, len(shared)))

    def _drop_unused_contexts(self) -> None:
        for context in [context for context in self._unshared if context not in self._in_use]:
            self._vacated += self._unshared.pop(context)
            del self.roots[context]

    def reserve(self, tokens: int) -> None:
        """Makes room for this many written tokens, so that the pool grows once."""
        extra = max(tokens - self._reserved, 0)
        self._free[:0] = reversed(range(self._pool.size, self._pool.size + extra))
        self._pool.size, self._reserved = self._pool.size + extra, self._reserved + extra
        for key, _ in sorted(self._idle.copy().items(), key=lambda idle: idle[1]):
            self._idle.move_to_end(key)

    def start(self, contexts: Sequence[Tokens]) -> Tensor:  # -> [rows, longest context], slots
        """Computes every context that was added, and returns the slots of these."""
        groups = defaultdict(list)  # padding may stand before a whole context, but not after a shared prefix
        for context, known in sorted(self._waiting, key=lambda waiting: len(waiting[0])):
            groups[known, known and len(context)].append(context)
        for (known, _), waiting in sorted(groups.items()):
            while waiting:
                rows = max(_PREFILL_TOKENS // len(waiting[-1]), 1)
                group, waiting = waiting[-rows:], waiting[:-rows]
                self._compute(left_padded(group, 0, self.lm.device)[:, known:], self._paths(group))
                self._count(sum(len(context) - known for context in group))
        self._waiting = []
        return self._paths(contexts)

    def predict(self, prefixes: Sequence[Prefix], centred: bool) -> Tensor:
        return self.lm.logits(self.read(prefixes), centred)

    def read(self, prefixes: Sequence[Prefix]) -> Tensor:  # -> [rows, width], final states
        """Each new token is a row of one pass, for a layer writes all the new keys before it reads any."""
        uncached = [prefix.since(lambda node: node.cache) for prefix in prefixes]  # each one's new nodes, oldest first
        ancestors = (
            nodes[0].parent or prefix if nodes else prefix for nodes, prefix in zip(uncached, prefixes, strict=True)
        )
        self._start_roots([ancestor for ancestor in dict.fromkeys(ancestors) if not ancestor.cache])
        if new := self._assign_slots(list(dict.fromkeys(node for nodes in uncached for node in nodes))):
            paths = self._paths_of(new)
            self._compute(torch.tensor([[node.token] for node in new], device=paths.device), paths)
            self._count(len(new))
        return self.hidden(torch.tensor([prefix.cache.slot for prefix in prefixes], device=self.lm.device))

    def _start_roots(self, roots: list[Prefix]) -> None:
        if roots:
            if not self._keeps_contexts:
                self._drop_unused_contexts()
            self.add([root.context for root in roots])
            self.start([roots[0].context])
        for root in roots:
            context = root.context
            entry = self._in_use.get(context) or _Entry(hash(context), array("q", self.roots[context]), len(context))
            root.cache = self._in_use[context] = entry

    def _paths_of(self, nodes: list[Prefix]) -> Tensor:  # -> [nodes, longest], slots, padded on the left
        width = max(node.cache.length for node in nodes)
        flat = array("q")
        for node in nodes:
            flat += array("q", [PADDING]) * (width - node.cache.length) + node.cache.path[: node.cache.length]
        return torch.frombuffer(flat, dtype=torch.long).view(-1, width).to(self.lm.device)

    def _assign_slots(self, nodes: list[Any]) -> list[Prefix]:
        """Gives each node a slot, parents first. Returns those whose states the pool does not hold."""
        keys: dict[Prefix, int] = {}
        for node in nodes:
            keys[node] = hash((node.parent.cache.key if node.parent.cache else keys[node.parent], node.token))
        still_cached = {node: self._idle.pop(key)[1] for node, key in keys.items() if key in self._idle}
        if len(nodes) - len(still_cached) > len(self._free) + len(self._idle):
            self.reserve(self._reserved * 5 // 4 + len(nodes))
        for node in nodes:
            slot = still_cached.get(node) or self._take_slot()
            path, length = node.parent.cache.path, node.parent.cache.length
            path = path if len(path) == length else path[:length]
            path.append(slot)
            node.cache = _Entry(keys[node], path, length + 1, next(self._order), self._idle)
        return [node for node in nodes if node not in still_cached]

    def _take_slot(self) -> int:
        """One that was never used, or else the one that has been idle longest."""
        if self._free:
            return self._free.pop()
        _, (_, slot) = self._idle.popitem(last=False)
        return slot

    def hidden(self, slots: Tensor) -> Tensor:  # [rows] -> [rows, width]
        return self._pool.tensors["hidden"][slots]

    def states(self, layer: int, paths: Tensor) -> tuple[Tensor, Tensor]:  # -> [rows, heads, length, d] each
        keys, values = (self._pool.tensors[kind, layer] for kind in ("keys", "values"))
        return keys[paths.to(keys.device)].transpose(1, 2), values[paths.to(keys.device)].transpose(1, 2)

    @property
    def heads(self) -> tuple[int, int]:
        """The number of key heads and their size, known once `start` has run."""
        return self._pool.tensors["keys", 0].shape[1], self._pool.tensors["keys", 0].shape[2]

    def plain_cache(self, paths: Tensor) -> Cache:
        """A copy of these rows that grows by concatenation, and so can carry gradients."""
        cache = Cache(layer_class_to_replicate=DynamicLayer)
        for index in range(self.lm.config.num_hidden_layers):
            cache.update(*self.states(index, paths), index)
        return cache

    def _paths(self, contexts: Sequence[Tokens]) -> Tensor:
        return left_padded([self.roots[context] for context in contexts], PADDING, self.lm.device)

    @torch.no_grad()
    def _compute(self, tokens: Tensor, paths: Tensor) -> None:  # [rows, new], [rows, past + new]
        if self._graphs and tokens.shape[1] == 1 and paths.numel() <= _MAX_GRAPH_SLOTS:
            if self._graphs_capacity != self._pool.capacity:
                self._graphs, self._graphs_capacity = Graphs(self.lm.device), self._pool.capacity
            self._graphs.run(self._fixed_pass, *_padded_for_graph(tokens, paths))
            return
        slots = self._slots_to_merge(paths) if tokens.shape[1] == 1 else None
        hidden = self._plain_pass(tokens, paths) if slots is None else self._merged_pass(tokens, paths, slots)
        self._pool.write("hidden", paths[:, -1:], hidden[:, -1:])

    def _fixed_pass(self, tokens: Tensor, paths: Tensor) -> None:  # [rows, 1], [rows, all]
        """A token's pass that reads no value on the host, so that a graph can hold it."""
        is_token = paths != PADDING
        age = torch.arange(paths.shape[1] - 1, -1, -1, device=paths.device)  # 0 for the new token

        def visible(window: int | None) -> Tensor:  # -> [rows, 1, 1, all]
            return (is_token if window is None else is_token & (age < window))[:, None, None]

        cache = self._cache(paths[:, -1:], paths, in_place=False)
        hidden = self.lm.forward(tokens, finished_mask(self.lm, visible), is_token.sum(1, keepdim=True) - 1, cache)
        self._pool.write("hidden", paths[:, -1:], hidden)

    def _slots_to_merge(self, paths: Tensor) -> Tensor | None:
        """The distinct slots of long rows on a GPU, if copying those is at most half the work of copying each row."""
        is_long = len(paths) > 1 and paths.shape[1] >= _MIN_MERGED_LENGTH
        if not (is_long and self.may_merge and fits_merged_rows(self.lm)):
            return None
        slots = paths.unique()
        return slots if 2 * len(slots) <= paths.numel() else None

    def _plain_pass(self, tokens: Tensor, paths: Tensor) -> Tensor:  # -> [rows, new, width]
        in_place = tokens.shape[1] == 1 and self.lm.reads_pools
        extra = {"paths": Paths.around(self._shared_slots, paths)} if in_place else {}
        cache = self._cache(paths[:, -tokens.shape[1] :], paths, in_place)
        return self.lm.hidden(tokens, (paths != PADDING).long(), cache, **extra)

    def _merged_pass(self, tokens: Tensor, paths: Tensor, slots: Tensor) -> Tensor:  # -> [rows, 1, width]
        """Tree attention: the rows' new tokens are one sequence, and a mask shows each of them its own prefix.

        `slots` are the distinct entries of `paths`, sorted. A key that rows share is so copied once, not for each.
        """
        columns = torch.searchsorted(slots, paths)  # [rows, all], where in `slots` each token lies

        def visible(window: int | None) -> Tensor:  # -> [1, 1, rows, slots]
            marked = paths.new_zeros(len(paths), len(slots), dtype=torch.bool)
            marked.scatter_(1, columns if window is None else columns[:, -window:], True)
            return (marked & (slots != PADDING))[None, None]

        positions = (paths != PADDING).sum(1)[None] - 1
        cache = self._cache(paths[None, :, -1], slots[None], in_place=False)
        return self.lm.forward(tokens.T, finished_mask(self.lm, visible), positions, cache).transpose(0, 1)

    def _cache(self, written: Tensor, read: Tensor, in_place: bool) -> Cache:
        layers = range(self.lm.config.num_hidden_layers)
        return Cache(layers=[_PooledLayer(self._pool, index, written, read, in_place) for index in layers])


def _padded_for_graph(tokens: Tensor, paths: Tensor) -> tuple[Tensor, Tensor]:  # [rows, 1], [rows, all]
    """To one of a few shapes. The rows become a power of two by copies of the last, which write what it writes."""
    rows = torch.arange(1 << (len(paths) - 1).bit_length(), device=paths.device).clamp_max(len(paths) - 1)
    return tokens[rows], pad(paths[rows], (-paths.shape[1] % _GRAPH_ROW_BLOCK, 0), value=PADDING)


@kept_with_argument
@torch.no_grad()
def fits_merged_rows(lm: LanguageModel) -> bool:
    """Whether tree attention gives the logits of a plain forward pass. ALiBi's bias by position does not."""
    texts = [(5, 6, 7, 8, 9, 10, 11), (5, 6, 7, 8, 9, 12, 13, 14, 15)]

    def merged() -> Tensor:
        tree = PrefixTree(lm, computed=lambda tokens: None)
        tree.add(texts)
        paths = tree.start(texts)
        last_tokens = torch.tensor([text[-1:] for text in texts], device=lm.device)
        return lm.logits(tree._merged_pass(last_tokens, paths, paths.unique())[:, 0], centred=False)

    expected = torch.cat([lm.plain_logits(torch.tensor([text], device=lm.device), 1)[0] for text in texts])
    return may_take_masks(lm) and is_close(lm, attempt(merged), expected)
