"""Lets the requests' threads run one at a time, in the order in which they ask.

Tokenizers, compiled rules and the model's cache are not safe for threads. So a thread works only in its turn, and gives
that up whenever it waits for the model.
"""

import ctypes
import math
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_SECONDS_PER_TURN = 0.25  # added to a request's allowance at each turn, so that a long reply is no stall
_WATCH_SECONDS = 0.1
_REPEAT_SECONDS = 1.0  # a finalizer may swallow an interruption


# As with KeyboardInterrupt, no `except Exception` on the way may catch these.
class Cancelled(BaseException):
    """Nobody waits for the reply any more."""


class Stalled(BaseException):
    """A request has used up the time for which it may keep the others waiting."""


@dataclass
class _Worker:
    cancelled: threading.Event
    max_stall: float  # seconds, and the most that its allowance can be
    allowance: float
    deadline: float = math.inf  # finite while its clock runs
    thread: int = field(default_factory=threading.get_ident)
    is_first: threading.Event = field(default_factory=threading.Event)


class Turns:
    def __init__(self) -> None:
        self._line: deque[_Worker] = deque()  # the first has the turn
        self._lock = threading.Lock()

    @contextmanager
    def taken(self, cancelled: threading.Event, max_stall: float) -> Iterator[None]:
        """Within it, this thread has the turn. The work may be ended by `Cancelled` or `Stalled`."""
        worker = _Worker(cancelled, max_stall, allowance=max_stall)
        self._wait_in_line(worker)
        try:
            self._start_clock(worker)
            yield
        finally:
            try:
                self._stop_clock(worker)
            finally:
                self._leave_line()

    @contextmanager
    def given_up(self) -> Iterator[None]:
        """The others run meanwhile, and each has a turn before it ends. It does nothing on a thread with no turn."""
        worker = self._calling_worker()
        if worker is None:
            yield
            return
        with self.off_the_clock():
            self._leave_line()
            try:
                yield
            finally:
                self._wait_in_line(worker)

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """For work that is not the request's own, and that must not be interrupted."""
        worker = self._line[0]
        self._stop_clock(worker)
        yield
        self._start_clock(worker)

    def watch(self, closed: threading.Event) -> None:
        """Interrupts a thread that overstays. A schema can take exponential time in code that offers no timeout."""
        while not closed.wait(_WATCH_SECONDS):
            with self._lock:
                if self._line and (worker := self._line[0]).deadline < time.monotonic():
                    worker.deadline = time.monotonic() + _REPEAT_SECONDS
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(worker.thread), ctypes.py_object(Stalled))

    def _calling_worker(self) -> _Worker | None:
        with self._lock:
            return self._line[0] if self._line and self._line[0].thread == threading.get_ident() else None

    def _wait_in_line(self, worker: _Worker) -> None:
        with self._lock:
            self._line.append(worker)
            self._line[0].is_first.set()
        worker.is_first.wait()

    def _leave_line(self) -> None:
        with self._lock:
            self._line.popleft().is_first.clear()
            if self._line:
                self._line[0].is_first.set()

    def _start_clock(self, worker: _Worker) -> None:
        if worker.cancelled.is_set():
            raise Cancelled
        if worker.allowance <= 0:
            raise Stalled
        worker.deadline = time.monotonic() + min(worker.allowance + _SECONDS_PER_TURN, worker.max_stall)

    def _stop_clock(self, worker: _Worker) -> None:
        with self._lock:
            deadline, worker.deadline = worker.deadline, math.inf
        worker.allowance = deadline - time.monotonic()
