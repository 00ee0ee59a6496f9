"""How requests share one model: its forward passes if it is in this process, and else the waits for its server."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from dabexp.engine import Engine, Prefix
from dabexp.engine.decoders import Rereader
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.prefix_tree import PrefixTree
from dabexp.engine.prefixes import Backend
from dabexp.engine.server import ServedModel
from dabexp.serve.threads import pool
from dabexp.serve.turns import Turns

# A cache never shrinks, nor frees a prefix that prompts shared. So past this size, later requests start another.
CACHE_TOKENS = 32_768


@dataclass(eq=False)
class _Query:
    prefixes: Sequence[Prefix]
    centred: bool
    logits: Tensor | None = None  # [prefixes, vocabulary]


class SharedBackend:
    """One cache for several engines. A query waits until every other request has had a turn to add its own."""

    def __init__(self, backend: Backend, turns: Turns, model_thread: ThreadPoolExecutor) -> None:
        self._backend, self._turns, self._model_thread = backend, turns, model_thread
        self._waiting: list[_Query] = []
        self.failure: Exception | None = None  # a pass that broke off leaves the cache unsound
        self.users = 0

    @property
    def is_full(self) -> bool:
        return isinstance(self._backend, PrefixTree) and self._backend.slots >= CACHE_TOKENS

    def predict(self, prefixes: Sequence[Prefix], centred: bool) -> Tensor:
        query = _Query(prefixes, centred)
        self._waiting.append(query)
        try:
            with self._turns.given_up():
                pass
            if query.logits is None and not self.failure:
                with self._turns.off_the_clock():
                    self._model_thread.submit(self._answer, centred).result()
        finally:
            self._waiting.remove(query)
        if query.logits is None:
            raise RuntimeError("A forward pass failed.") from self.failure
        return query.logits

    @torch.no_grad()
    def _answer(self, centred: bool) -> None:
        queries = [query for query in self._waiting if query.logits is None and query.centred == centred]
        try:
            logits = self._backend.predict([prefix for query in queries for prefix in query.prefixes], centred)
        except Exception as error:
            self.failure = error
            return
        start = 0
        for query in queries:
            query.logits = logits[start : start + len(query.prefixes)]
            start += len(query.prefixes)


def _uncounted(tokens: int) -> None:
    """A shared pass is no one request's cost."""


class Passes:
    def __init__(self, lm: LanguageModel, turns: Turns) -> None:
        self._lm, self._turns = lm, turns
        self._latest: SharedBackend | None = None
        self._model_thread = pool(1, "dabexp-model", torch.get_num_threads())  # torch keeps its kernels for each thread
        if isinstance(lm, ServedModel):
            lm.server.on_wait = turns.given_up

    @contextmanager
    def shared_by(self, engine: Engine) -> Iterator[None]:
        """Within it, the engine's passes join the others'."""
        if engine.server:  # which batches by itself
            yield
            return
        shared = self._latest
        if shared is None or shared.failure or shared.is_full:
            backend = (
                PrefixTree(self._lm, _uncounted, engine.graph, keeps_contexts=False)
                if engine.cached
                else Rereader(self._lm, _uncounted)
            )
            shared = self._latest = SharedBackend(backend, self._turns, self._model_thread)
        engine.shared_backend = shared
        shared.users += 1
        try:
            yield
        finally:
            shared.users -= 1
            if shared is self._latest and not shared.users:
                self._latest = None

    def close(self) -> None:
        self._model_thread.shutdown()
