"""Runs of tokens that a server samples while the caller does other work."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Protocol

import numpy as np

from dabexp.engine.prefixes import Prefix
from dabexp.engine.server.connection import Connection, StreamSocket, TransientError
from dabexp.engine.server.dialects import Dialect, Likeliest, Sampled
from dabexp.engine.server.sampling import Chances, SampleRequest
from dabexp.engine.server.slots import Slots
from dabexp.errors import ServerError, UserError, require


class RunHost(Protocol):
    """What a run needs of its server."""

    connection: Connection
    dialect: Dialect
    runs: "RunQueue"
    slot_pool: Slots

    def require_same_model_after_failures(self) -> None: ...


class RunQueue:
    """A server's runs whose threads are alive, oldest first. Only the first few are on the server."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._runs: list[TokenRun] = []
        self._changed = threading.Condition()

    def add(self, run: "TokenRun") -> None:
        with self._changed:
            self._runs.append(run)

    def remove(self, run: "TokenRun") -> None:
        with self._changed:
            self._runs.remove(run)
            self._changed.notify_all()

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def wait_for_turn(self, run: "TokenRun") -> None:
        """Or until the run is closed."""

        def has_turn() -> bool:
            earlier = self._runs[: self._runs.index(run)]
            return len(earlier) < self._at_once and not _is_closing(earlier, [run.prefix])

        with self._changed:
            self._changed.wait_for(lambda: run.closed or has_turn())

    def wait_for_closed_runs(self, prefixes: Sequence[Prefix]) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not _is_closing(self._runs, prefixes))


def wait_for_tokens(runs: Sequence["TokenRun"]) -> None:
    """Only these runs wake the caller. With many callers, waking all for each token would cost more than the rules."""
    arrival = threading.Event()
    for run in runs:
        run.on_arrival = arrival.set
    if runs and not any(run.ready for run in runs):
        arrival.wait()


def _is_closing(runs: Sequence["TokenRun"], prefixes: Sequence[Prefix]) -> bool:
    """Whether a closed run still holds a slot that has one of these contexts cached.

    A request that came now would get another of llama.cpp's slots, and compute the context again.
    """
    return any(run.closed and run.prefix.context == prefix.context for run in runs for prefix in prefixes)


class TokenRun:
    """Tokens that arrive on a thread of its own. Take them until it is `finished`, or `close` it."""

    def __init__(
        self, server: RunHost, prefix: Prefix, request: SampleRequest, keep: Callable[[Prefix, Likeliest], None]
    ) -> None:
        self.prefix = prefix  # with the tokens that were taken. Holding it keeps all their nodes alive
        self._server, self._queue, self._request, self._keep = server, server.runs, request, keep
        self._banned, self._socket = frozenset(request.banned), StreamSocket()
        self.on_arrival: Callable[[], None] = lambda: None  # of a token, or of the end
        self._lock = threading.Lock()  # guards what has arrived
        self._arrived: deque[Sampled] = deque()
        self._ended = False
        self._error: Exception | None = None
        self._queue.add(self)
        threading.Thread(target=self._receive_all, name="dabexp-run", daemon=True).start()

    @property
    def closed(self) -> bool:
        return self._socket.hung_up.is_set()

    @property
    def ready(self) -> bool:
        """Whether there is something to take, or nothing more to wait for."""
        return bool(self._arrived) or self._ended or self.closed

    @property
    def finished(self) -> bool:
        """Whether `take` has given all that it ever will."""
        with self._lock:
            return self.closed or (self._ended and not self._arrived and not self._error)

    def take(self) -> Sampled | None:
        """The next token, if it has arrived. After the last one before a failure, it raises that."""
        with self._lock:
            if self.closed or not (self._arrived or self._error):
                return None
            if self._error and not self._arrived:
                raise self._error
            sampled = self._arrived.popleft()
        if sampled.likeliest:
            self._keep(self.prefix, sampled.likeliest)
            sampled = sampled._replace(chances=self._chances(sampled.likeliest))
        self.prefix = self.prefix.then(sampled.token)
        return sampled

    def close(self) -> None:
        """Hangs up, without waiting. The thread ends as soon as the server has stopped."""
        self._socket.hang_up()
        self._queue.wake()

    def _chances(self, likeliest: Likeliest) -> Chances | None:
        """None if the server may also draw a token that it did not report."""
        # vLLM adds the token that it drew, however unlikely.
        top = sorted(likeliest, key=lambda token: -likeliest[token])[: self._server.dialect.top]
        allowed = {token: likeliest[token] for token in top if token not in self._banned}
        sampling = self._request.sampling
        return sampling.chances(allowed) if sampling.keeps_only(allowed) else None

    def _receive_all(self) -> None:
        error, connection = None, self._server.connection
        try:
            self._queue.wait_for_turn(self)
            with self._on_slot(), connection.reading():
                while not connection.retried(self._receive, sleep=self._socket.hung_up.wait):
                    pass
        except Exception as raised:  # `take` raises it in the caller's thread
            error = ServerError(str(raised)) if isinstance(raised, UserError) else raised
        self._queue.remove(self)
        with self._lock:
            self._ended, self._error = True, error
        self.on_arrival()

    @contextmanager
    def _on_slot(self) -> Iterator[None]:
        if self._server.dialect.shares_cache or self.closed:
            yield
            return
        with self._server.slot_pool.reserve([self.prefix], most=1, spread=False) as chosen:
            self._request = replace(self._request, slot=chosen[0].number)
            yield
            chosen[0].cached = np.array(self._request.prompt)  # which by now includes the tokens that arrived

    def _receive(self) -> bool:
        """One request, for the tokens that are still to come. Returns whether the run is over."""
        if self.closed or self._request.limit <= 0:
            return True
        tokens: list[int] = []
        try:
            return self._read_stream(tokens)
        except TransientError:
            if not tokens and not self.closed:
                raise
            # It got somewhere, so the next request has all its tries.
            self._server.connection.failures += not self.closed
            return False
        finally:
            if tokens:
                self._request = self._request.after(tokens)

    def _read_stream(self, tokens: list[int]) -> bool:
        """Adds to `tokens` as they arrive."""
        dialect = self._server.dialect
        request = replace(self._request, banned=self._request.banned[: dialect.most_bans])
        with closing(dialect.sample(request, self._socket)) as samples:
            for sampled in samples:
                if sampled is None or self.closed:
                    return True
                self._server.require_same_model_after_failures()
                if sampled.token in self._banned:  # there was no room for it in the request, so it goes first now
                    require(
                        sampled.token not in request.banned,
                        f"The server at {dialect.connection.url} ignores logit_bias.",
                    )
                    others = (token for token in self._request.banned if token != sampled.token)
                    self._request = replace(self._request.after([]), banned=(sampled.token, *others))
                    return False
                tokens.append(sampled.token)
                with self._lock:
                    self._arrived.append(sampled)
                self.on_arrival()
        if not tokens:
            raise TransientError("broke off before its first token")
        return False
