"""Process-wide memory settings. The command line applies them; a program that imports dabexp keeps its own."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h
_KERNELS_KEPT = 96


def tune_memory() -> None:
    # oneDNN and torch each keep a compiled kernel for the last 1,024 shapes, and nearly every token step has a new one.
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(_KERNELS_KEPT))
    # If glibc hands each freed tensor back to the system, every token step pays page faults for its logits again.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**27)
        mallopt(_TRIM_THRESHOLD, 2**29)
