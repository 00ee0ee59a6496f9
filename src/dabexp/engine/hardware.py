"""Devices, precisions and memory."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

import psutil
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from dabexp.engine.packed import Int8Linear, frozen_linear, has_int8
from dabexp.errors import UserError, require, require_choice

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.int8}


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    require(
        re.fullmatch(r"cpu|mps|cuda(:(0|[1-9]\d?))?", name), f"device={name} must be auto, cpu, cuda, cuda:N or mps."
    )
    device = torch.device(name)
    count = {"cpu": 1, "mps": int(torch.backends.mps.is_available()), "cuda": torch.cuda.device_count()}[device.type]
    require((device.index or 0) < count, f"device={name} is absent: torch sees {count} of its kind. Try device=auto.")
    return device


def pick_precision(name: str, device: torch.device) -> str:
    """`auto` takes bf16 only where the hardware computes it: emulated, it is slower than fp32."""
    require_choice("precision", name, ["auto", *DTYPES])
    require(name != "int8" or device.type == "cpu", "precision=int8 is for a CPU. On a GPU, take bf16.")
    require(name != "int8" or has_int8(), f"precision=int8 needs operators that torch {torch.__version__} lacks here.")
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device)[0] >= 8 else "fp32"
    return "bf16" if device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)() else "fp32"


def computed_in(dtype: torch.dtype) -> torch.dtype:
    """int8 is for the linear layers alone."""
    return dtype if dtype.is_floating_point else torch.float32


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return (
        f"{torch.backends.cpu.get_cpu_capability()} CPU, {torch.get_num_threads()} threads"
        if device.type == "cpu"
        else "MPS"
    )


def free_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    return psutil.virtual_memory().available


def peak_memory(device: torch.device) -> dict[str, float]:
    """Of the process so far."""
    if sys.platform == "win32":
        resident = psutil.Process().memory_info().peak_wset
    else:
        import resource

        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    on_gpu = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else 0
    return {"peak_rss_gb": round(resident / 1e9, 2), "peak_gpu_gb": round(on_gpu / 1e9, 2)}


def is_out_of_memory(error: BaseException) -> bool:
    # The CPU and MPS allocators, and CUDA's libraries, raise a plain RuntimeError.
    phrases = r"out of memory|can(no|')t allocate memory|not enough memory|Invalid buffer size|_STATUS_ALLOC_FAILED"
    said_so = isinstance(error, RuntimeError | OSError) and re.search(phrases, str(error), re.IGNORECASE)
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(said_so)


@contextmanager
def short_of_memory(doing: str) -> Iterator[None]:
    """For work that has no batch to halve."""
    try:
        yield
    except (RuntimeError, MemoryError, OSError) as error:
        if not is_out_of_memory(error):
            raise
        raise UserError(
            f"Out of memory while {doing}. Free some, or take a smaller model, bf16 or device=cpu."
        ) from None


def attention_kernels(device: torch.device) -> AbstractContextManager[object]:
    """Keeps a GPU's attention off cuDNN, which makes a plan for each new shape, and so for each token."""
    if device.type in ("cpu", "mps"):
        return nullcontext()
    return sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


def synchronise(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


@cache
def matmul_rate(device: torch.device, dtype: torch.dtype) -> float:
    """Operations a second in a large matrix product: the best of half a second's tries.

    It uses the models' own kernel. On some CPUs that is twice as fast as torch's plain product.
    """
    size = 1536 if device.type == "cpu" else 8192
    matrix, seconds = torch.randn(size, size, device=device, dtype=computed_in(dtype)), [float("inf")]
    layer = Int8Linear(matrix, None) if dtype == torch.int8 else frozen_linear(matrix)
    while len(seconds) < 4 or sum(seconds[1:]) < 0.5:
        started = time.perf_counter()
        layer(matrix)
        synchronise(device)
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)
