"""Keeps torch's work on several cores to one thread.

OpenMP gives each thread that starts such work a team of its own, for as long as that thread lives. Once the teams
outnumber the cores, their members sleep between operations, and a forward pass takes about half as long again.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

T = TypeVar("T")


def pool(size: int, name: str, cores: int) -> ThreadPoolExecutor:
    """torch uses `cores` on each of its threads."""

    def set_cores() -> None:
        torch.get_num_threads()  # a thread's first call takes the number that any thread set last
        torch.set_num_threads(cores)

    return ThreadPoolExecutor(size, name, set_cores)


def on_short_lived_thread(work: Callable[[], T]) -> T:
    """Its team ends with it. Ctrl-C does not wait for it, as it would for a pool's thread."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()
