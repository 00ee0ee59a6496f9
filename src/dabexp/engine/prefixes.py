"""The interface of a back end: texts are nodes of a trie, and a back end predicts the token after each."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol
from weakref import ref

import torch
from torch import Tensor


class Prefix:
    """A context, and the tokens after it. Equal prefixes are one node for as long as anyone holds it."""

    __slots__ = ("__weakref__", "_children", "cache", "charged", "context", "depth", "parent", "token")

    def __init__(self, context: tuple[int, ...], parent: "Prefix | None" = None, token: int = -1) -> None:
        self.context, self.parent, self.token = context, parent, token
        self.depth: int = parent.depth + 1 if parent else 0
        self.charged = parent is None  # contexts are charged with their batch
        self.cache: Any = None  # the back end's, and freed with the node
        self._children: dict[int, ref[Prefix]] = {}

    def then(self, token: int) -> "Prefix":
        """The prefix that is one token longer. No model runs until it is given to a back end."""
        child = self._children[token]() if token in self._children else None
        if child is None:
            child = Prefix(self.context, self, token)
            self._children[token] = ref(child)
        return child

    def since(self, known: Callable[["Prefix"], Any]) -> list["Prefix"]:
        """The nodes after the nearest one that is `known`, or else after the root, down to this one."""
        nodes, node = [], self
        while node.parent and not known(node):
            nodes.append(node)
            node = node.parent
        return nodes[::-1]

    def tokens(self) -> list[int]:
        """Those after the context."""
        return [node.token for node in self.since(lambda node: False)]


class Backend(Protocol):
    def predict(self, prefixes: Sequence[Prefix], centred: bool) -> Tensor:
        """Fresh fp32 logits [rows, vocabulary], with -inf for the tokens that it says nothing of."""


class PrefixDecoder:
    """A `Decoder` on any back end."""

    def __init__(self, predict: Callable[[Sequence[Prefix]], Tensor], rows: Sequence[Prefix]) -> None:
        self._predict, self._rows = predict, rows

    def logits(self) -> tuple[Tensor, Tensor]:
        distinct = {row: index for index, row in enumerate(dict.fromkeys(self._rows))}
        logits = self._predict(list(distinct))
        return logits, torch.tensor([distinct[row] for row in self._rows], device=logits.device)

    def advance(self, tokens: Tensor) -> None:
        self._rows = [row.then(token) for row, token in zip(self._rows, tokens.tolist(), strict=True)]

    def select(self, rows: Tensor) -> None:
        self._rows = [self._rows[row] for row in rows.tolist()]
