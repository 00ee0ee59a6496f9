"""CUDA graphs. A GPU finishes a token's pass sooner than Python can launch its kernels, and a graph is one launch."""

import gc
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

_CALLS_BEFORE_CAPTURE = 2  # a capture costs about as much as two plain passes, so a rare shape is not worth one
_CAPTURING = threading.Lock()  # a process can capture one graph at a time


class Graphs:
    """The graphs of one computation, one for each shape of its inputs.

    The computation returns nothing. Every other tensor that it reads or writes must stay at its address.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._calls = device, Counter[tuple[torch.Size, ...]]()
        self._captured: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, Sequence[Tensor]]] = {}

    def run(self, compute: Callable[..., None], *inputs: Tensor) -> None:
        shapes = tuple(tensor.shape for tensor in inputs)
        self._calls[shapes] += 1
        if shapes in self._captured:
            graph, buffers = self._captured[shapes]
            for buffer, tensor in zip(buffers, inputs, strict=True):
                buffer.copy_(tensor)
            graph.replay()
        elif self._calls[shapes] <= _CALLS_BEFORE_CAPTURE:
            compute(*inputs)
        else:
            buffers = [tensor.clone() for tensor in inputs]
            self._captured[shapes] = self._run_and_capture(compute, buffers), buffers

    def _run_and_capture(self, compute: Callable[..., None], inputs: Sequence[Tensor]) -> torch.cuda.CUDAGraph:
        # The graphs never run at once, so they can share the memory of their temporaries.
        pool = next((earlier.pool() for earlier, _ in self._captured.values()), None)
        graph, stream = torch.cuda.CUDAGraph(), _capture_stream(self._device)
        with _CAPTURING, torch.cuda.device(self._device):
            # Libraries allocate a workspace at their first use of a stream, which a capture forbids.
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                compute(*inputs)
            torch.cuda.current_stream().wait_stream(stream)
            with _no_collection(), torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                compute(*inputs)  # it is recorded, and does not run
        return graph


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


@contextmanager
def _no_collection() -> Iterator[None]:
    """To free an old graph during a capture would spoil the capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def waits_forbidden() -> Iterator[None]:
    """Within it, an operation that makes the host wait for the GPU raises. In a capture it would do worse."""
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore"):  # torch calls the mode a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(mode)
